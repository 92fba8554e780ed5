"""Every kind of source, read into one `Program`.

`find_sources` lists the models that a path holds, and `load` reads one of them.
"""

import os
from pathlib import Path

from ..blob import check_all
from ..errors import UsageError
from ..mil.ir import Program
from .compiled import read_compiled
from .containers import files, folders
from .containers.boundary import Boundary
from .containers.model_files import ModelFiles
from .containers.source import Source, find_sources, on_disk, only_source
from .containers.weight_files import WeightFiles
from .context import Context
from .metadata.description import ModelDescription
from .program import program_from_text
from .uncompiled import read_file, read_package

__all__ = ["Source", "find_sources", "load", "only_source", "parse"]


def load(
    source: Source | Path | str,
    *,
    weights_file: os.PathLike[str] | str | None = None,
    allow_missing_weights: bool = False,
    check_weights: bool = True,
) -> Program:
    """Read one model. A path must hold exactly one.

    `weights_file` is a file, or a folder of files, to use in place of those that the program names.
    With `check_weights`, every weight record is compared with the program before this returns.
    With `allow_missing_weights`, those whose file is missing are listed in `Program.missing_weights` instead.
    """
    override = Path(weights_file) if weights_file else None
    if override is not None and not os.path.exists(override):
        raise UsageError(f"the weight file {override} does not exist", hint="check the path given to `weights_file`")
    if not isinstance(source, Source):
        source = only_source(find_sources(source), source)
    with files.reporting_os_errors(source.path), on_disk(source) as model:
        boundary = Boundary(model.root)
        model_files, weights = ModelFiles(boundary), WeightFiles(boundary, override, model.unpacked)
        program = _read(model.path, model_files, weights)
        program.name = source.name
        program.files = model.user_files(list(dict.fromkeys(model_files.paths + weights.paths)))
        records = weights.records
        if allow_missing_weights:
            program.missing_weights = [record for record in records if weights.is_missing(record.path)]
            records = [record for record in records if not weights.is_missing(record.path)]
        if check_weights:
            check_all(records)
    return program


def parse(text: str, name: str = "model.mil", folder: Path | str = ".") -> Program:
    """MIL text. `folder` is what @model_path stands for; no weight is read until it is used."""
    folder = Path(folder)
    weights = WeightFiles(Boundary(folder))
    with files.reporting_os_errors(folder):
        program = program_from_text(text, ModelDescription(), Context(name, folder, weights))
    program.name, program.files = folders.model_name(folder / name), weights.paths
    return program


def _read(path: Path, model_files: ModelFiles, weights: WeightFiles) -> Program:
    if not path.is_dir():
        return read_file(path, model_files, weights)
    if folders.is_package(path):
        return read_package(path, model_files, weights)
    return read_compiled(path, model_files, weights)
