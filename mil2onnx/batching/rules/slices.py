"""Ops with an entry for each axis: slices, tiles and padding. The examples get an entry that leaves them alone."""

from typing import Any

import numpy as np

from ...mil.ir import Op, Value
from ...mil.traits import Role
from ..builder import Axes, BatchBuilder, Entry, Examples, every_axis
from ..registry import batches
from .gather import with_example_numbers

# What each setting of a region is for an axis that is taken whole.
_WHOLE = {"stride": 1, "begin_mask": True, "end_mask": True, "squeeze_mask": False}


def _per_axis(b: BatchBuilder, op: Op, name: str, axes: Axes, for_examples: int) -> Value:
    entries = b.entries(op[name], op["x"].rank)
    return b.vector([for_examples, *(entries[axis] for axis in axes)])


def _unsqueezed_axes(op: Op) -> list[int]:
    """The axis of `x` that each axis of a region comes from."""
    squeezed = op.settings.get("squeeze_mask")
    return [axis for axis in every_axis(op["x"]) if not (squeezed and squeezed[axis])]


def _region(b: BatchBuilder, op: Op, part: Value) -> tuple[Axes, Axes, dict[str, Any]]:
    """The axes to hold of `x` and of its part, and the arguments that select that part of every example."""
    origins = _unsqueezed_axes(op)
    axes = b.axes(op["x"], also=[origin for origin, size in zip(origins, part.shape, strict=True) if size != 1])
    arguments: dict[str, Any] = {name: _per_axis(b, op, name, axes, 0) for name in ("begin", "end")}
    for name, whole in _WHOLE.items():
        given = op.settings[name] or (1 if name == "stride" else False,) * op["x"].rank
        arguments[name] = (whole, *(given[axis] for axis in axes))
    return axes, tuple(origins.index(axis) for axis in axes if axis in origins), arguments


@batches("slice_by_index")
def slice_by_index(b: BatchBuilder, op: Op) -> Examples | list[Examples] | None:
    if _has_own_bounds(b, op):
        return _gathered(b, op)
    axes, part_axes, arguments = _region(b, op, op.output)
    return b.again(op, part_axes, x=b.held(op["x"], axes), **arguments)


@batches("slice_update")
def slice_update(b: BatchBuilder, op: Op) -> Examples | list[Examples] | None:
    if _has_own_bounds(b, op):
        return _scattered(b, op)
    axes, part_axes, arguments = _region(b, op, op["update"])
    return b.again(op, axes, x=b.held(op["x"], axes), update=b.held(op["update"], part_axes), **arguments)


@batches("slice_by_size", varying="x begin")
def slice_by_size(b: BatchBuilder, op: Op) -> Examples | list[Examples] | None:
    if _has_own_bounds(b, op):
        return _gathered(b, op)
    axes = b.axes(op["x"], op.output)
    begin, size = _per_axis(b, op, "begin", axes, 0), _per_axis(b, op, "size", axes, -1)
    return b.again(op, axes, x=b.held(op["x"], axes), begin=begin, size=size)


@batches("tile", varying="x")
def tile(b: BatchBuilder, op: Op) -> list[Examples] | None:
    if op["x"].rank != op.output.rank:
        return None
    axes = b.axes(op["x"], op.output)
    return b.again(op, axes, x=b.held(op["x"], axes), reps=_per_axis(b, op, "reps", axes, 1))


@batches("pad", varying="x")
def pad(b: BatchBuilder, op: Op) -> list[Examples] | None:
    """Its amounts are for the last axes."""
    x = op["x"]
    if not op["pad"].tensor.is_static:
        return None
    amounts = b.entries(op["pad"], op["pad"].tensor.size)
    first = x.rank - len(amounts) // 2
    pairs: dict[int, list[Entry]] = {axis: amounts[2 * (axis - first) :][:2] for axis in range(first, x.rank)}
    axes = b.axes(x, op.output, also=[axis for axis, pair in pairs.items() if pair != [0, 0]])
    kept = [amount for axis in axes for amount in pairs.get(axis, ())]
    return b.again(op, axes, x=b.held(x, axes), pad=b.vector(kept or [0, 0]))


# A region that starts at another place in each example, as in a cache. It has the size of what is read or written.


def _has_own_bounds(b: BatchBuilder, op: Op) -> bool:
    return not b.varying.isdisjoint(op.operands(Role.BOUND))


def _gathered(b: BatchBuilder, op: Op) -> Examples | None:
    if (indices := _coordinates(b, op, op.output)) is None:
        return None
    return Examples(b.op("gather_nd", x=b.whole(op["x"]), indices=indices, batch_dims=1), every_axis(op.output))


def _scattered(b: BatchBuilder, op: Op) -> Examples | None:
    if (indices := _coordinates(b, op, op["update"])) is None:
        return None
    data, updates = b.whole(op["x"]), b.whole(op["update"])
    updated = b.op("scatter_nd", data=data, indices=with_example_numbers(b, indices), updates=updates, mode="update")
    return Examples(updated, every_axis(op.output))


def _coordinates(b: BatchBuilder, op: Op, part: Value) -> Value | None:
    """Where each example's part lies in `x`, along the axes up to the last that it may not fill."""
    x, origins = op["x"], _unsqueezed_axes(op)
    strides = op.settings.get("stride") or (1,) * x.rank
    if min(strides) < 0 or 0 in part.shape or op["begin"].rank != 1:
        return None
    filled = {origin for origin, size in zip(origins, part.shape, strict=True) if size and size == x.shape[origin]}
    depth = 1 + max(set(every_axis(x)) - filled, default=0)
    axes = [axis for axis, origin in enumerate(origins) if origin < depth]

    begin = b.op("cast", x=b.whole(op["begin"]), dtype="int32")
    begin = b.op("slice_by_size", x=begin, begin=[0, 0], size=[-1, depth], result_shape=(b.size, depth))
    if from_first := op.settings.get("begin_mask"):
        begin = b.op("mul", x=begin, y=np.logical_not(from_first[:depth]).astype(np.int32))
    from_end = b.op("maximum", x=b.op("add", x=begin, y=b.vector(b.sizes_of(x)[:depth])), y=0)
    begin = b.op("select", cond=b.op("less", x=begin, y=0), a=from_end, b=begin)

    coordinates = b.op("expand_dims", x=begin, axes=range(1, 1 + len(axes))) if axes else begin
    for axis in axes:
        counted = b.op("range_1d", start=0, end=b.scalar(b.size_of(part, axis)), step=1)
        column = b.op("expand_dims", x=counted, axes=range(1, 1 + len(axes) - axis))
        step = strides[origins[axis]] * np.eye(depth, dtype=np.int32)[origins[axis]]
        coordinates = b.op("add", x=coordinates, y=b.op("mul", x=column, y=step))
    return coordinates
