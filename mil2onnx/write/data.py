"""Appends tensors to the data files beside a model."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from ..mil.types import Array

_PAGE = 1 << 12
# Windows maps files only at multiples of 64 KiB. Tensors get that alignment from a size at which it costs little.
_WINDOWS_ALIGNMENT, _WINDOWS_ALIGNED_FROM = 1 << 16, 1 << 22

Chunks = Callable[[], Iterable[Array]]


class DataFiles:
    """`name`, then `name.1`, `name.2` and so on when `part_size` is set. A tensor is never split.

    With `share`, equal tensors are stored once: the functions of one model mostly have the same weights.
    """

    def __init__(
        self, folder: Path, name: str, part_size: int | None = None, share: bool = False, separator: str = "."
    ) -> None:
        self._separator = separator
        self._folder, self._name, self._part_size, self._share = folder, name, part_size, share
        self.names: list[str] = []
        self._file: BinaryIO | None = None
        self._locations: dict[bytes, tuple[str, int]] = {}  # by the digest of a tensor's bytes

    def store(self, chunks: Chunks, size: int) -> tuple[str, int]:
        """Write `size` bytes, aligned for memory mapping. Returns the file's name and the offset."""
        if not self._share:
            return self._append(chunks, size)
        hasher = hashlib.sha256()
        for chunk in chunks():
            hasher.update(chunk.data)
        digest = hasher.digest()
        if digest not in self._locations:
            self._locations[digest] = self._append(chunks, size)
        return self._locations[digest]

    def _append(self, chunks: Chunks, size: int) -> tuple[str, int]:
        alignment = _WINDOWS_ALIGNMENT if size >= _WINDOWS_ALIGNED_FROM else _PAGE
        end = self._file.tell() if self._file else 0
        padding = -end % alignment
        if self._file is None or (self._part_size and end + padding + size > self._part_size):
            self._file = self._start_file()
            end = padding = 0
        self._file.write(bytes(padding))
        for chunk in chunks():
            self._file.write(chunk.data)
        return self.names[-1], end + padding

    def _start_file(self) -> BinaryIO:
        self.close()
        name = f"{self._name}{self._separator}{len(self.names)}" if self.names else self._name
        self.names.append(name)
        return (self._folder / name).open("wb")

    def flush(self) -> None:
        if self._file is not None:
            self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()
