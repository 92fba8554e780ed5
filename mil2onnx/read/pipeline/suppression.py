"""The non-maximum suppression stage that ends a detector."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...mil import limits
from ...mil.constants import Immediate
from ...mil.description import Detector, Feature
from ...mil.ir import Value
from ...mil.types import TensorType, is_float
from ..context import Context
from ..metadata.description import FunctionDescription, ModelDescription, SizeRange
from .joiner import Joiner


@dataclass(frozen=True)
class Suppression:
    """Unlike other stages it is not a program of its own, as its types come from the stages before it."""

    message: Any
    description: FunctionDescription

    @property
    def detector(self) -> Detector:
        labels = tuple(self.message.stringLabels.values or self.message.int64Labels.values)
        return Detector(labels, self.message.confidenceOutput, self.message.coordinatesOutput)

    def add_to(self, joiner: Joiner) -> None:
        message = self.message
        confidence = joiner.consume(message.confidenceInput)
        coordinates = joiner.consume(message.coordinatesInput)
        if coordinates.rank == confidence.rank == 5 and coordinates.shape[-2:] == (4, 1):
            # A NeuralNetwork that declares no shapes, with its boxes along the channels.
            confidence, coordinates = (joiner.without_last_axis(table) for table in (confidence, coordinates))
        if not _are_detections(confidence, coordinates):
            raise joiner.refusal(
                f"suppression needs N x C confidences and N x 4 boxes, not {confidence!r} and {coordinates!r}"
            )
        min_boxes, max_boxes = self._box_count_range()
        if not 0 <= min_boxes <= limits.MAX_SETTING_ELEMENTS or (max_boxes is not None and max_boxes < min_boxes):
            raise joiner.refusal(f"suppression cannot give {min_boxes} to {max_boxes} boxes")
        boxes = min_boxes if min_boxes == max_boxes else None
        outputs = [
            Value(message.confidenceOutput, TensorType.of(confidence.dtype, (boxes, confidence.shape[-1]))),
            Value(message.coordinatesOutput, TensorType.of(coordinates.dtype, (boxes, 4))),
        ]
        joiner.add_op(
            "suppress_detections",
            outputs,
            confidence=confidence,
            coordinates=coordinates,
            iou_threshold=self._threshold(joiner, message.iouInput, message.iouThreshold),
            confidence_threshold=self._threshold(joiner, message.thresholdInput, message.confidenceThreshold),
            per_class=message.pickTop.perClass,
            min_boxes=min_boxes,
            max_boxes=max_boxes,
        )
        joiner.provide({value.name: value for value in outputs})

    def _box_count_range(self) -> SizeRange:
        """Either output's declared shape bounds the number of boxes of both."""
        names = (self.message.confidenceOutput, self.message.coordinatesOutput)
        features = [self.description.outputs.get(name, Feature()) for name in names]
        for feature in features:
            if feature.ranges:
                return feature.ranges[0]
        for feature in features:
            if feature.default_shape:
                boxes = feature.default_shape[0]
                return boxes, boxes
        return 0, None

    def _threshold(self, joiner: Joiner, name: str, default: float) -> Value:
        """An earlier value of that name, or else an optional input, or else the default as a constant."""
        if joiner.has(name):
            value = joiner.consume(name)
            if not (_is_float_tensor(value) and set(value.shape) <= {1}):
                raise joiner.refusal(f"the threshold {value!r} is not one number")
            return value
        feature = joiner.description.inputs.get(name)
        if name and not joiner.description.inputs:  # the pipeline's own description is lost
            feature = self.description.inputs.get(name, Feature())
        if feature is None:  # stages often name a threshold input that the pipeline does not offer
            with np.errstate(over="ignore"):
                constant = Immediate(np.array(default), "fp32")
            return Value(name or "threshold", constant.type, constant)
        rank = min(len(feature.default_shape or ()), limits.MAX_RANK)
        value = Value(name, TensorType("fp32", (1,) * rank))
        joiner.add_input(value, Feature(feature.description, default_value=default))
        return value


def read_suppression(message: Any, description: ModelDescription, context: Context) -> Suppression:
    return Suppression(message, description.main)


def _is_float_tensor(value: Value) -> bool:
    return isinstance(value.type, TensorType) and is_float(value.dtype)


def _are_detections(confidence: Value, coordinates: Value) -> bool:
    tables = (confidence, coordinates)
    if not all(_is_float_tensor(table) and table.rank >= 2 for table in tables):
        return False
    if coordinates.outline[-1] not in (4, None) or confidence.shape[-1] == 0:
        return False
    box_counts = {table.tensor.size // table.tensor.dims[-1] for table in tables if table.tensor.is_static}
    return len(box_counts) <= 1
