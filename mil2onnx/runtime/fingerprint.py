"""Tells a model's own data from any other that has come to lie under its name."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..errors import InvalidModelError

if TYPE_CHECKING:
    import onnx

_SAMPLES, _SAMPLE_BYTES = 4, 256  # of each tensor
_READ_WHOLE = 32 << 20  # bytes of data, up to which even a quick check reads all
_CHUNK = 4 << 20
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
    sample: int  # of a few short runs of each tensor
    whole: int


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
    return Fingerprint(_layout(stored), _checksum(folder, _samples(stored)), _checksum(folder, _chunks(stored)))


def foreign_data(
    path: Path, model: onnx.ModelProto, fingerprint: Fingerprint | None, *, read_all: bool = False
) -> InvalidModelError | None:
    """The refusal, if the data beside a model is not what was written with it. Missing data raises one at once."""
    stored = extents(model)
    try:
        _check_sizes(path, stored)
        # Another layout means that some other tool has saved the model since, with data of its own.
        if fingerprint is None or fingerprint.layout != _layout(stored):
            return None
        if read_all or sum(extent.length for extent in stored) <= _READ_WHOLE:
            is_own = _checksum(path.parent, _chunks(stored)) == fingerprint.whole
        else:
            is_own = _checksum(path.parent, _samples(stored)) == fingerprint.sample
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
        ends[extent.file] = max(ends.get(extent.file, 0), extent.offset + extent.length)
    for file, end in ends.items():
        size = (path.parent / file).stat().st_size
        if size < end:
            problem = f"its data file {file} is cut short, or is not its own: it has {size:,} of {end:,} bytes"
            raise InvalidModelError(problem, where=str(path), hint=_HINT)


def _layout(stored: list[Extent]) -> int:
    return zlib.crc32("".join(f"{extent.tensor} {extent.offset} {extent.length}\n" for extent in stored).encode())


def _samples(stored: list[Extent]) -> Iterator[Extent]:
    for extent in stored:
        length = min(_SAMPLE_BYTES, extent.length)
        for index in range(_SAMPLES):
            start = (extent.length - length) * index // (_SAMPLES - 1)
            yield extent._replace(offset=extent.offset + start, length=length)


def _chunks(stored: list[Extent]) -> Iterator[Extent]:
    for extent in stored:
        for start in range(0, extent.length, _CHUNK):
            yield extent._replace(offset=extent.offset + start, length=min(_CHUNK, extent.length - start))


def _checksum(folder: Path, runs: Iterator[Extent]) -> int:
    checksum = 0
    for name, runs_in_file in itertools.groupby(runs, lambda run: run.file):
        with (folder / name).open("rb") as file:
            for run in runs_in_file:
                file.seek(run.offset)
                checksum = zlib.crc32(file.read(run.length), checksum)
    return checksum
