"""Reads the files of one model other than its weights, and remembers which they were."""

from pathlib import Path

from ...blob import LFS_POINTER
from . import files
from .boundary import Boundary


class ModelFiles:
    def __init__(self, boundary: Boundary) -> None:
        self.boundary = boundary
        self.paths: list[Path] = []  # a conversion must not overwrite these

    def required(self, folder: Path, name: str, where: str) -> bytes:
        return files.contents(self._use(folder, name), where)

    def optional(self, folder: Path, name: str) -> bytes:
        """Empty if the file is absent or a Git LFS pointer: repositories often keep these in LFS with the weights."""
        if not (folder / name).is_file():
            return b""
        path = self._use(folder, name)
        if files.head(path).startswith(LFS_POINTER):
            return b""
        return files.contents(path, name)

    def _use(self, folder: Path, name: str) -> Path:
        path = self.boundary.resolve(folder, name, "the file", "copy the model with its links followed (cp -L)")
        self.paths.append(path)
        return path
