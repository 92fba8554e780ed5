"""Ops that make, order or search tensors."""

from typing import Any

from ...mil.ir import Op
from ...mil.types import IOS17, is_float
from .. import workarounds
from ..graph import Graph, Tensor, carrier
from ..helpers.sizes import Size, Unknown, all_static, arange, entries, shape_of, size_of, sizes_of, vector
from ..helpers.views import along, as_scalar, filled, padded, swapped, unsqueezed
from ..registry import lowers
from .elementwise import select


def requested_shape(g: Graph, op: Op, shape: Tensor) -> Tensor:
    """A `shape` operand, as a constant if the declared result settles it."""
    known = all_static(op.output.outline)
    return g.cast(shape, "int64") if known is None else vector(g, known)


def ranked(g: Graph, x: Tensor, count: Size, axis: int, ascending: bool = False) -> list[Tensor]:
    """The first values in order, and their indices. Equal values keep their order."""
    return g.node("TopK", [x, vector(g, [count])], [x.dtype, "int64"], axis=axis, largest=int(not ascending))


@lowers("argsort")
def argsort(g: Graph, x: Tensor, axis: int, ascending: bool) -> Tensor:
    return ranked(g, x, size_of(g, x, axis), axis % x.rank, ascending)[1]


@lowers("topk")
def topk(g: Graph, op: Op, x: Tensor, k: int, axis: int, ascending: bool, **_: Any) -> list[Tensor]:
    return ranked(g, x, size_of(g, x, axis) if k == -1 else k, axis % x.rank, ascending)[: len(op.outputs)]


@lowers("band_part")
def band_part(g: Graph, x: Tensor, lower: int, upper: int) -> Tensor:
    if max(lower, upper) >= 0:
        x = workarounds.for_trilu(g, x)
    if lower >= 0:
        x = g.Trilu(x, -lower, upper=1)
    return g.Trilu(x, upper, upper=0) if upper >= 0 else x


@lowers("cumsum")
def cumsum(g: Graph, x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    return g.CumSum(x, axis % x.rank, exclusive=int(exclusive), reverse=int(reverse))


@lowers("fill")
def fill(g: Graph, op: Op, shape: Tensor, value: float) -> Tensor:
    return g.Expand(g.const(value, carrier(op.output.dtype)), requested_shape(g, op, shape))


@lowers("fill_like")
def fill_like(g: Graph, op: Op, ref_tensor: Tensor, value: float) -> Tensor:
    return g.Expand(g.const(value, carrier(op.output.dtype)), shape_of(g, ref_tensor))


@lowers("non_zero")
def non_zero(g: Graph, x: Tensor) -> Tensor:
    return g.Transpose(g.NonZero(x), perm=[1, 0])


@lowers("one_hot")
def one_hot(
    g: Graph, op: Op, indices: Tensor, one_hot_vector_size: Tensor, axis: int, on_value: float, off_value: float
) -> Tensor:
    # ONNX's OneHot has kernels for few types, and counts a negative index from the end.
    rank, dtype = indices.rank + 1, carrier(op.output.dtype)
    positions = along(g, arange(g, entries(g, op["one_hot_vector_size"], 1)[0], indices.dtype), axis, rank)
    is_on = g.Equal(unsqueezed(g, indices, [axis % rank]), positions)
    if (on_value, off_value) == (1, 0):
        return is_on
    return select(g, is_on, g.const(on_value, dtype), g.const(off_value, dtype))


@lowers("range_1d")
def range_1d(g: Graph, op: Op, end: Tensor, start: Tensor, step: Tensor) -> Tensor:
    start, end, step = (as_scalar(g, bound) for bound in (start, end, step))
    if not is_float(start.dtype):
        return g.Range(start, end, step)
    # ONNX Runtime's Range adds the step again and again, and so gathers rounding error.
    count: Size | None = op.output.outline[0]
    if count is None:
        steps = workarounds.range_length(g, g.Ceil(g.Div(g.Sub(end, start), step)))
        count = Unknown(g, g.Unsqueeze(g.cast(steps, "int64"), [0]))
    return g.Add(g.Mul(g.cast(arange(g, count), start.dtype), step), start)


@lowers("non_maximum_suppression")
def non_maximum_suppression(
    g: Graph,
    op: Op,
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    score_threshold: float | None,
    max_boxes: int,
    per_class_suppression: bool,
) -> list[Tensor]:
    if op.opset >= IOS17:
        boxes, scores = swapped(g, boxes), swapped(g, scores)
    batch, count, classes = sizes_of(g, scores)
    best, order = ranked(g, g.ReduceMax(scores, [2], keepdims=0), count, 1)

    # ONNX's op is given each box's place in that order as its score, which settles ties, and 0 to leave it out.
    places = arange(g, count)
    priority = g.Expand(g.cast(g.Sub(vector(g, [count]), places), "fp32"), vector(g, [batch, count]))
    zero = g.like(priority, 0)
    entered = priority
    if score_threshold is not None:
        # Apple's tests keep the best box even when it is below the threshold.
        passes = g.Or(g.GreaterOrEqual(best, g.like(best, score_threshold)), g.Equal(places, 0))
        entered = g.Where(passes, priority, zero)
    entered = g.Unsqueeze(entered, [1])
    if per_class_suppression:
        labels = g.Unsqueeze(g.GatherElements(g.ArgMax(scores, axis=2, keepdims=0), order, axis=1), [1])
        entered = g.Where(g.Equal(labels, unsqueezed(g, arange(g, classes), [1])), entered, zero)
    limits = [max_boxes], g.const([min(max(iou_threshold, 0), 1)], "fp32"), g.const([0.5], "fp32")
    sorted_boxes = workarounds.with_four_coordinates(g, _rows(g, boxes, order))
    selected = g.NonMaxSuppression(sorted_boxes, entered, *limits, center_point_box=1)

    survivors = g.Gather(selected, [0, 2], axis=1)
    kept = g.ScatterND(filled(g, [batch, count], 0), survivors, g.GatherND(priority, survivors))
    first, positions = ranked(g, padded(g, kept.shaped((None, None)), [0], [max_boxes]), max_boxes, 1)
    is_box = g.Greater(first, zero)
    indices = g.GatherElements(order, g.Where(is_box, positions, 0), axis=1)
    results = [
        g.Where(g.Unsqueeze(is_box, [2]), _rows(g, table, indices), zero).shaped((None,) * 3)
        for table in (boxes, scores)
    ]
    indices = g.Where(is_box, indices, -1)
    if op.opset >= IOS17:
        return [*(swapped(g, result) for result in results), indices]
    return [*results, indices, g.ReduceSum(g.cast(is_box, "int32"), [1], keepdims=0)]


def _rows(g: Graph, table: Tensor, indices: Tensor) -> Tensor:
    return g.GatherND(table, g.Unsqueeze(indices, [2]), batch_dims=1)
