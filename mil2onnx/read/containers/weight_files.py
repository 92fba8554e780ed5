"""Turns a program's references to weight files into constants."""

import os
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from ... import blob
from ...errors import InvalidModelError, UsageError
from ...mil.types import TensorType
from .boundary import Boundary


class BlobReference(NamedTuple):
    """A record of a weight file, as a program names it."""

    type: TensorType
    path: str
    offset: int


class WeightFiles:
    """Every record that one model refers to, each once.

    `override` is the user's file, or folder of files. Each record refers to `keep_alive`, which is how a temporary
    folder lasts as long as the weights in it.
    """

    def __init__(self, boundary: Boundary, override: Path | None = None, keep_alive: object = None) -> None:
        self._boundary, self._override, self.keep_alive = boundary, override, keep_alive
        self._records: dict[tuple[Path, Hashable, TensorType], blob.Stored] = {}
        self._paths: dict[tuple[Path, str], Path] = {}  # by the model's folder and the path as the program has it
        self._overridden: set[Path] = set()
        self._is_missing: dict[Path, bool] = {}

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(self._paths.values()))

    @property
    def records(self) -> list[blob.Stored]:
        """In the order in which the program first names them."""
        return list(self._records.values())

    def constant(self, folder: Path, reference: BlobReference, name: str, where: str) -> blob.Stored:
        """`folder` is what @model_path stands for. `name` and `where` are for the record's errors."""
        if reference.type.dtype not in blob.TYPE_CODES:
            hint = "write the values in the program"
            raise InvalidModelError(f"a weight file cannot hold the {reference.type.dtype} of '{name}'", hint=hint)
        path = self.path_of(folder, reference.path)
        return self.registered(blob.Stored(path, reference.offset, reference.type, name, where, self.keep_alive))

    def path_of(self, folder: Path, program_path: str) -> Path:
        if (folder, program_path) not in self._paths:
            self._paths[folder, program_path] = self._find(folder, program_path)
        return self._paths[folder, program_path]

    def registered(self, record: blob.Stored) -> blob.Stored:
        """The first record of the same place and type."""
        return self._records.setdefault((record.path, record.place, record.type), record)

    def is_missing(self, path: Path) -> bool:
        if path not in self._is_missing:
            self._is_missing[path] = blob.is_missing(path)
        return self._is_missing[path]

    def _find(self, folder: Path, program_path: str) -> Path:
        relative = program_path.removeprefix("@model_path/")
        if self._override is None:
            hint = "if you trust that file, name it with `weights_file`"
            return self._boundary.resolve(folder, relative, "the weight file", hint)
        if self._override.is_dir():
            return self._find_in(self._override, folder, relative)
        self._overridden.add(Path(os.path.normpath(folder / relative)))
        if len(self._overridden) > 1:
            hint = "give `weights_file` the folder that holds them"
            raise UsageError("the model has several weight files, and `weights_file` names one", hint=hint)
        return self._override

    def _find_in(self, user_folder: Path, folder: Path, relative: str) -> Path:
        """The user's folder has the file at the same path as the model would, or else at its top."""
        from_root = os.path.relpath(folder / relative, self._boundary.root) if relative.isprintable() else relative
        has_same_path = not from_root.startswith("..") and os.path.isfile(user_folder / from_root)
        name = from_root if has_same_path else os.path.basename(relative)
        return Boundary(user_folder).resolve(user_folder, name, "the weight file", "copy it into that folder")
