"""Any weight matrix, rounded to the integers and scales that integer kernels take."""

import functools
from dataclasses import dataclass

import numpy as np

from ..mil.constants import Constant, Immediate
from ..mil.types import Array, TensorType
from . import algebra
from .blocks import block_size, exact_block_size
from .recipes import Affine, ComputedRows, Palette, Transposed, row_ranges, widened

# Without VNNI, x86 adds each two neighbouring products of 0..255 and a weight in 16 bits, which saturate. So
# neighbouring weights may not add up to more than this.
PAIR_LIMIT = 128
_SHORT_TABLE = 16


@dataclass(frozen=True)
class PerRow:
    """weight = scales[:, None] * data.T"""

    data: Constant  # [inputs, outputs], int8 or int4
    scales: Constant  # [outputs]


def per_row(weight: Constant) -> PerRow:
    outputs, inputs = weight.type.dims
    if isinstance(weight, Affine) and _fits_per_row(weight):
        row_scales = np.broadcast_to(algebra.numbers(weight.scale), (outputs, 1))[:, 0]
        return PerRow(Transposed(weight.data, (1, 0)), Immediate(row_scales))

    @functools.cache
    def scales() -> Array:
        return np.concatenate([_row_scales(weight, widened(weight.rows(*rows))) for rows in row_ranges(weight)])

    def whole(start: int, stop: int) -> Array:
        return _divided(widened(weight.rows(start, stop)), scales()[start:stop, None]).astype(np.int8)

    data = ComputedRows(TensorType("int8", (outputs, inputs)), whole)
    return PerRow(Transposed(data, (1, 0)), ComputedRows(TensorType("fp32", (outputs,)), lambda a, b: scales()[a:b]))


def _fits_per_row(weight: Affine) -> bool:
    has_row_scales = weight.scale.type.dims in ((1, 1), (weight.type.dims[0], 1))
    return has_row_scales and weight.data.type.dtype == "int4" and weight.offset is None


def _divided(values: Array, scales: Array) -> Array:
    """A scale of zero, infinity or NaN gives zeros, and the scale itself then carries the meaning."""
    with np.errstate(all="ignore"):
        usable = np.isfinite(scales) & (scales > 0)
        result: Array = np.rint(values * np.where(usable, 1 / scales, 0).astype(np.float32))
    return result if usable.all() else np.nan_to_num(result, nan=0.0)


def _row_scales(weight: Constant, values: Array) -> Array:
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


def _common_step(weight: Constant) -> float | None:
    largest = float(np.abs(algebra.numbers(weight.table)).max()) if isinstance(weight, Palette) else 0.0
    return _step_for_table(weight, largest / 127)


def _block_scales(values: Array, step: float | None) -> Array:
    if step is not None:
        return np.array(step, np.float32)
    return np.asarray(np.abs(values).max(axis=2, keepdims=True) / np.float32(127))


def after_rounding(weight: Constant, rows: Array, *, by_rows: bool) -> Array:
    """Some rows of the weight, with the values that `per_row` gives them, or a kernel for blocks."""
    if isinstance(weight, Affine) and (_fits_per_row(weight) if by_rows else exact_block_size(weight)):
        return rows
    if by_rows:
        values, scales = rows, _row_scales(weight, rows)[:, None]
    else:
        values = rows.reshape(len(rows), -1, block_size(rows.shape[1]) or 1)
        scales = _block_scales(values, _common_step(weight))
    return np.asarray(_divided(values, scales) * scales).reshape(rows.shape)


def rounded(weight: Constant) -> Affine:
    """Any weight as int8, with a scale for each block of a row."""
    outputs, inputs = weight.type.dims
    size = block_size(inputs)
    assert size is not None
    step = _common_step(weight)

    def blocked(start: int, stop: int) -> Array:
        return widened(weight.rows(start, stop)).reshape(stop - start, -1, size)

    def data(start: int, stop: int) -> Array:
        values = blocked(start, stop)
        return _divided(values, _block_scales(values, step)).astype(np.int8).reshape(stop - start, inputs)

    def scales(start: int, stop: int) -> Array:
        if step is not None:
            return np.full((stop - start, inputs // size), step, np.float32)
        rows = next(row_ranges(weight))[1]
        return np.concatenate(
            [_block_scales(blocked(at, min(at + rows, stop)), step)[:, :, 0] for at in range(start, stop, rows)]
        )

    return Affine(
        ComputedRows(TensorType("int8", (outputs, inputs)), data),
        ComputedRows(TensorType("fp32", (outputs, inputs // size)), scales),
        None,
    )
