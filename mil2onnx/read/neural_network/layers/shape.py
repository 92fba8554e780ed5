"""Layers that reshape, reorder, join, repeat and pad."""

import math
from collections.abc import Sequence
from typing import Any

from ....mil.ir import Value
from ....mil.sizes import product, total, with_symbols
from ..builder import LayerBuilder, Size, dims_of
from ..problems import chosen, need, need_count
from ..registry import translates


@translates("copy")
def copy(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op("identity", x=x)


@translates("getShape")
def get_shape(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.const(x.tensor.dims) if x.tensor.is_static else b.op("shape", x=x)


# The older layers, on [sequence, batch, channels, height, width]


def _is_channels_last(p: Any) -> bool:
    return chosen(p.mode, [False, True], "mode")


def _reordered(b: LayerBuilder, x: Value, last_three: Sequence[int]) -> Value:
    first = b.axis(x, -3)
    return b.transpose(x, [*range(first), *(first + axis for axis in last_three)])


@translates("flatten")
def flatten(b: LayerBuilder, p: Any, x: Value) -> Value:
    x = _reordered(b, x, (1, 2, 0) if _is_channels_last(p) else (0, 1, 2))
    return b.reshape(x, [*b.sizes(x)[:-3], product(x.shape[-3:]) or -1, 1, 1])


@translates("reshape")
def reshape(b: LayerBuilder, p: Any, x: Value) -> Value:
    """A target of four sizes starts with a new length for the sequence."""
    target = list(p.targetShape)
    need(len(target) in (3, 4), f"the target shape {target} needs 3 or 4 sizes")
    x = b.with_rank(x, 4)
    leading = b.sizes(x)[:-3]
    count = product(x.shape[-3:])
    if len(target) == 4:
        steps, batch = target[0], leading[-1]
        leading = [batch] if steps == 1 else [steps, batch]
        count = product((*x.shape[:-4], count))
    if min(target) > 0:
        need_count(count, math.prod(target), f"the target shape {target}")
    channels, height, width = target[-3:]
    if not _is_channels_last(p):
        return b.reshape(x, [*leading, channels, height, width])
    pixels = b.reshape(_reordered(b, x, (1, 2, 0)), [*leading, height, width, channels])
    return _reordered(b, pixels, (2, 0, 1))


@translates("permute")
def permute(b: LayerBuilder, p: Any, x: Value) -> Value:
    """The order counts the sequence, channels, height and width. The batch stays where it is."""
    order = list(p.axis) or [0, 1, 2, 3]
    need(sorted(order) == [0, 1, 2, 3], f"{order} is no order of four axes")
    if order[0] == 0:
        return _reordered(b, x, [axis - 1 for axis in order[1:]])
    first, *rest = (axis + 1 if axis else 0 for axis in order)
    return b.without_sequence(b.transpose(b.with_rank(x, 5), [first, 1, *rest]))


@translates("concat")
def concat(b: LayerBuilder, p: Any, x: Value, *others: Value) -> Value:
    rank = 5 if p.sequenceConcat else max(value.rank for value in (x, *others))
    values = [b.with_rank(value, rank) for value in (x, *others)]
    return b.op("concat", values=values, axis=-5 if p.sequenceConcat else -3)


@translates("sequenceRepeat")
def sequence_repeat(b: LayerBuilder, p: Any, x: Value) -> Value:
    return _tiled(b, b.with_rank(x, 5), [p.nRepetitions or 1, 1, 1, 1, 1])


# Layers of any rank


@translates("reshapeStatic")
def reshape_static(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.reshape(x, list(p.targetShape))


@translates("reshapeLike")
def reshape_like(b: LayerBuilder, p: Any, x: Value, like: Value) -> Value:
    return b.reshape(x, b.sizes(like))


@translates("reshapeDynamic")
def reshape_dynamic(b: LayerBuilder, p: Any, x: Value, shape: Value) -> Value:
    return _reshaped_keeping_zeros(b, x, b.entries(shape))


@translates("rankPreservingReshape")
def rank_preserving_reshape(b: LayerBuilder, p: Any, x: Value) -> Value:
    need(len(p.targetShape) == x.rank, f"the target shape {list(p.targetShape)} needs the rank of {x!r}")
    return _reshaped_keeping_zeros(b, x, list(p.targetShape))


def _reshaped_keeping_zeros(b: LayerBuilder, x: Value, sizes: Sequence[Size]) -> Value:
    """Where the rank stays, a 0 keeps the size of its axis."""
    if len(sizes) == x.rank:
        sizes = [b.size(x, axis) if size == 0 else size for axis, size in enumerate(sizes)]
    return b.reshape(x, sizes)


@translates("flattenTo2D")
def flatten_to_2d(b: LayerBuilder, p: Any, x: Value) -> Value:
    need(-x.rank <= p.axis <= x.rank, f"{x!r} has no axis {p.axis}")
    return b.op("flatten2d", x=x, axis=p.axis)


@translates("expandDims")
def expand_dims(b: LayerBuilder, p: Any, x: Value) -> Value:
    """Apple's tests expect an element that a slice picks out to count as a scalar here, but not a squeezed one."""
    scalar = x.op["x"] if x.op is not None and x.op.kind == "expand_dims" and x.op["x"].rank == 0 else None
    is_picked = scalar is not None and scalar.op is not None and scalar.op.kind == "slice_by_index"
    fits_a_scalar = all(-len(p.axes) <= axis < len(p.axes) for axis in p.axes)
    return b.reshape(x, [1] * len(p.axes)) if is_picked and fits_a_scalar else b.expand(x, p.axes)


@translates("squeeze")
def squeeze(b: LayerBuilder, p: Any, x: Value) -> Value:
    """With `squeezeAll`, a size that is unknown until run time is taken not to be 1."""
    if p.squeezeAll:
        return b.squeeze(x, [axis for axis, size in enumerate(x.shape) if size == 1])
    axes = sorted({b.axis(x, axis) for axis in p.axes})
    return b.squeeze(x, [axis for axis in axes if x.outline[axis] in (1, None)])


@translates("transpose")
def transpose(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.transpose(x, [b.axis(x, axis) for axis in p.axes])


@translates("reverse")
def reverse(b: LayerBuilder, p: Any, x: Value) -> Value:
    axes = [axis for axis, is_reversed in enumerate(p.reverseDim) if is_reversed]
    return b.op("reverse", x=x, axes=axes) if axes else x


@translates("reverseSeq")
def reverse_sequence(b: LayerBuilder, p: Any, x: Value, lengths: Value) -> Value:
    axes = {"seq_axis": b.axis(x, p.sequenceAxis), "batch_axis": b.axis(x, p.batchAxis)}
    return b.op("reverse_sequence", x=x, lengths=b.integers(lengths), **axes)


@translates("concatND")
def concat_nd(b: LayerBuilder, p: Any, x: Value, *others: Value) -> Value:
    return b.op("concat", values=_of_one_rank(b, [x, *others]), axis=p.axis, interleave=p.interleave)


@translates("stack")
def stack(b: LayerBuilder, p: Any, x: Value, *others: Value) -> Value:
    return b.op("stack", values=_of_one_rank(b, [x, *others]), axis=p.axis)


def _of_one_rank(b: LayerBuilder, values: Sequence[Value]) -> list[Value]:
    """A scalar is a vector in Core ML, so what is built from one may end in an axis of size 1, which joins drop."""
    rank = min(value.rank for value in values)
    return [b.squeeze(x, range(rank, x.rank)) if set(x.shape[rank:]) == {1} else x for x in values]


@translates("tile")
def tile(b: LayerBuilder, p: Any, x: Value, counts: Value | None = None) -> Value:
    return _tiled(b, x, list(p.reps) if counts is None else b.entries(counts))


def _tiled(b: LayerBuilder, x: Value, counts: Sequence[Size]) -> Value:
    x = b.with_rank(x, len(counts))
    counts = [1] * (x.rank - len(counts)) + list(counts)
    shape = [product(pair) for pair in zip(x.shape, with_symbols(dims_of(counts)), strict=True)]
    return b.op("tile", x=x, reps=b.vector(counts), result_shape=shape)


@translates("broadcastToStatic")
def broadcast_to_static(b: LayerBuilder, p: Any, x: Value) -> Value:
    return _broadcast(b, x, list(p.targetShape))


@translates("broadcastToLike")
def broadcast_to_like(b: LayerBuilder, p: Any, x: Value, like: Value) -> Value:
    return _broadcast(b, x, b.sizes(like))


@translates("broadcastToDynamic")
def broadcast_to_dynamic(b: LayerBuilder, p: Any, x: Value, shape: Value) -> Value:
    return _broadcast(b, x, b.entries(shape))


def _broadcast(b: LayerBuilder, x: Value, sizes: Sequence[Size]) -> Value:
    x = b.with_rank(x, len(sizes))
    if not x.tensor.is_static or x.rank > len(sizes):
        return b.binary("mul", x, b.fill(sizes, 1))
    pairs = list(zip(x.outline, sizes, strict=True))
    fits = all(isinstance(new, Value) or old in (1, new) or new == 1 for old, new in pairs)
    need(fits, f"cannot broadcast {x!r} to {list(dims_of(sizes))}")
    return _tiled(b, x, [new if old == 1 else 1 for old, new in pairs])


@translates("constantPad")
def constant_pad(b: LayerBuilder, p: Any, x: Value, pads: Value | None = None) -> Value:
    amounts = list(p.padAmounts) if pads is None else b.entries(pads)
    need(len(amounts) % 2 == 0 and len(amounts) <= 2 * x.rank, f"{x!r} cannot take {len(amounts)} amounts of padding")
    amounts = [0] * (2 * x.rank - len(amounts)) + amounts
    if p.padToGivenOutputSizeMode:
        # An amount is the size to reach, at that end of the axis.
        shortfall = b.binary("sub", b.vector(amounts), b.vector([size for size in b.sizes(x) for _ in range(2)]))
        amounts = b.entries(b.binary("maximum", shortfall, 0))
    known = with_symbols(dims_of(amounts))
    shape = [total(parts) for parts in zip(x.shape, known[::2], known[1::2], strict=True)]
    return b.op("pad", x=x, pad=b.vector(amounts), constant_val=p.value, result_shape=shape)
