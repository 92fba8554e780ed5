"""The stages that follow an ML Program: a classifier's label, and a detector's non-maximum suppression."""

from ...mil.ir import Op
from ..graph import Graph, Tensor
from ..helpers.sizes import Unknown, arange, larger, size_of, vector
from ..helpers.views import padded
from ..registry import lowers
from .tensor import ranked


@lowers("classify")
def classify(g: Graph, op: Op, probabilities: Tensor, classes: tuple[str | int, ...]) -> list[Tensor]:
    table = probabilities
    if op["probabilities"].shape[1:] != (len(classes),):
        table = g.Reshape(probabilities, [op.output.shape[0] or -1, len(classes)])
    likeliest = g.ArgMax(table if table.dtype == "fp64" else g.cast(table, "fp32"), axis=1, keepdims=0)
    return [g.Gather(g.const(classes, op.output.dtype), likeliest), probabilities]


@lowers("suppress_detections")
def suppress_detections(
    g: Graph,
    confidence: Tensor,
    coordinates: Tensor,
    iou_threshold: Tensor,
    confidence_threshold: Tensor,
    per_class: bool,
    min_boxes: int,
    max_boxes: int | None,
) -> list[Tensor]:
    classes = size_of(g, confidence, -1)
    tables = [g.Reshape(confidence, vector(g, [-1, classes])), g.Reshape(coordinates, [-1, 4])]
    best = g.ReduceMax(tables[0], [1], keepdims=0)
    count = Unknown(g, g.Shape(best))
    best, order = ranked(g, best, count, 0)

    # ONNX's op is given each box's place in that order as its score, which settles ties, and 0 to leave it out.
    priority = g.cast(g.Sub(count.tensor, arange(g, count)), "fp32")
    zero = g.like(priority, 0)
    entered = g.Where(g.GreaterOrEqual(best, g.Reshape(confidence_threshold, [1])), priority, zero)
    if per_class:
        labels = g.Gather(g.ArgMax(tables[0], axis=1, keepdims=0), order)
        entered = g.Where(g.Equal(labels, g.Unsqueeze(arange(g, classes), [1])), entered, zero)
    overlap = g.Clip(g.Reshape(iou_threshold, [1]), zero, g.like(zero, 1))
    boxes, scores = g.Unsqueeze(g.Gather(tables[1], order), [0]), g.Unsqueeze(entered, [0] if per_class else [0, 1])
    selected = g.NonMaxSuppression(boxes, scores, count.tensor, overlap, g.like(zero, [0.5]), center_point_box=1)

    places = g.Gather(selected, 2, axis=1)
    if per_class:  # they come class by class; one more place keeps TopK from an empty tensor, which it may refuse
        places = g.Concat(places, count.tensor, axis=0)
        places = g.Slice(ranked(g, places, Unknown(g, g.Shape(places)), 0, ascending=True)[0], [0], [-1])
    if max_boxes is not None:
        places = g.Slice(places, [0], [max_boxes])
    rows = g.Gather(order, places)
    missing = larger(min_boxes - Unknown(g, g.Shape(rows)), 0) if min_boxes else 0
    return [padded(g, g.Gather(table, rows).shaped((None, None)), [0, 0], [missing, 0]) for table in tables]
