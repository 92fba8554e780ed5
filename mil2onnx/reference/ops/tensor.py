"""Ops that make, sort and pick from tensors."""

import math

import numpy as np

from ...errors import RunError
from ...mil.ir import Op
from ...mil.types import IOS17, Array
from ..registry import evaluates
from ..values import along, expect_shape, integers


@evaluates("fill")
def fill(shape: Array, value: float) -> Array:
    return np.full(integers(shape), value)


@evaluates("fill_like")
def fill_like(ref_tensor: Array, value: float) -> Array:
    return np.full(ref_tensor.shape, value)


@evaluates("range_1d")
def range_1d(op: Op, start: Array, end: Array, step: Array) -> Array:
    first, stop, stride = start.item(), end.item(), step.item()
    if stride == 0:
        raise RunError("has a step of 0")
    count = max(math.ceil((stop - first) / stride), 0)
    declared = op.output.outline[0]
    if isinstance(stride, float) and declared is not None and abs(declared - count) == 1:
        count = declared  # counted before the three values were rounded to their stored type
    return np.asarray(first + np.arange(count) * stride)


@evaluates("one_hot")
def one_hot(indices: Array, one_hot_vector_size: Array, axis: int, on_value: float, off_value: float) -> Array:
    positions = along(np.arange(one_hot_vector_size.item()), axis, indices.ndim + 1)
    return np.where(np.expand_dims(indices, axis) == positions, on_value, off_value)


@evaluates("band_part")
def band_part(x: Array, lower: int, upper: int) -> Array:
    rows, columns = x.shape[-2:]
    below = np.arange(rows)[:, None] - np.arange(columns)
    inside = ((lower < 0) | (below <= lower)) & ((upper < 0) | (-below <= upper))
    return np.where(inside, x, np.zeros((), x.dtype))


@evaluates("cumsum")
def cumsum(x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    order = slice(None, None, -1 if reverse else 1)
    sums = np.cumsum(np.moveaxis(x, axis, 0)[order], 0, np.float64 if x.dtype.kind == "f" else np.int64)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[order], 0, axis)


@evaluates("non_zero")
def non_zero(x: Array) -> Array:
    return np.argwhere(x)


@evaluates("argsort")
def argsort(x: Array, axis: int, ascending: bool) -> Array:
    # Inverting the bits reverses the order of integers, and cannot overflow as negation can.
    if not ascending:
        x = -x if x.dtype.kind == "f" else ~x
    return np.argsort(x, axis, kind="stable")


@evaluates("topk")
def topk(x: Array, k: int, axis: int, ascending: bool, return_indices: bool) -> list[Array]:
    k = x.shape[axis] if k == -1 else k
    if not 0 <= k <= x.shape[axis]:
        raise RunError(f"cannot take {k} of {x.shape[axis]} elements")
    indices = argsort(x, axis, ascending).take(np.arange(k), axis)
    values = np.take_along_axis(x, indices, axis)
    return [values, indices] if return_indices else [values]


def _overlaps(boxes: Array, one: int, others: Array) -> Array:
    """Intersection over union, for boxes given as center and size."""
    low, high = boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2
    area = boxes[:, 2] * boxes[:, 3]
    shared = np.maximum(np.minimum(high[one], high[others]) - np.maximum(low[one], low[others]), 0).prod(1)
    return np.asarray(shared / (area[one] + area[others] - shared))


def _survivors(
    boxes: Array, scores: Array, iou_threshold: float, score_threshold: float | None, max_boxes: int, per_class: bool
) -> list[int]:
    best, label = scores.max(1), scores.argmax(1)
    ranked = argsort(best, 0, ascending=False)
    waiting = ranked if score_threshold is None else ranked[best[ranked] >= score_threshold]
    kept: list[int] = []
    while waiting.size and len(kept) < max_boxes:
        one, waiting = waiting[0], waiting[1:]
        kept.append(one)
        suppressed = _overlaps(boxes, one, waiting) > iou_threshold
        waiting = waiting[~(suppressed & (label[waiting] == label[one]) if per_class else suppressed)]
    # Apple's tests expect the best box when none passes the threshold.
    return kept or integers(ranked[: min(max_boxes, 1)])


@evaluates("non_maximum_suppression")
def non_maximum_suppression(
    op: Op,
    boxes: Array,
    scores: Array,
    iou_threshold: float,
    score_threshold: float | None,
    max_boxes: int,
    per_class_suppression: bool,
) -> list[Array]:
    boxes_last = op.opset >= IOS17
    if boxes_last:
        boxes, scores = boxes.swapaxes(1, 2), scores.swapaxes(1, 2)
    batch = len(expect_shape("boxes", boxes, *scores.shape[:2], 4))
    kept_boxes, kept_scores = np.zeros((batch, max_boxes, 4)), np.zeros((batch, max_boxes, scores.shape[2]))
    indices = np.full((batch, max_boxes), -1)
    for n in range(batch):
        kept = _survivors(boxes[n], scores[n], iou_threshold, score_threshold, max_boxes, per_class_suppression)
        rows = n, slice(len(kept))
        kept_boxes[rows], kept_scores[rows], indices[rows] = boxes[n, kept], scores[n, kept], kept
    if boxes_last:
        return [kept_boxes.swapaxes(1, 2), kept_scores.swapaxes(1, 2), indices]
    return [kept_boxes, kept_scores, indices, (indices >= 0).sum(1)]
