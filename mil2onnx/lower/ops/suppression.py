"""The tensor family's non-maximum suppression."""

from ...mil.ir import Op
from ...mil.types import IOS17
from ..graph import Graph, Tensor
from ..registry import lowers
from .sizes import arange, sizes_of, vector
from .tensor import ranked
from .views import filled, padded, swapped, unsqueezed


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
    # The reshape changes nothing, but OpenVINO must see that a box has four numbers.
    selected = g.NonMaxSuppression(g.Reshape(_rows(g, boxes, order), [0, 0, 4]), entered, *limits, center_point_box=1)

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
