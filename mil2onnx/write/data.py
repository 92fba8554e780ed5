"""Appends tensors to the data files beside a model."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from ..mil.types import Array

_PAGE, _WINDOWS_GRANULE = 1 << 12, 1 << 16

Chunks = Callable[[], Iterable[Array]]


class DataFiles:
    """`name`, then `name.1`, `name.2` and so on when `part_size` is set. A tensor is never split."""

    def __init__(self, folder: Path, name: str, part_size: int | None = None, share: bool = False) -> None:
        self._folder, self._name, self._part_size = folder, name, part_size
        self.names: list[str] = []
        self._file: BinaryIO | None = None
        # Several functions of one model mostly have the same weights, whatever each made of them.
        self._written: dict[bytes, tuple[str, int]] | None = {} if share else None

    def store(self, chunks: Chunks, size: int) -> tuple[str, int]:
        """Write `size` bytes, aligned for memory mapping. Returns the file's name and the offset."""
        if self._written is None:
            return self._append(chunks, size)
        digest = hashlib.sha256()
        for chunk in chunks():
            digest.update(chunk.data)
        if digest.digest() not in self._written:
            self._written[digest.digest()] = self._append(chunks, size)
        return self._written[digest.digest()]

    def _append(self, chunks: Chunks, size: int) -> tuple[str, int]:
        end = self._file.tell() if self._file else 0
        padding = -end % (_WINDOWS_GRANULE if size >= 64 * _WINDOWS_GRANULE else _PAGE)
        if self._file is None or (self._part_size and end + padding + size > self._part_size):
            self.close()
            self.names.append(f"{self._name}.{len(self.names)}" if self.names else self._name)
            self._file = (self._folder / self.names[-1]).open("wb")
            end = padding = 0
        self._file.write(bytes(padding))
        for chunk in chunks():
            self._file.write(chunk.data)
        return self.names[-1], end + padding

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()
