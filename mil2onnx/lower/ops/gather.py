"""Gathers and scatters. ONNX counts negative indices from the end, as MIL does, and refuses those out of range."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from ...mil.ir import Op
from .. import workarounds
from ..graph import Graph, Tensor
from ..helpers.sizes import arange, product, shape_of, size_of, sizes_of, vector
from ..helpers.views import along, reshaped, transposed, unsqueezed
from ..registry import lowers

_REDUCTIONS = {"update": None, "add": "add", "sub": "add", "mul": "mul", "div": "mul", "max": "max", "min": "min"}


def _checked(g: Graph, indices: Tensor, validate: bool) -> Tensor:
    """Validation refuses a negative index too, so it is moved beyond every axis."""
    known = indices.values() if validate else None
    if not validate or (known is not None and (known >= 0).all()):
        return indices
    return g.Where(g.Less(indices, g.like(indices, 0)), g.like(indices, 2**31 - 1), indices).shaped(indices.shape)


@lowers("gather")
def gather(g: Graph, op: Op, x: Tensor, indices: Tensor, axis: int, batch_dims: int, validate_indices: bool) -> Tensor:
    axis, indices = axis % x.rank, _checked(g, indices, validate_indices)
    if batch_dims == 0:
        return g.Gather(x, workarounds.gathered_indices(g, indices, op["indices"]), axis=axis)
    batch, between = range(batch_dims), range(batch_dims, axis)
    x = transposed(g, x, [*batch, axis, *between, *range(axis + 1, x.rank)])
    picked = g.GatherND(x, unsqueezed(g, g.cast(indices, "int64"), [indices.rank]), batch_dims=batch_dims)
    after = indices.rank + len(between)
    order = [*batch, *range(indices.rank, after), *range(batch_dims, indices.rank), *range(after, op.output.rank)]
    return transposed(g, picked.shaped((None,) * op.output.rank), order)


@lowers("gather_along_axis")
def gather_along_axis(g: Graph, x: Tensor, indices: Tensor, axis: int, validate_indices: bool) -> Tensor:
    return g.GatherElements(x, _checked(g, indices, validate_indices), axis=axis % x.rank)


@lowers("gather_nd")
def gather_nd(g: Graph, x: Tensor, indices: Tensor, batch_dims: int, validate_indices: bool) -> Tensor:
    return g.GatherND(x, g.cast(_checked(g, indices, validate_indices), "int64"), batch_dims=batch_dims or None)


def _combined(
    g: Graph, scatter: Callable[..., Tensor], data: Tensor, indices: Tensor, updates: Tensor, mode: str, **where: int
) -> Tensor:
    reduction = _REDUCTIONS[mode]
    if mode == "div":
        ones = g.Expand(g.like(data, 1), shape_of(g, data))
        return g.Div(data, scatter(ones, indices, updates, reduction=reduction, **where))
    return scatter(data, indices, g.Neg(updates) if mode == "sub" else updates, reduction=reduction, **where)


@lowers("scatter_along_axis")
def scatter_along_axis(
    g: Graph, data: Tensor, indices: Tensor, updates: Tensor, axis: int, mode: str, validate_indices: bool
) -> Tensor:
    indices = _checked(g, indices, validate_indices)
    result = _combined(g, g.ScatterElements, data, indices, updates, mode, axis=axis % data.rank)
    if mode == "update" and data.dtype == g.options.precision == "fp32" and None in data.sizes:
        g.nodes[-1].operand_shape = data.sizes
    return result


def _are_distinct(indices: Tensor, depth: int) -> bool:
    """Whether ScatterND is safe: it shares the updates among threads, which race where an index repeats."""
    if all(size == 1 for size in indices.sizes[:-1]) and indices.sizes[-1] == depth:
        return True
    values = indices.values()
    if values is None or (values < 0).any():
        return False
    return len(np.unique(values.reshape(-1, depth), axis=0)) * depth == values.size


@lowers("scatter")
def scatter(
    g: Graph, data: Tensor, indices: Tensor, updates: Tensor, axis: int, mode: str, validate_indices: bool
) -> Tensor:
    axis, indices = axis % data.rank, _checked(g, indices, validate_indices)
    if indices.rank != 1:
        count = product(sizes_of(g, indices))
        before, after = sizes_of(g, data, range(axis)), sizes_of(g, data, range(axis + 1, data.rank))
        indices, updates = reshaped(g, indices, [count]), reshaped(g, updates, [*before, count, *after])
    if axis == 0 and _are_distinct(indices, 1):
        return _combined(g, g.ScatterND, data, unsqueezed(g, g.cast(indices, "int64"), [1]), updates, mode)
    spread = g.Expand(along(g, indices, axis, data.rank), shape_of(g, updates))
    return _combined(g, g.ScatterElements, data, spread, updates, mode, axis=axis)


@lowers("scatter_nd")
def scatter_nd(g: Graph, data: Tensor, indices: Tensor, updates: Tensor, mode: str, validate_indices: bool) -> Tensor:
    depth = data.rank - (updates.rank - (indices.rank - 1))
    wide = g.cast(_checked(g, indices, validate_indices), "int64")
    if _are_distinct(indices, depth):
        return _combined(g, g.ScatterND, data, wide, updates, mode)
    sizes = sizes_of(g, data)
    leading, block = sizes[:depth], sizes[depth:]
    # Looked up rather than multiplied, so that an index beyond its own axis is refused and reaches no other row.
    offsets = [g.Mul(arange(g, size), vector(g, [product(leading[axis + 1 :])])) for axis, size in enumerate(leading)]
    terms = [g.Gather(offset, g.Gather(wide, axis, axis=indices.rank - 1)) for axis, offset in enumerate(offsets)]
    count = product(size_of(g, indices, axis) for axis in range(indices.rank - 1))
    rows = reshaped(g, reduce(g.Add, terms), [count])
    table, updates = reshaped(g, data, [product(leading), *block]), reshaped(g, updates, [count, *block])
    return reshaped(g, scatter(g, table, rows, updates, 0, mode, validate_indices=False), sizes)
