"""Constants as ONNX stores them, and what stands in for those that it cannot hold as they are."""

import functools
from collections.abc import Iterator

import numpy as np

from ..blob import Packed
from ..mil.constants import Constant
from ..mil.types import BITS, NUMPY, Array, TensorType
from .recipes import CHUNK, ComputedWhole, Recipe, Sparse, packed_bytes, row_ranges

_CACHED_BYTES = 1 << 18  # regrouping this many stays in the processor's cache


def plane_widths(bits: int) -> list[tuple[int, int]]:
    """The shift and the width of each plane in which fields of this many bits are stored. None crosses a byte border.

    Joining planes takes several steps of full size. So 3, 6 and 7 bits are padded, by a third at most.
    """
    return [(0, 4), (4, 1)] if bits == 5 else [(0, 1 << (bits - 1).bit_length())]


def stored_bits(dtype: str) -> int:
    """What the file spends on an element."""
    return sum(width for _, width in plane_widths(BITS[dtype])) if 0 < BITS[dtype] < 8 else BITS[dtype]


class BitPlane(Constant):
    """Bits `shift` to `shift + width` of each element."""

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
        step = _CACHED_BYTES if isinstance(constant, Packed) else CHUNK
        for start in range(0, type.nbytes, step):
            yield packed_bytes(constant, start, min(start + step, type.nbytes))
        return
    by_rows = isinstance(constant, Recipe) or (type.rank > 1 and type.size <= CHUNK * type.dims[0])
    if by_rows:
        pieces = (constant.rows(start, stop) for start, stop in row_ranges(constant))
    else:
        pieces = (constant.flat(start, min(start + CHUNK, type.size)) for start in range(0, type.size, CHUNK))
    for piece in pieces:
        yield np.ascontiguousarray(piece, NUMPY[type.dtype].newbyteorder("<")).reshape(-1).view(np.uint8)
