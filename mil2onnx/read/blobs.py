"""Turns a program's references to weight files into constants."""

import os
from pathlib import Path

from .. import blob
from ..errors import InvalidModelError, UsageError
from ..mil.types import TensorType
from .containers.boundary import Boundary
from .syntax import BlobReference


class _Record(blob.Stored):
    keeper: object = None  # whatever keeps the file in existence


class WeightFiles:
    """Every record that one model refers to, each once. `override` is the user's file, or folder of files."""

    def __init__(self, boundary: Boundary, override: Path | None = None, keeper: object = None) -> None:
        self.boundary, self.override, self._keeper = boundary, override, keeper
        self.records: dict[tuple[Path, int, TensorType], blob.Stored] = {}
        self._paths: dict[tuple[Path, str], Path] = {}
        self._named: set[Path] = set()
        self._missing: dict[Path, bool] = {}

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(self._paths.values()))

    def stored(self, folder: Path, reference: BlobReference, name: str, where: str) -> blob.Stored:
        """`folder` is what @model_path stands for."""
        if reference.type.dtype not in blob.TYPE_CODES:
            hint = "write the values in the program"
            raise InvalidModelError(f"a weight file cannot hold the {reference.type.dtype} of '{name}'", hint=hint)
        if (path := self._paths.get((folder, reference.path))) is None:
            path = self._paths[folder, reference.path] = self._find(folder, reference.path)
        record = _Record(path, reference.offset, reference.type, name, where)
        record.keeper = self._keeper
        return self.records.setdefault((path, reference.offset, reference.type), record)

    def is_missing(self, path: Path) -> bool:
        if path not in self._missing:
            self._missing[path] = blob.is_missing(path)
        return self._missing[path]

    def _find(self, folder: Path, written: str) -> Path:
        relative = written.removeprefix("@model_path/")
        if self.override is None:
            hint = "if you trust that file, name it with `weights_file`"
            return self.boundary.resolve(folder, relative, "the weight file", hint)
        if self.override.is_dir():
            inside = os.path.relpath(folder / relative, self.boundary.root) if relative.isprintable() else relative
            nested = not inside.startswith("..") and os.path.isfile(self.override / inside)
            chosen = inside if nested else os.path.basename(relative)
            return Boundary(self.override).resolve(self.override, chosen, "the weight file", "copy it into that folder")
        self._named.add(Path(os.path.normpath(folder / relative)))
        if len(self._named) > 1:
            hint = "give `weights_file` the folder that holds them"
            raise UsageError("the model has several weight files, and `weights_file` names one", hint=hint)
        return self.override
