"""A source's integer weights in the blocks that integer kernels take. Nothing here changes a number."""

import numpy as np

from ..blob import Packed
from ..mil.constants import Constant, Immediate
from ..mil.types import BITS, NUMPY, Array, TensorType
from .recipes import Affine, ComputedRows, Reinterpreted, Sparse, packed_bytes

_BLOCK_SIZES = (128, 64, 32, 16)


def block_size(span: int, longest: int = 64) -> int | None:
    """The longest block of the kernels that divides a run of this many weights."""
    return next((size for size in _BLOCK_SIZES if size <= longest and span % size == 0), None)


def has_zero_points(weight: Constant) -> bool:
    """Whether it is 4- or 8-bit integers, with scales and with offsets of their own type."""
    if not isinstance(weight, Affine) or isinstance(weight.data, Sparse):
        return False
    dtype = weight.data.type.dtype
    return dtype in ("int4", "uint4", "int8", "uint8") and (weight.offset is None or weight.offset.type.dtype == dtype)


def exact_block_size(weight: Constant, longest: int = 64) -> int | None:
    """For a matrix whose own integers the kernels can take."""
    if not isinstance(weight, Affine) or not has_zero_points(weight) or weight.type.rank != 2:
        return None
    return block_size(weight.type.dims[1] // weight.scale.type.dims[1], longest)


def bits(weight: Affine) -> int:
    return BITS[weight.data.type.dtype]


class _Unsigned(Packed):
    """Signed integers plus half their range, which flips the top bit of each."""

    def __init__(self, source: Constant, type: TensorType) -> None:
        self._source, self.type = source, type

    def raw(self, start: int, stop: int) -> Array:
        return packed_bytes(self._source, start, stop) ^ np.uint8(0x88 if self._source.type.dtype == "int4" else 0x80)


def _unsigned_bytes(integers: Constant, shape: tuple[int, ...]) -> Constant:
    type = TensorType("uint8", shape)
    return _Unsigned(integers, type) if integers.type.dtype.startswith("int") else Reinterpreted(integers, type)


def unsigned(weight: Affine) -> Affine:
    """An int8 weight as uint8."""
    offset = weight.offset or Immediate(np.zeros(weight.scale.type.dims, np.int8))
    data, zeros = (_unsigned_bytes(part, part.type.dims) for part in (weight.data, offset))
    return Affine(data, weight.scale, zeros)


def unsigned_blocks(data: Constant, size: int) -> Constant:
    outputs, inputs = data.type.dims
    return _unsigned_bytes(data, (outputs, inputs // size, size * BITS[data.type.dtype] // 8))


def spread(table: Constant, rows: int, columns: int, dtype: str) -> Constant:
    """A table of scales or offsets, repeated to this shape."""
    have_rows, have_columns = table.type.dims

    def make(start: int, stop: int) -> Array:
        picked = table.array()[np.arange(start, stop) // (rows // have_rows)]
        return np.repeat(picked, columns // have_columns, 1).astype(NUMPY[dtype])

    return ComputedRows(TensorType(dtype, (rows, columns)), make)


def zero_points(weight: Affine, size: int) -> Constant | None:
    """As MatMulNBits takes them: unsigned, each row in whole bytes. None where they are all its default."""
    (outputs, inputs), dtype = weight.type.dims, weight.data.type.dtype
    if weight.offset is None and dtype.startswith("int"):
        return None
    count = inputs // size
    row_bytes = -(-count * bits(weight) // 8)
    width = row_bytes * 8 // bits(weight)

    def make(start: int, stop: int) -> Array:
        zeros = np.zeros((stop - start, width), NUMPY[dtype])
        if weight.offset is not None:
            zeros[:, :count] = spread(weight.offset, outputs, count, dtype).rows(start, stop)
        return zeros

    return _unsigned_bytes(ComputedRows(TensorType(dtype, (outputs, width)), make), (outputs, row_bytes))
