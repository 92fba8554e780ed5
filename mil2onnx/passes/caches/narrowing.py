"""Computes the first positions of a value, along one axis, from the first positions of its operands."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...mil.infer.entries import entries
from ...mil.infer.rules import replaced
from ...mil.ir import Op, Value
from ...mil.sizes import Outline, Shape, outline_of, position
from ...mil.traits import Trait
from ..core.axes import axes_of, perm_of
from ..core.driver import Rewriter
from ..core.patterns import slice_bounds, slice_mask


@dataclass(frozen=True)
class Prefix:
    """The first `count` positions. Every element of each vector in `covered` is one of them."""

    count: Value  # int32, [1]
    covered: frozenset[Value]
    softmax: Op | None = None  # one that is sure to give no weight to any later position


class Along(NamedTuple):
    """An axis of a value."""

    value: Value
    axis: int


def before_views(b: Rewriter, along: Along) -> Along:
    """The same axis before the ops that keep it whole, and only rearrange or repeat the others."""
    while (op := b.local(along.value, Trait.RESHAPES, "transpose", "tile")) is not None:
        axis = _source_axis(op, along.axis)
        if axis is None:
            break
        along = Along(op["x"], axis)
    return along


def _source_axis(op: Op, axis: int) -> int | None:
    x, result = op["x"], op.output
    if op.kind == "transpose":
        return perm_of(op)[axis]
    if op.kind == "tile":
        return axis if x.rank == result.rank and x.shape[axis] == result.shape[axis] else None
    return _kept_axis(x.outline, result.outline, axis)


def narrowed(b: Rewriter, value: Value, axis: int, prefix: Prefix) -> Value:
    """value[:count] along an axis of known size. Nothing beyond that is computed or copied, where that can be seen."""
    return _Narrower(b, prefix).narrowed(value, axis % value.rank)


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


class _Narrower:
    def __init__(self, b: Rewriter, prefix: Prefix) -> None:
        self._b, self._prefix = b, prefix
        self._done: dict[tuple[Value, int], Value] = {}

    def narrowed(self, value: Value, axis: int) -> Value:
        if (value, axis) not in self._done:
            op = value.op if value.op is not None and self._b.local(value, value.op.kind) else None
            self._done[value, axis] = (op and self._through(op, value, axis)) or self._sliced(value, axis)
        return self._done[value, axis]

    def _cut(self, shape: Shape, axis: int) -> Shape:
        counts = entries(self._prefix.count)
        assert counts is not None
        return replaced(shape, axis, position(counts[0], shape[axis]))

    def _broadcast(self, operand: Value, axis: int, rank: int) -> Value:
        """An operand whose last axes line up with those of a result of this rank."""
        own_axis = axis - rank + operand.rank
        return operand if own_axis < 0 or operand.shape[own_axis] == 1 else self.narrowed(operand, own_axis)

    def _through(self, op: Op, value: Value, axis: int) -> Value | None:
        b, shape = self._b, self._cut(value.shape, axis)
        if op.has(Trait.ELEMENTWISE) and not op.has(Trait.RANDOM):
            if any(x.rank >= value.rank - axis and x.outline[axis - value.rank] is None for x in op.operands()):
                return None  # it may or may not be broadcast
            return b.again(op, shape, **{name: self._broadcast(op[name], axis, value.rank) for name in op.inputs})
        if op.has(Trait.RESHAPES):
            return self._reshaped(op, axis)
        if op.has(Trait.SLICES):
            return self._of_slice(op, axis)
        match op.kind:
            case "softmax" if op is self._prefix.softmax:
                return b.again(op, shape, x=self.narrowed(op["x"], axis))
            case "transpose":
                return b.again(op, shape, x=self.narrowed(op["x"], perm_of(op)[axis]))
            case "tile" if _source_axis(op, axis) is not None:
                return b.again(op, shape, x=self.narrowed(op["x"], axis))
            case "split" if axis not in axes_of(op):
                shapes = [self._cut(output.shape, axis) for output in op.outputs]
                return b.again_all(op, shapes, x=self.narrowed(op["x"], axis))[op.outputs.index(value)]
            case "matmul" if min(op["x"].rank, op["y"].rank) > 1 and axis >= value.rank - 2:
                name = "xy"[axis - value.rank]
                own_axis = axis - value.rank if not op.settings[f"transpose_{name}"] else value.rank - axis - 3
                return b.again(op, shape, **{name: self.narrowed(op[name], own_axis % op[name].rank)})
            case "update_cache" if self._covers(op, axis):
                return self._scattered(op, self.narrowed(op["x"], axis))
        return None

    def _covers(self, op: Op, axis: int) -> bool:
        return op.settings["axis"] == axis and op["positions"] in self._prefix.covered and not op.settings["layers"]

    def _scattered(self, op: Op, x: Value) -> Value:
        """By elements, which ONNX Runtime does in the copy that it has just made of `x`."""
        b, axis, new = self._b, op.settings["axis"], op["entries"]
        counts = [1 if other == axis else size for other, size in enumerate(new.shape)]
        column = b.reshape(op["positions"], [size if other == axis else 1 for other, size in enumerate(new.shape)])
        indices = b.op("tile", x=column, reps=np.array(counts, np.int32), result_shape=new.shape)
        return b.op("scatter_along_axis", data=x, indices=indices, updates=new, axis=axis, mode="update")

    def _reshaped(self, op: Op, axis: int) -> Value | None:
        b, x, shape = self._b, op["x"], self._cut(op.output.shape, axis)
        source_axis = _kept_axis(x.outline, op.output.outline, axis)
        if source_axis is None or 0 in shape:
            return None
        x = self.narrowed(x, source_axis)
        if op.kind in ("expand_dims", "squeeze") and op.settings["axes"]:
            return b.again(op, shape, x=x)
        if outline_of(shape).count(None) == 1:
            return b.op("reshape", x=x, shape=[size or -1 for size in shape], result_shape=shape)
        if outline_of(shape).count(None) > 2:
            return None
        sizes = [self._prefix.count if other == axis else [size or -1] for other, size in enumerate(shape)]
        return b.op("reshape", x=x, shape=b.op("concat", values=sizes, axis=0), result_shape=shape)

    def _of_slice(self, op: Op, axis: int) -> Value | None:
        """One slice of the operand, in place of a slice of a slice."""
        x, bounds = op["x"], slice_bounds(op)
        if bounds is None or any(taken.step != 1 for taken in bounds):
            return None
        squeezed = slice_mask(op, "squeeze_mask") if op.kind == "slice_by_index" else (False,) * x.rank
        source_axis = [other for other in range(x.rank) if not squeezed[other]][axis]
        if bounds[source_axis] != range(x.shape[source_axis] or 0):
            return None
        ends = [taken.stop for taken in bounds]
        return self._b.op(
            "slice_by_index",
            x=x,
            begin=[taken.start for taken in bounds],
            end=self._with_count(ends, source_axis),
            squeeze_mask=squeezed,
            result_shape=self._cut(op.output.shape, axis),
        )

    def _sliced(self, value: Value, axis: int) -> Value:
        zeros, to_last = [0] * value.rank, [other != axis for other in range(value.rank)]
        end, shape = self._with_count(zeros, axis), self._cut(value.shape, axis)
        return self._b.op("slice_by_index", x=value, begin=zeros, end=end, end_mask=to_last, result_shape=shape)

    def _with_count(self, ends: list[int], axis: int) -> Value:
        parts = [ends[:axis], self._prefix.count, ends[axis + 1 :]]
        return self._b.op("concat", values=[part for part in parts if part], axis=0)
