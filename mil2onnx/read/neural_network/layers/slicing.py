"""Layers that take parts of a tensor."""

from collections.abc import Sequence
from typing import Any

from ....errors import UnsupportedError
from ....mil.ir import Value
from ..builder import LayerBuilder, Size, dims_of
from ..problems import chosen, need
from ..registry import translates

Column = Sequence[Size]  # an entry for each axis


@translates("split")
def split(b: LayerBuilder, p: Any, x: Value) -> list[Value]:
    return b.results("split", x=x, num_splits=b.output_count, axis=-3)


@translates("splitND")
def split_nd(b: LayerBuilder, p: Any, x: Value) -> list[Value]:
    """Where equal parts do not fit, the first ones are one longer."""
    sizes, length = list(p.splitSizes), x.outline[b.axis(x, p.axis)]
    need(b.output_count, "the split has no outputs")
    if not sizes and length is not None:
        share, longer_parts = divmod(length, b.output_count)
        sizes = [share + 1] * longer_parts + [share] * (b.output_count - longer_parts)
    if sizes:
        return b.results("split", x=x, split_sizes=sizes, axis=p.axis)
    length_now = b.size(x, p.axis)
    parts, start = [], b.vector([0])
    for index in range(b.output_count):
        count = b.binary("floor_div", b.binary("add", length_now, b.output_count - 1 - index), b.output_count)
        parts.append(b.take(x, p.axis, start, count))
        start = b.binary("add", start, count)
    return parts


@translates("slidingWindows")
def sliding_windows(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op("sliding_windows", x=x, axis=p.axis, size=p.windowSize, stride=p.step)


@translates("sliceBySize")
def slice_by_size(b: LayerBuilder, p: Any, x: Value, begin: Value) -> Value:
    return b.take(x, p.axis, b.single(begin), p.size)


@translates("slice")
def slice_one_axis(b: LayerBuilder, p: Any, x: Value) -> Value:
    sliced_axis = b.axis(x, chosen(p.axis, [-3, -2, -1], "axis"))
    is_whole = [axis != sliced_axis for axis in range(x.rank)]
    strides = [1 if whole else p.stride for whole in is_whole]
    return _sliced(b, x, [p.startIndex] * x.rank, [p.endIndex] * x.rank, strides, is_whole, is_whole, [])


@translates("sliceStatic")
def slice_static(b: LayerBuilder, p: Any, x: Value) -> Value:
    return _sliced(b, x, p.beginIds, p.endIds, p.strides, p.beginMasks, p.endMasks, p.squeezeMasks)


@translates("sliceDynamic")
def slice_dynamic(b: LayerBuilder, p: Any, x: Value, begin: Value, *others: Value) -> Value:
    """Each further input replaces a parameter."""
    columns = [p.endIds, p.strides, p.beginMasks, p.endMasks, p.squeezeMasks]
    need(len(others) <= len(columns), f"a slice cannot take {len(others) + 2} inputs")
    columns[: len(others)] = map(b.entries, others)
    return _sliced(b, x, b.entries(begin), *columns)


def _sliced(
    b: LayerBuilder,
    x: Value,
    begin: Column,
    end: Column,
    strides: Column,
    from_first: Column,
    to_last: Column,
    squeezed: Column,
) -> Value:
    squeezed = squeezed or [False] * x.rank
    columns = (begin, end, strides, from_first, to_last, squeezed)
    need(all(len(column) >= x.rank for column in columns), f"the slice needs bounds, strides and masks for {x!r}")
    begin, end, strides, from_first, to_last, squeezed = (list(column[: x.rank]) for column in columns)
    if None in dims_of(squeezed):
        problem = "the axes that this slice squeezes are unknown until run time, and so is the rank of its result"
        raise UnsupportedError(problem, hint="export the network again with constant squeeze masks")
    if None in dims_of([*strides, *from_first, *to_last]):
        for axis in reversed(range(x.rank)):
            bounds = (begin[axis], end[axis], strides[axis], from_first[axis], to_last[axis])
            start, stop, step = _range(b, b.size(x, axis), *bounds)
            positions = start if squeezed[axis] else b.op("range_1d", start=start, end=stop, step=step)
            x = b.op("gather", x=x, indices=positions, axis=axis)
        return x
    for axis, stride in enumerate(dims_of(strides)):
        # A squeezed axis gives the first element of its slice, where MIL gives the first of the axis.
        if squeezed[axis] and from_first[axis] and (stride or 0) < 0:
            begin[axis], from_first[axis] = -1, False
    shape = [
        _length(*cut)
        for *cut, is_squeezed in zip(x.outline, begin, end, strides, from_first, to_last, squeezed, strict=True)
        if not is_squeezed
    ]
    return b.op(
        "slice_by_index",
        x=x,
        begin=b.vector(begin),
        end=b.vector(end),
        stride=strides,
        begin_mask=[bool(mask) for mask in from_first],
        end_mask=[bool(mask) for mask in to_last],
        squeeze_mask=[bool(mask) for mask in squeezed],
        result_shape=shape,
    )


def _length(size: int | None, begin: Size, end: Size, stride: int, from_first: bool, to_last: bool) -> int | None:
    """MIL's own rule knows no size once any one bound is computed."""
    start, stop = None if from_first else begin, None if to_last else end
    if size is None or not stride or isinstance(start, Value) or isinstance(stop, Value):
        return None
    return len(range(size)[start:stop:stride])


def _range(b: LayerBuilder, *numbers: Size) -> tuple[Value, Value, Value]:
    """Python's `slice(begin, end, stride).indices(size)`, for a stride or masks that are computed."""
    size, begin, end, stride, from_first, to_last = (b.vector([number]) for number in numbers)

    def either(condition: Value, if_true: Value | int, if_false: Value | int) -> Value:
        return b.op("select", cond=condition, a=if_true, b=if_false)

    is_forward = b.binary("greater", stride, 0)
    lowest = either(is_forward, 0, -1)
    highest = b.binary("add", size, lowest)

    def bound(index: Value, mask: Value, masked: Value) -> Value:
        from_front = either(b.binary("less", index, 0), b.binary("add", index, size), index)
        within = b.binary("minimum", b.binary("maximum", from_front, lowest), highest)
        return b.squeeze(either(b.binary("not_equal", mask, 0), masked, within), [0])

    start = bound(begin, from_first, either(is_forward, lowest, highest))
    stop = bound(end, to_last, either(is_forward, highest, lowest))
    return start, stop, b.squeeze(stride, [0])
