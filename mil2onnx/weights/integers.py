"""A weight matrix as the integers and scales that integer kernels take. Integer weights stay exact where they can."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..mil.constants import Constant, Immediate
from ..mil.types import Array, TensorType
from . import algebra
from .recipes import Affine, Palette, Recipe, Reinterpreted, Transposed, row_ranges, widened

# Without VNNI, x86 adds each two neighbouring products of 0..255 and a weight in 16 bits, which saturate. So
# neighbouring weights may not add up to more than this.
PAIR_LIMIT = 128
# The kernel takes longer blocks too, but rounds the activations in blocks of the same size, and so loses accuracy.
_BLOCK_SIZES = (64, 32, 16)
_SHORT_TABLE = 16


class _Rows(Recipe):
    def __init__(self, type: TensorType, make: Callable[[int, int], Array]) -> None:
        self.type, self._make = type, make

    def rows(self, start: int, stop: int) -> Array:
        return self._make(start, stop)


@dataclass(frozen=True)
class PerRow:
    """weight = scales[:, None] * data.T"""

    data: Constant  # [inputs, outputs], int8 or int4
    scales: Constant  # [outputs]


def per_row(weight: Constant) -> PerRow:
    outputs, inputs = weight.type.dims
    if isinstance(weight, Affine) and weight.data.type.dtype == "int4" and weight.offset is None:  # noqa: SIM102
        if weight.scale.type.dims in ((1, 1), (outputs, 1)):
            given = np.broadcast_to(algebra.numbers(weight.scale), (outputs, 1))[:, 0]
            return PerRow(Transposed(weight.data, (1, 0)), Immediate(given))

    @functools.cache
    def scales() -> Array:
        return np.concatenate([_row_scales(weight, start, stop) for start, stop in row_ranges(weight)])

    def whole(start: int, stop: int) -> Array:
        return _divided(widened(weight.rows(start, stop)), scales()[start:stop, None]).astype(np.int8)

    data = _Rows(TensorType("int8", (outputs, inputs)), whole)
    return PerRow(Transposed(data, (1, 0)), _Rows(TensorType("fp32", (outputs,)), lambda a, b: scales()[a:b]))


def _divided(values: Array, scales: Array) -> Array:
    """A scale of zero, infinity or NaN gives zeros, and the scale itself then carries the meaning."""
    with np.errstate(all="ignore"):
        usable = np.isfinite(scales) & (scales > 0)
        result: Array = np.rint(values * np.where(usable, 1 / scales, 0).astype(np.float32))
    return result if usable.all() else np.nan_to_num(result, nan=0.0)


def _row_scales(weight: Constant, start: int, stop: int) -> Array:
    values = widened(weight.rows(start, stop))
    even = values.shape[1] // 2 * 2
    pairs = np.abs(values[:, 0:even:2] + values[:, 1:even:2]).max(axis=1, initial=0)
    least: Array = np.maximum(pairs, np.abs(values).max(axis=1)) / np.float32(PAIR_LIMIT - 1)
    step = _step_for_table(weight, float(least.max()))
    return least if step is None else np.full_like(least, step)


def _step_for_table(weight: Constant, least: float) -> float | None:
    """A step a little above `least` that puts every entry of a short palette close to a whole number."""
    if not isinstance(weight, Palette) or weight.table.type.size > _SHORT_TABLE or not 0 < least < np.inf:
        return None
    table, sample = algebra.numbers(weight.table).reshape(-1, 1), weight.rows(0, 1)
    counts = np.count_nonzero(table == sample, axis=1) + 1
    steps = np.linspace(least, 2 * least, 2000, dtype=np.float32)
    return float(steps[np.argmin(counts @ np.square(np.rint(table / steps) * steps - table))])


@dataclass(frozen=True)
class Blocks:
    """The operands of MatMulNBits: weight = scales * (data - zero), where zero is half the range unless given."""

    bits: int
    size: int
    data: Constant  # [outputs, blocks, bytes in a block]
    scales: Constant  # [outputs, blocks]
    zeros: Constant | None


def exact_blocks(weight: Constant) -> Blocks | None:
    """The source's own integers, if their blocks are of a size that the kernel can take."""
    if not isinstance(weight, Affine) or weight.data.type.dtype not in ("int4", "uint4", "int8", "uint8"):
        return None
    (outputs, inputs), dtype = weight.type.dims, weight.data.type.dtype
    if weight.offset is not None and weight.offset.type.dtype != dtype:
        return None
    span = inputs // weight.scale.type.dims[1]
    size = next((size for size in _BLOCK_SIZES if span % size == 0), None)
    if size is None:
        return None
    bits, count, is_signed = int(dtype[-1]), inputs // size, dtype.startswith("int")
    shift = 1 << (bits - 1) if is_signed else 0

    def spread(table: Constant) -> Array:
        rows, columns = table.type.dims
        return np.repeat(np.repeat(algebra.numbers(table), outputs // rows, 0), count // columns, 1)

    def packed(shape: tuple[int, ...], make: Callable[[int, int], Array], *stored: int) -> Constant:
        def unsigned(start: int, stop: int) -> Array:
            return (make(start, stop).astype(np.int16) + shift).astype(np.uint8)

        return Reinterpreted(_Rows(TensorType(f"uint{bits}", shape), unsigned), TensorType("uint8", stored))

    data = packed((outputs, inputs), weight.data.rows, outputs, count, size * bits // 8)
    scales = _Rows(TensorType("fp32", (outputs, count)), lambda start, stop: spread(weight.scale)[start:stop])
    if weight.offset is None and is_signed:
        return Blocks(bits, size, data, scales, None)
    offset = weight.offset or Immediate(np.zeros((1, 1), np.uint8))
    width = count + count % 2 if bits == 4 else count  # a row of zero points fills whole bytes

    def zeros(start: int, stop: int) -> Array:
        return np.pad(spread(offset)[start:stop], [(0, 0), (0, width - count)])

    return Blocks(bits, size, data, scales, packed((outputs, width), zeros, outputs, width * bits // 8))


def rounded(weight: Constant) -> Affine | None:
    """Any weight as int8, with a scale for each block of a row. None if its rows do not divide into blocks."""
    outputs, inputs = weight.type.dims
    size = next((size for size in _BLOCK_SIZES if inputs % size == 0), None)
    if size is None:
        return None
    largest = float(np.abs(algebra.numbers(weight.table)).max()) if isinstance(weight, Palette) else 0.0
    step = _step_for_table(weight, largest / 127)

    def blocked(start: int, stop: int) -> Array:
        return widened(weight.rows(start, stop)).reshape(stop - start, -1, size)

    def scales_of(values: Array) -> Array:
        found: Array = (
            np.abs(values).max(axis=2, keepdims=True) / np.float32(127) if step is None else np.array(step, np.float32)
        )
        return found

    def data(start: int, stop: int) -> Array:
        values = blocked(start, stop)
        return _divided(values, scales_of(values)).astype(np.int8).reshape(stop - start, inputs)

    def scales(start: int, stop: int) -> Array:
        if step is not None:
            return np.full((stop - start, inputs // size), step, np.float32)
        rows = next(row_ranges(weight))[1]
        return np.concatenate(
            [scales_of(blocked(at, min(at + rows, stop)))[:, :, 0] for at in range(start, stop, rows)]
        )

    return Affine(
        _Rows(TensorType("int8", (outputs, inputs)), data),
        _Rows(TensorType("fp32", (outputs, inputs // size)), scales),
        None,
    )
