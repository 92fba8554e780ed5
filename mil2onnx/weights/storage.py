"""Constants as ONNX stores them, and what stands in for those that it cannot hold as they are."""

import functools
from collections.abc import Iterator

import numpy as np

from ..blob import Packed
from ..mil.constants import Constant
from ..mil.types import BITS, NUMPY, Array, TensorType
from .recipes import CHUNK, ComputedWhole, Recipe, Sparse, packed_bytes, row_ranges


class BitPlane(Constant):
    """Bits `shift` to `shift + width` of each element. Widths of 1, 2 and 4 bits never cross a byte border."""

    def __init__(self, source: Constant, shift: int, width: int) -> None:
        self.source, self.shift, self.width = source, shift, width
        self.type = TensorType(f"uint{width}", source.type.shape)

    def flat(self, start: int, stop: int) -> Array:
        return self.source.flat(start, stop) >> self.shift & ((1 << self.width) - 1)


class RowPlane(Recipe):
    """One bit plane of a matrix, as bytes. Field k of a row's bytes holds the k-th run of that row's elements."""

    def __init__(self, source: Constant, shift: int, width: int) -> None:
        self.source, self.shift, self.width = source, shift, width
        rows, columns = source.type.dims
        self.type = TensorType("uint8", (rows, -(-columns * width // 8)))

    def rows(self, start: int, stop: int) -> Array:
        fields = self.source.rows(start, stop).view(np.uint8) >> self.shift & ((1 << self.width) - 1)
        length = self.type.dims[1]
        packed = np.zeros((stop - start, length), np.uint8)
        for place in range(8 // self.width):
            run = fields[:, place * length : (place + 1) * length]
            packed[:, : run.shape[1]] |= run << (place * self.width)
        return packed


class Positions(ComputedWhole):
    """Where a sparse tensor's values go, as flat indices. Below one value in 32, these are smaller than the mask."""

    def __init__(self, sparse: Sparse) -> None:
        self.sparse, self.type = sparse, TensorType("int32", (sparse.values.type.size,))

    def _compute(self) -> Array:
        mask = self.sparse.mask
        ranges = ((start, min(start + CHUNK, mask.type.size)) for start in range(0, mask.type.size, CHUNK))
        positions = np.concatenate(
            [np.flatnonzero(mask.flat(start, stop).view(np.bool_)) + start for start, stop in ranges]
        )
        self.sparse.check(len(positions))
        return positions.astype(np.int32)


@functools.cache
def byte_fields(width: int) -> Array:
    """[256, 8 / width]: the fields of every byte, low bits first."""
    return (np.arange(256, dtype=np.uint8)[:, None] >> np.arange(0, 8, width, dtype=np.uint8)) & ((1 << width) - 1)


def chunks(constant: Constant) -> Iterator[Array]:
    """A tensor's bytes as ONNX stores them."""
    type = constant.type
    if isinstance(constant, Packed) or BITS[type.dtype] < 8:
        for start in range(0, type.nbytes, CHUNK):
            yield packed_bytes(constant, start, min(start + CHUNK, type.nbytes))
        return
    by_rows = isinstance(constant, Recipe) or (type.rank > 1 and type.size <= CHUNK * type.dims[0])
    if by_rows:
        pieces = (constant.rows(start, stop) for start, stop in row_ranges(constant))
    else:
        pieces = (constant.flat(start, min(start + CHUNK, type.size)) for start in range(0, type.size, CHUNK))
    for piece in pieces:
        yield np.ascontiguousarray(piece, NUMPY[type.dtype].newbyteorder("<")).reshape(-1).view(np.uint8)
