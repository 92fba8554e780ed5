"""Any weight matrix, rounded to the integers and scales that integer kernels take."""

import functools
from dataclasses import dataclass

import numpy as np

from ..mil.constants import Constant, Immediate
from ..mil.types import Array, TensorType
from . import algebra
from .blocks import block_size, exact_block_size
from .grids import Grid, grid_of
from .recipes import Affine, ComputedRows, Palette, Transposed, row_ranges, widened

# Without VNNI, x86 adds each two neighbouring products of 0..255 and a weight in 16 bits, which saturate. So
# neighbouring weights may not add up to more than this.
PAIR_LIMIT = 128
_SHORT_TABLE = 16
_SAMPLED_ROWS = 64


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


def after_rounding(weight: Constant, start: int, rows: Array, longest_block: int, *, by_rows: bool) -> Array:
    """The weight's rows from `start` on, with the values that `per_row` gives them, or `in_blocks`."""
    if isinstance(weight, Affine) and (_fits_per_row(weight) if by_rows else exact_block_size(weight)):
        return rows
    if by_rows:
        scales = _row_scales(weight, rows)[:, None]
        return np.asarray(_divided(rows, scales) * scales)
    size = block_size(rows.shape[1], longest_block) or 1
    if isinstance(weight, Palette) and (grid := _better_grid(weight, size)):
        return _on_grid(weight, grid).rows(start, start + len(rows))
    return _rounded_by_blocks(rows, size)


def _rounded_by_blocks(rows: Array, size: int) -> Array:
    values = rows.reshape(len(rows), -1, size)
    return np.asarray(_divided(values, _block_scales(values)) * _block_scales(values)).reshape(rows.shape)


def _block_scales(values: Array) -> Array:
    return np.asarray(np.abs(values).max(axis=2, keepdims=True) / np.float32(127))


def _on_grid(palette: Palette, grid: Grid) -> Palette:
    tables = grid.scales * (grid.levels - grid.zeros) + (0 if grid.shifts is None else grid.shifts)
    return Palette(palette.indices, Immediate(tables.astype(np.float32).reshape(palette.table.type.dims)))


def _better_grid(palette: Palette, size: int) -> Grid | None:
    """A long table with outliers is better served by a scale for each block. The first rows decide."""
    grid = grid_of(palette)
    if grid is None or grid.is_exact:
        return grid
    count = min(palette.type.dims[0], _SAMPLED_ROWS)
    rows = palette.rows(0, count)
    on_grid, by_blocks = _on_grid(palette, grid).rows(0, count), _rounded_by_blocks(rows, size)
    return grid if np.linalg.norm(on_grid - rows) <= np.linalg.norm(by_blocks - rows) else None


@dataclass(frozen=True)
class InBlocks:
    """weight = integers + shifts[:, None]"""

    integers: Affine
    shifts: Constant | None = None  # [outputs]


def in_blocks(weight: Constant, longest_block: int) -> InBlocks:
    """Any weight as integers of 4 or 8 bits, with a scale for each block of a row."""
    outputs, inputs = weight.type.dims
    size = block_size(inputs, longest_block)
    assert size is not None
    if isinstance(weight, Palette) and (grid := _better_grid(weight, size)):
        return _from_grid(weight, grid, inputs // size)

    def blocked(start: int, stop: int) -> Array:
        return widened(weight.rows(start, stop)).reshape(stop - start, -1, size)

    def data(start: int, stop: int) -> Array:
        values = blocked(start, stop)
        return _divided(values, _block_scales(values)).astype(np.int8).reshape(stop - start, inputs)

    def scales(start: int, stop: int) -> Array:
        rows = next(row_ranges(weight))[1]
        return np.concatenate(
            [_block_scales(blocked(at, min(at + rows, stop)))[:, :, 0] for at in range(start, stop, rows)]
        )

    numbers = ComputedRows(TensorType("int8", (outputs, inputs)), data)
    return InBlocks(Affine(numbers, ComputedRows(TensorType("fp32", (outputs, inputs // size)), scales), None))


def _from_grid(palette: Palette, grid: Grid, blocks_in_a_row: int) -> InBlocks:
    dtype, outputs = f"uint{grid.bits}", palette.type.dims[0]
    levels = Palette(palette.indices, Immediate(grid.levels.astype(np.uint8).reshape(palette.table.type.dims)))
    data = ComputedRows(TensorType(dtype, palette.type.shape), levels.rows)
    scales = Immediate(grid.scales.astype(np.float32).repeat(blocks_in_a_row, 1))
    zeros = Immediate(grid.zeros.astype(np.uint8).repeat(blocks_in_a_row, 1), dtype)
    shifts = (
        None if grid.shifts is None else Immediate(grid.shifts.astype(np.float32).repeat(outputs // len(grid.shifts)))
    )
    return InBlocks(Affine(data, scales, zeros), shifts)
