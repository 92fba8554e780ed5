"""Takes the first positions of a value along one axis, so that no later one is copied."""

import math

from ...mil.infer.entries import entries
from ...mil.infer.rules import replaced
from ...mil.ir import Op, Value
from ...mil.sizes import Outline, Shape, outline_of, position
from ...mil.traits import Trait
from ..core.driver import Rewriter
from ..core.patterns import slice_bounds, slice_mask


def first_positions(b: Rewriter, value: Value, axis: int, count: Value, written: Value | None = None) -> Value:
    """value[:count], where `count` is a vector of one int32. Each position in `written` is below it."""
    counts = entries(count)
    assert counts is not None
    shape = replaced(value.shape, axis, position(counts[0], value.shape[axis]))
    if (view := b.local(value, Trait.RESHAPES)) and outline_of(shape).count(None) == 1 and 0 not in shape:
        source_axis = _kept_axis(view["x"].outline, value.outline, axis)
        if source_axis is not None:
            x = first_positions(b, view["x"], source_axis, count, written)
            return b.op("reshape", x=x, shape=[size or -1 for size in shape], result_shape=shape)
    update = b.local(value, "update_cache")
    if update and update["positions"] is written and update.settings["axis"] == axis and not update.settings["layers"]:
        return b.again(update, shape, x=first_positions(b, update["x"], axis, count, written))
    if (cut := b.local(value, Trait.SLICES)) and (direct := _of_slice(b, cut, axis, count, shape)):
        return direct
    zeros, to_last = [0] * value.rank, [other != axis for other in range(value.rank)]
    end = _with_count(b, zeros, axis, count)
    return b.op("slice_by_index", x=value, begin=zeros, end=end, end_mask=to_last, result_shape=shape)


def _kept_axis(old: Outline, new: Outline, axis: int) -> int | None:
    """The axis of `old` that a reshape turns into this axis of `new`, if it keeps it whole."""
    if new[axis] in (None, 0, 1) or None in new[axis + 1 :]:
        return None
    stride = math.prod(filter(None, new[axis + 1 :]))
    for candidate, size in enumerate(old):
        after = old[candidate + 1 :]
        if size == new[axis] and None not in after and math.prod(filter(None, after)) == stride:
            return candidate
    return None


def _of_slice(b: Rewriter, op: Op, axis: int, count: Value, shape: Shape) -> Value | None:
    """One slice of the operand, in place of a slice of a slice."""
    x, bounds = op["x"], slice_bounds(op)
    if bounds is None or any(taken.step != 1 for taken in bounds):
        return None
    squeezed = slice_mask(op, "squeeze_mask") if op.kind == "slice_by_index" else (False,) * x.rank
    source_axis = [other for other in range(x.rank) if not squeezed[other]][axis]
    if bounds[source_axis] != range(x.shape[source_axis] or 0):
        return None
    begin, end = [taken.start for taken in bounds], _with_count(b, [taken.stop for taken in bounds], source_axis, count)
    return b.op("slice_by_index", x=x, begin=begin, end=end, squeeze_mask=squeezed, result_shape=shape)


def _with_count(b: Rewriter, ends: list[int], axis: int, count: Value) -> Value:
    parts = [ends[:axis], count, ends[axis + 1 :]]
    return b.op("concat", values=[part for part in parts if part], axis=0)
