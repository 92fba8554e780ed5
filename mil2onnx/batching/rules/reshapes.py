"""Ops that change only the shape. One that adds or removes axes of size 1 needs no op."""

from ...mil.ir import Op, Value
from ...mil.traits import Trait
from ...passes.core.axes import is_pinned
from ..builder import Axes, BatchBuilder, Entry, Examples, every_axis, outer_axes
from ..registry import batches


@batches(Trait.RESHAPES, varying="x")
def reshapes(b: BatchBuilder, op: Op) -> Examples | None:
    x, result = op["x"], op.output
    if (numbers := _same_axes(op)) is not None:
        return b.examples[x].renumbered(numbers)
    if is_pinned(result.shape):
        axes = outer_axes(result.shape)
        return _reshaped(b, op, b.examples[x].tensor, axes, [result.shape[axis] or -1 for axis in axes])
    if op.kind == "flatten2d":
        sizes, axis = b.sizes_of(x), op.settings["axis"]
        return _reshaped(b, op, b.whole(x), (0, 1), [b.product(sizes[:axis]), b.product(sizes[axis:])])
    return _to_computed_shape(b, op) if op.kind == "reshape" else None


def _same_axes(op: Op) -> dict[int, int] | None:
    """Each axis's number in the result, if the op only adds and removes axes of size 1."""
    x, result = op["x"], op.output
    old, new = ([axis for axis, size in enumerate(value.shape) if size != 1] for value in (x, result))
    if op.kind == "expand_dims":
        added = {axis % result.rank for axis in op.settings["axes"]}
        return dict(enumerate(axis for axis in every_axis(result) if axis not in added))
    if op.kind == "squeeze":
        listed = (
            every_axis(x) if op.settings["axes"] is None else [axis % (x.rank or 1) for axis in op.settings["axes"]]
        )
        kept = [axis for axis in every_axis(x) if axis not in listed or x.shape[axis] != 1]
        if len(kept) != result.rank:  # the declared rank says that the unknown sizes are 1
            kept = [axis for axis in kept if axis not in listed or x.outline[axis] is not None]
        return {axis: number for number, axis in enumerate(kept)}
    has_same_sizes = [x.outline[axis] for axis in old] == [result.outline[axis] for axis in new]
    return dict(zip(old, new, strict=True)) if has_same_sizes and is_pinned(x.shape) else None


def _to_computed_shape(b: BatchBuilder, op: Op) -> Examples | None:
    """A 0 copies a size of `x`, with both shapes aligned at the right, so `x` keeps all its axes in their places."""
    x, result = op["x"], op.output
    if 0 in result.shape:
        return None
    entries = [size or entry for size, entry in zip(result.shape, b.entries(op["shape"], result.rank), strict=True)]
    axes = outer_axes(result.shape)
    shift = max(len(axes) - x.rank, 0)
    first = 1 if x.shape[:1] == (1,) and x.rank > len(axes) else 0
    tensor = b.view(b.examples[x].shifted(shift), range(first, x.rank + shift))
    return _reshaped(b, op, tensor, axes, [entries[axis] for axis in axes])


def _reshaped(b: BatchBuilder, op: Op, tensor: Value, axes: Axes, entries: list[Entry]) -> Examples:
    is_known = all(isinstance(entry, int) and entry > 0 for entry in entries)
    shape = b.vector([(b.size or -1) if is_known else b.count, *entries])
    return Examples(b.op("reshape", x=tensor, shape=shape, result_shape=b.shape(op.output, axes)), axes)
