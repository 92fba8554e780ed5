"""Every kind of source, read into one `Program`."""

import contextlib
import gc
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from ..blob import check_all
from ..errors import Error, InvalidModelError, UsageError
from ..mil.ir import Program
from . import files, layout
from .blobs import WeightFiles
from .bundle import Reader
from .description import Description
from .paths import Boundary

__all__ = ["find_models", "load", "parse"]

_LISTED = 30


def parse(text: str, name: str = "model.mil", folder: Path | str | None = None) -> Program:
    """MIL text. `folder` is what @model_path stands for; no weight is read until it is used."""
    home = Path(folder or ".")
    with _reading(home):
        program = (reader := Reader(WeightFiles(Boundary(home)))).text(text, name, home, Description())
    program.name, program.files = layout.title(home / name), reader.weights.paths
    return program


def load(
    path: Path | str,
    *,
    weights_file: Path | str | None = None,
    random_weights: bool = False,
    check_weights: bool = True,
) -> Program:
    """One model. With `check_weights`, every weight record is compared with the program before this returns."""
    path = Path(path)
    override = None if weights_file is None else Path(weights_file)
    if override is not None and not os.path.exists(override):
        raise UsageError(f"the weight file {override} does not exist", hint="check the path given to --weights-file")
    with _reading(path):
        models = find_models(path)
        if len(models) > 1:
            names = [f"\n  {model}" for model in models[:_LISTED]] + ["\n  ..."] * (len(models) > _LISTED)
            hint = "name one of them, or give convert a folder as its output to convert them all"
            raise UsageError(f"{path} holds {len(models)} models:{''.join(names)}", hint=hint)
        zipped = _split_zip(models[0])
        if zipped is None:
            return _load(
                models[0], WeightFiles(Boundary(layout.home(models[0])), override), random_weights, check_weights
            )
        return _load_zipped(*zipped, override, random_weights, check_weights)


def find_models(path: Path | str) -> list[Path]:
    """The models that a path holds, or stands for. One inside a zip is given as ARCHIVE/NAME, which `load` takes."""
    path = Path(path)
    with _reading(path):
        zipped = _split_zip(path)
        if zipped is None:
            return _find(path, path)
        from .archive import unpack

        outline = unpack(zipped[0], None)
        try:
            found = _find(outline.folder / zipped[1], path)
        finally:
            outline.remove()
        return [path] if len(found) == 1 else [zipped[0] / model.relative_to(outline.folder) for model in found]


def _find(path: Path, shown: Path) -> list[Path]:
    if path.is_file():
        return [layout.owner(path)]
    if not path.is_dir():
        problem = "is not a regular file or a folder" if path.exists() else "does not exist"
        raise UsageError(f"{shown} {problem}", hint=files.SOURCES)
    found = layout.search(path)
    if not found:
        raise InvalidModelError(f"{shown} holds no Core ML model", hint=files.SOURCES)
    return found


def _split_zip(path: Path) -> tuple[Path, PurePosixPath] | None:
    for outer in (path, *path.parents):
        if os.path.exists(outer):
            inner = PurePosixPath(*path.relative_to(outer).parts)
            return (outer, inner) if ".." not in inner.parts and files.is_zip(files.head(outer)) else None
    return None


def _load(model: Path, weights: WeightFiles, random_weights: bool, check_weights: bool) -> Program:
    reader = Reader(weights)
    program = reader.read(model)
    program.name, program.files = layout.title(model), list(dict.fromkeys(reader.files + weights.paths))
    missing = {path for path in weights.paths if random_weights and weights.is_missing(path)}
    absent = [record for record in weights.records.values() if record.path in missing]
    if check_weights:
        check_all(record for record in weights.records.values() if record.path not in missing)
    if absent:
        from .standins import stand_in

        stand_in(program, absent)
        program.random_weights = True
    return program


def _load_zipped(
    archive: Path, inner: PurePosixPath, override: Path | None, random_weights: bool, check_weights: bool
) -> Program:
    from .archive import unpack

    outline = unpack(archive, None)
    try:
        found = _find(outline.folder / inner, archive / inner)[0]
        if files.is_zip(files.head(found)):
            raise UsageError(f"{archive} holds another zip", hint="unzip the outer one first")
        model, home = found.relative_to(outline.folder), layout.home(found)
        home = home.relative_to(outline.folder) if home.is_relative_to(outline.folder) else Path()
    finally:
        outline.remove()
    unpacked = unpack(archive, PurePosixPath(*home.parts))
    try:
        weights = WeightFiles(Boundary(unpacked.folder / home), override, unpacked)
        program = _load(unpacked.folder / model, weights, random_weights, check_weights)
    except BaseException as error:
        unpacked.remove()
        if isinstance(error, Error):
            error.message = error.message.replace(str(unpacked.folder), str(archive))
            error.where = error.where and error.where.replace(str(unpacked.folder), str(archive))
        raise
    if not model.parts or program.name == "model":
        program.name = layout.title(archive)
    program.files = [archive, *(path for path in program.files if not path.is_relative_to(unpacked.folder))]
    return program


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    # Reading only makes objects that stay, so the collector's passes over them are wasted time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    except OSError as error:
        problem = f"cannot read {error.filename or path}: {error.strerror or error}"
        raise UsageError(problem, hint="check the path and its permissions") from None
    finally:
        if collecting:
            gc.enable()
