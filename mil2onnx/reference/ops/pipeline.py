"""The stages that follow an ML Program: a classifier's label, and a detector's non-maximum suppression."""

import numpy as np

from ...errors import RunError
from ...mil.types import Array
from ..registry import evaluates

_BOXES_AT_A_TIME = 128


@evaluates("classify")
def classify(probabilities: Array, classes: tuple[str | int, ...]) -> list[Array]:
    if probabilities.size % len(classes):
        raise RunError(f"has {probabilities.size:,} probabilities for {len(classes):,} labels")
    return [np.array(classes)[probabilities.reshape(-1, len(classes)).argmax(axis=1)], probabilities]


@evaluates("suppress_detections")
def suppress_detections(
    confidence: Array,
    coordinates: Array,
    iou_threshold: Array,
    confidence_threshold: Array,
    per_class: bool,
    min_boxes: int,
    max_boxes: int | None,
) -> list[Array]:
    confidence, boxes = confidence.reshape(-1, confidence.shape[-1]), coordinates.reshape(-1, 4)
    best, label = confidence.max(1), confidence.argmax(1)
    order = np.argsort(-best, kind="stable")
    order = order[best[order] >= confidence_threshold.item()]
    labels = label if per_class else np.zeros_like(label)
    kept = order[_survivors(boxes[order], labels[order], np.clip(iou_threshold.item(), 0, 1), max_boxes)]
    return [np.pad(table[kept], [(0, max(min_boxes - len(kept), 0)), (0, 0)]) for table in (confidence, boxes)]


def _survivors(boxes: Array, labels: Array, most_overlap: float, max_boxes: int | None) -> Array:
    """The places of the boxes that overlap no earlier survivor of their label by more than `most_overlap`."""
    low, high = (boxes[:, :2] - boxes[:, 2:] / 2).T, (boxes[:, :2] + boxes[:, 2:] / 2).T
    area = (high - low).prod(0)  # from the same rounded corners as an overlap, which then cannot exceed it

    def clashes(ones: Array, others: Array) -> tuple[Array, Array]:
        """The pairs that overlap too much, in the order of `ones`."""
        touch = (high[0, ones, None] > low[0, others]) & (low[0, ones, None] < high[0, others])
        touch &= (high[1, ones, None] > low[1, others]) & (low[1, ones, None] < high[1, others])
        rows, columns = np.divmod(np.flatnonzero(touch), max(len(others), 1))
        one, other = ones[rows], others[columns]
        sides = np.minimum(high[:, one], high[:, other]) - np.maximum(low[:, one], low[:, other])
        shared = np.maximum(sides, 0).prod(0)
        is_clash = (shared / (area[one] + area[other] - shared) > most_overlap) & (labels[one] == labels[other])
        return one[is_clash], other[is_clash]

    survives = np.ones(len(boxes), bool)
    for start in range(0, len(boxes), _BOXES_AT_A_TIME):
        earlier = np.flatnonzero(survives[:start])
        if max_boxes is not None and len(earlier) >= max_boxes:
            break
        group = np.arange(start, min(start + _BOXES_AT_A_TIME, len(boxes)))
        survives[clashes(group, earlier)[0]] = False
        group = group[survives[group]]
        for one, other in zip(*(places.tolist() for places in clashes(group, group)), strict=True):
            if one < other and survives[one]:
                survives[other] = False
    return np.flatnonzero(survives)[:max_boxes]
