"""The stages that follow an ML Program: a classifier's label, and a detector's non-maximum suppression."""

import numpy as np

from ...errors import RunError
from ...mil.types import Array
from ..registry import evaluates


@evaluates("classify")
def classify(probabilities: Array, classes: tuple[str | int, ...]) -> list[Array]:
    first = probabilities.ravel()[: len(classes)]  # one label, so of a batch the first row
    if first.size != len(classes):
        raise RunError(f"has {first.size:,} probabilities for {len(classes):,} labels")
    return [np.array([classes[int(first.argmax())]]), probabilities]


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
    low, high = boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2
    area = boxes[:, 2] * boxes[:, 3]
    waiting = np.argsort(-best, kind="stable")
    waiting = waiting[best[waiting] >= confidence_threshold.item()]
    kept: list[int] = []
    while waiting.size and len(kept) != max_boxes:
        one, waiting = waiting[0], waiting[1:]
        kept.append(one)
        sides = np.minimum(high[one], high[waiting]) - np.maximum(low[one], low[waiting])
        shared = np.maximum(sides, 0).prod(1)
        suppressed = shared / (area[one] + area[waiting] - shared) > np.clip(iou_threshold.item(), 0, 1)
        waiting = waiting[~(suppressed & (label[waiting] == label[one]) if per_class else suppressed)]
    return [np.pad(table[kept], [(0, max(min_boxes - len(kept), 0)), (0, 0)]) for table in (confidence, boxes)]
