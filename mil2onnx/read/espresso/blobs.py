"""model.espresso.weights: a count, the number and size of each blob, and then the blobs end to end.

A blob has no type or shape, and may be longer than its layer needs. Large ones stay in the file until they are used.
"""

import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from ...blob import Stored, is_missing
from ...mil.constants import Constant, Immediate
from ...mil.types import BITS, Array, TensorType
from ..containers.files import COPY_AGAIN
from ..context import Context, Mapped
from ..declared_types import checked_tensor_type

_WORD = 8


class _Part(Stored):
    """Some elements of the blob whose number is `offset`."""

    skipped = 0  # elements before them

    @property
    def place(self) -> Hashable:
        return self.offset, self.skipped

    def _check(self, file: BinaryIO) -> int:
        file_size = file.seek(0, os.SEEK_END)
        self._check_within(_WORD, file_size)
        file.seek(0)
        start = _WORD + 2 * _WORD * int.from_bytes(file.read(_WORD), "little")
        self._check_within(start, file_size)
        numbers, sizes = np.frombuffer(file.read(start - _WORD), "<u8").reshape(-1, 2).T
        (found,) = np.nonzero(numbers == self.offset)
        if found.size != 1:
            raise self._invalid(f"is blob {self.offset}, which {self.path.name} does not list once", COPY_AGAIN)
        start += sum(sizes[: found[0]].tolist())
        size, skipped = int(sizes[found[0]]), self.skipped * BITS[self.type.dtype] // 8
        if size < skipped + self.type.nbytes:
            problem = (
                f"needs {skipped + self.type.nbytes:,} bytes, but blob {self.offset} of {self.path.name} has {size:,}"
            )
            raise self._invalid(problem, COPY_AGAIN)
        self._check_within(start + size, file_size)
        return start + skipped


class Blobs:
    def __init__(self, context: Context, file_name: str) -> None:
        self.weights = context.weights
        self.path = context.weights.path_of(context.folder, file_name)
        self.are_missing = is_missing(self.path)
        self.mapped: list[Mapped] = []

    def message(self, mapped: Mapped) -> dict[str, Any]:
        """A `Weights` message that stands for a constant."""
        self.mapped.append(mapped)
        return {"mapped": len(self.mapped)}


@dataclass(frozen=True)
class Blob:
    """One that a layer names. `name` and `where` are for errors."""

    blobs: Blobs
    number: int
    dtype: str
    name: str
    where: str

    def weights(self, skipped: int = 0) -> dict[str, Any]:
        return self.blobs.message(lambda shape: self._part(shape, skipped))

    def column(self, index: int, width: int, convert: Callable[[Array], Array] = np.asarray) -> dict[str, Any]:
        """A vector of every `width`th element."""

        def mapped(shape: Sequence[int]) -> Constant:
            if self.blobs.are_missing:
                return self._part(shape, index * shape[0])
            return Immediate(convert(self.array([*shape, width])[:, index]), self.dtype)

        return self.blobs.message(mapped)

    def array(self, shape: Sequence[int]) -> Array:
        return self._part(shape, 0).array()

    def _part(self, shape: Sequence[int], skipped: int) -> Stored:
        type: TensorType = checked_tensor_type(self.dtype, tuple(shape))
        files = self.blobs.weights
        part = _Part(self.blobs.path, self.number, type, self.name, self.where, files.keep_alive)
        part.skipped = skipped
        return files.registered(part)
