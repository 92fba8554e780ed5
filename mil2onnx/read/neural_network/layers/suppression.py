"""Non-maximum suppression, as a layer. It gives the boxes that survive, their scores, their indices and their count."""

from typing import Any

from ....errors import UnsupportedError
from ....mil import limits
from ....mil.ir import Value
from ..builder import LayerBuilder, Size
from ..problems import need
from ..registry import translates

_LARGEST_UNROLLED_BATCH = 64


@translates("NonMaximumSuppression")
def suppression(
    b: LayerBuilder,
    p: Any,
    boxes: Value,
    scores: Value,
    iou_threshold: Value | None = None,
    score_threshold: Value | None = None,
    max_boxes: Value | None = None,
) -> list[Value]:
    are_tables = boxes.rank == scores.rank == 3 and boxes.outline[2] in (4, None) and 0 not in scores.outline
    need(are_tables, f"suppression needs B x N x 4 boxes and B x N x C scores, not {boxes!r} and {scores!r}")
    overlap = b.reshape(iou_threshold or b.const(p.iouThreshold), [1])
    least_score = b.reshape(score_threshold or b.const(p.scoreThreshold), [1])
    count = p.maxBoxes if max_boxes is None else b.single(max_boxes)
    need(isinstance(count, Value) or 0 < count <= limits.MAX_SETTING_ELEMENTS, f"suppression cannot give {count} boxes")
    known_overlap, known_score = b.known.fully(overlap), b.known.fully(least_score)
    if known_overlap is None or known_score is None or isinstance(count, Value):
        return _with_computed_limits(b, boxes, scores, overlap, least_score, count, p.perClassSuppression)
    return b.results(
        "non_maximum_suppression",
        boxes=boxes,
        scores=scores,
        iou_threshold=known_overlap,
        score_threshold=known_score,
        max_boxes=count,
        per_class_suppression=p.perClassSuppression,
    )


def _with_computed_limits(
    b: LayerBuilder, boxes: Value, scores: Value, overlap: Value, least_score: Value, count: Size, per_class: bool
) -> list[Value]:
    """MIL's op takes its limits as constants. The op of the pipeline stage does not, but takes one picture."""
    batch = boxes.outline[0] or scores.outline[0]
    if batch is None or batch > _LARGEST_UNROLLED_BATCH:
        problem = f"suppression with computed limits needs a fixed batch of at most {_LARGEST_UNROLLED_BATCH}"
        raise UnsupportedError(problem, hint="export the network again with constant thresholds")
    rows = []
    for picture in range(batch):
        tables = [b.op("gather", x=table, indices=picture) for table in (boxes, scores)]
        survivors = _survivors(b, tables[0], tables[1], overlap, least_score, per_class)
        padded = b.op("concat", values=[survivors, b.cast(b.fill([count], -1), "int32")], axis=0)
        rows.append(b.take(padded, 0, 0, count))
    indices = b.op("stack", values=rows, axis=0)
    is_box = b.binary("greater_equal", indices, 0)
    results = []
    for table in (boxes, scores):
        picked = b.op("gather", x=table, indices=b.binary("maximum", indices, 0), axis=1, batch_dims=1)
        results.append(b.op("select", cond=b.expand(is_box, [2]), a=picked, b=0.0))
    return [*results, indices, b.op("reduce_sum", x=b.cast(is_box, "int32"), axes=[1])]


def _survivors(
    b: LayerBuilder, boxes: Value, scores: Value, overlap: Value, least_score: Value, per_class: bool
) -> Value:
    """Their indices, best first. A box is entered with its rank from the bottom as its score, which identifies it."""
    best, order = b.results("topk", x=b.op("reduce_max", x=scores, axes=[1]), k=-1, axis=0)
    total = b.reshape(b.vector([b.size(best, 0)]), [])
    places = b.op("range_1d", start=0, end=total, step=1, result_shape=best.shape)
    # The best box survives even below the threshold.
    passes = b.binary("logical_or", b.binary("greater_equal", best, least_score), b.binary("equal", places, 0))
    ranks = b.op("select", cond=passes, a=b.cast(b.binary("sub", total, places), "fp32"), b=0.0)
    confidence = b.expand(ranks, [1])
    if per_class:
        labels = b.op("gather", x=b.op("reduce_argmax", x=scores, axis=1), indices=order)
        classes = b.integers(b.reshape(b.vector([b.size(scores, 1)]), []))
        is_label = b.op("one_hot", indices=labels, one_hot_vector_size=classes, on_value=1.0, off_value=0.0)
        confidence = b.binary("mul", confidence, is_label)
    kept, _ = b.results(
        "suppress_detections",
        confidence=confidence,
        coordinates=b.op("gather", x=boxes, indices=order),
        iou_threshold=overlap,
        confidence_threshold=0.5,
        per_class=per_class,
        min_boxes=0,
    )
    kept_ranks = b.cast(b.op("reduce_max", x=kept, axes=[1]), "int32")
    return b.op("gather", x=order, indices=b.binary("sub", total, kept_ranks))
