"""Tells a model's own data from any other that has come to lie under its name."""

from __future__ import annotations

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..checksum import Span, checksum, chunks
from ..errors import InvalidModelError

if TYPE_CHECKING:
    import onnx

_HINT = "put the model's own data file back beside it, or convert it again"


class Extent(NamedTuple):
    """Where one tensor is stored."""

    tensor: str
    file: str
    offset: int
    length: int


@dataclass(frozen=True)
class Fingerprint:
    """CRC-32 checksums of one model's external tensors. The names of the files play no part."""

    layout: int  # of the tensors' names, offsets and lengths
    whole: int  # of their bytes


def extents(model: onnx.ModelProto) -> list[Extent]:
    """ONNX lets a length be left out, which gives 0 here."""
    listed = []
    for tensor in model.graph.initializer:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if "location" in entries:
            offset, length = (entries.get(key, "") for key in ("offset", "length"))
            listed.append(Extent(tensor.name, entries["location"], _count(offset), _count(length)))
    return listed


def _count(text: str) -> int:
    return int(text) if text.isdecimal() else 0


def take_fingerprint(model: onnx.ModelProto, folder: Path) -> Fingerprint | None:
    """None for a model that is one file."""
    stored = extents(model)
    if not stored:
        return None
    return Fingerprint(_layout(stored), _checksum(folder, stored))


def foreign_data(path: Path, model: onnx.ModelProto, fingerprint: Fingerprint | None) -> InvalidModelError | None:
    """The refusal, if the data beside a model is not what was written with it. Missing data raises one at once."""
    stored = extents(model)
    try:
        _check_sizes(path, stored)
        # Another layout means that some other tool has saved the model since, with data of its own.
        if fingerprint is None or fingerprint.layout != _layout(stored):
            return None
        is_own = _checksum(path.parent, stored) == fingerprint.whole
    except OSError as error:
        problem = f"cannot read its data file {error.filename}: {error.strerror}"
        raise InvalidModelError(problem, where=str(path), hint=_HINT) from error
    if is_own:
        return None
    files = ", ".join(dict.fromkeys(extent.file for extent in stored))
    problem = f"the data in {files} is not this model's own: it was replaced or damaged after the conversion"
    return InvalidModelError(problem, where=str(path), hint=_HINT)


def _check_sizes(path: Path, stored: list[Extent]) -> None:
    ends: dict[str, int] = {}
    for extent in stored:
        if "\0" in extent.file:
            raise InvalidModelError("the name of its data file is damaged", where=str(path), hint="convert it again")
        ends[extent.file] = max(ends.get(extent.file, 0), extent.offset + extent.length)
    for file, end in ends.items():
        size = (path.parent / file).stat().st_size
        if size < end:
            problem = f"its data file {file} is cut short, or is not its own: it has {size:,} of {end:,} bytes"
            raise InvalidModelError(problem, where=str(path), hint=_HINT)


def _layout(stored: list[Extent]) -> int:
    return zlib.crc32("".join(f"{extent.tensor} {extent.offset} {extent.length}\n" for extent in stored).encode())


def _checksum(folder: Path, stored: list[Extent]) -> int:
    return checksum(Span(folder / extent.file, extent.offset, extent.length) for extent in stored)


def proven_extents(path: Path, model: onnx.ModelProto, fingerprint: Fingerprint | None) -> list[Extent]:
    """All the model's extents if they are sure to hold what was written, and otherwise none."""
    stored = extents(model)
    try:
        _check_sizes(path, stored)
        is_proven = fingerprint == take_fingerprint(model, path.parent)
    except (OSError, InvalidModelError):
        return []
    return stored if is_proven else []


def holds_only(path: Path, stored: Iterable[Extent]) -> bool:
    """Whether a data file has nothing but these extents, and the zeros that align them."""
    end = 0
    for offset, length in sorted({(extent.offset, extent.length) for extent in stored}):
        if any(chunk.strip(b"\0") for chunk in chunks(Span(path, end, offset - end))):
            return False
        end = offset + length
    return end == path.stat().st_size
