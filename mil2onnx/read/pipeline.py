"""Joins the stages of a pipeline, which meet by feature name, into one function."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..errors import InvalidModelError
from ..mil import limits
from ..mil.build import Builder
from ..mil.constants import Immediate
from ..mil.description import Feature, Metadata
from ..mil.ir import Block, Function, Program, Value
from ..mil.types import IOS15, TensorType, is_float
from . import description

_HINT = "the pipeline's stages do not fit together; build or export it again"


@dataclass
class Suppression:
    """A non-maximum suppression stage, as its whole Model protobuf."""

    model: Any


Stage = Program | Suppression


def join(stages: list[Stage], described: description.Description, where: str) -> tuple[Function, Metadata]:
    if not any(isinstance(stage, Program) for stage in stages):
        raise InvalidModelError("the pipeline has no ML Program among its stages", where=where, hint=_HINT)
    joiner = _Joiner(described.main)
    for index, stage in enumerate(stages):
        joiner.where = f"{where}: stage {index}"
        if isinstance(stage, Program):
            joiner.add_program(stage.functions[stage.default_function])
        else:
            joiner.add_suppression(stage.model)
    joiner.where = where
    # A pipeline often leaves authorship to its first stage.
    own, first = described.metadata, next(stage.metadata for stage in stages if isinstance(stage, Program))
    labels = {"classes": json.dumps(joiner.labels, ensure_ascii=False)} if joiner.labels else {}
    return joiner.finish(), Metadata(
        own.author or first.author,
        own.license or first.license,
        own.description or first.description,
        own.version or first.version,
        labels | first.user | own.user,
    )


class _Joiner:
    def __init__(self, signature: description.Signature) -> None:
        self.signature, self.where = signature, ""
        self.function = Function("main", IOS15, Block([], [], []), [])
        self.values: dict[str, Value] = {}
        self.unread: dict[str, None] = {}
        self.labels: list[Any] = []

    def add_program(self, stage: Function) -> None:
        self.function.opset = max(self.function.opset, stage.opset)
        copies = {}
        for wanted in stage.body.inputs:
            if wanted.name not in self.values:
                self._input(wanted, stage.input_features.get(wanted.name, Feature()))
            copies[wanted] = self._adapt(self._take(wanted.name), wanted)
        body = Block([], stage.body.ops, stage.body.outputs).copy(copies)
        self.function.body.ops += body.ops
        self.function.output_features |= stage.output_features
        self._give(dict(zip(stage.output_names, body.outputs, strict=True)))

    def add_suppression(self, model: Any) -> None:
        stage, signature = model.nonMaximumSuppression, description.from_proto(model.description).main
        confidence, coordinates = self._take(stage.confidenceInput), self._take(stage.coordinatesInput)
        rows = {value.tensor.size // (value.shape[-1] or 1) for value in (confidence, coordinates) if _is_table(value)}
        if not (
            all(isinstance(v.type, TensorType) and is_float(v.dtype) and v.rank >= 2 for v in (confidence, coordinates))
            and coordinates.shape[-1] in (4, None)
            and confidence.shape[-1] != 0
            and len(rows) <= 1
        ):
            problem = f"suppression needs N x C confidences and N x 4 boxes, not {confidence!r} and {coordinates!r}"
            raise InvalidModelError(problem, where=self.where, hint=_HINT)
        names = (stage.confidenceOutput, stage.coordinatesOutput)
        low, high = self._box_counts([signature.outputs.get(name, Feature()) for name in names])
        count = low if low == high else None
        outputs = [
            Value(names[0], TensorType(confidence.dtype, (count, confidence.shape[-1]))),
            Value(names[1], TensorType(coordinates.dtype, (count, 4))),
        ]
        op = Builder(self.function.opset, self.where).define(
            "suppress_detections",
            outputs,
            confidence=confidence,
            coordinates=coordinates,
            iou_threshold=self._threshold(stage.iouInput, stage.iouThreshold, signature),
            confidence_threshold=self._threshold(stage.thresholdInput, stage.confidenceThreshold, signature),
            per_class=stage.pickTop.perClass,
            min_boxes=low,
            max_boxes=high,
        )
        self.function.body.ops.append(op)
        self.labels = list(stage.stringLabels.values or stage.int64Labels.values)
        self._give(dict(zip(names, outputs, strict=True)))

    def finish(self) -> Function:
        self.function.output_names = list(self.signature.outputs or self.unread)
        self.function.body.outputs = [self._take(name) for name in self.function.output_names]
        return self.function

    def _input(self, value: Value, feature: Feature) -> None:
        if self.signature.inputs and value.name not in self.signature.inputs:
            problem = f"'{value.name}' is neither an input of the pipeline nor an output of an earlier stage"
            raise InvalidModelError(problem, where=self.where, hint=_HINT)
        self.values[value.name] = value
        self.function.body.inputs.append(value)
        self.function.input_features[value.name] = feature

    def _take(self, name: str) -> Value:
        if name not in self.values:
            raise InvalidModelError(f"no stage gives '{name}'", where=self.where, hint=_HINT)
        self.unread.pop(name, None)
        return self.values[name]

    def _give(self, outputs: dict[str, Value]) -> None:
        self.values |= outputs
        self.unread |= dict.fromkeys(outputs)

    def _adapt(self, given: Value, wanted: Value) -> Value:
        """What a stage receives: an earlier stage's output, rounded to its declared type, as this stage declares it."""
        have, want = given.type, wanted.type
        if have == want and (given.op is None or given.dtype != "fp16"):
            return given
        if not (isinstance(have, TensorType) and isinstance(want, TensorType) and _can_become(have, want)):
            problem = f"'{wanted.name}' is {have} where it is made, but {want} where it is used"
            raise InvalidModelError(problem, where=self.where, hint=_HINT)
        if have.dtype == "fp16" and given.op is not None:
            given = self._op("round_fp16", given, have)
        if have.dtype != want.dtype:
            given = self._op("cast", given, replace(have, dtype=want.dtype), dtype=want.dtype)
        if have.shape != want.shape and have.is_static and want.is_static:
            given = self._op("reshape", given, want, shape=np.array(want.dims, np.int32))
        elif have.shape != want.shape:
            given = self._op("identity", given, want)
        return given

    def _op(self, kind: str, x: Value, type: TensorType, **arguments: Any) -> Value:
        result = Value(f"{x.name}_{kind}", type)
        self.function.body.ops.append(Builder(self.function.opset, self.where).define(kind, [result], x=x, **arguments))
        return result

    def _threshold(self, name: str, default: float, stage: description.Signature) -> Value:
        if name in self.values:
            given = self._take(name)
            if not (isinstance(given.type, TensorType) and is_float(given.dtype) and set(given.shape) <= {1}):
                raise InvalidModelError(f"the threshold {given!r} is not one number", where=self.where, hint=_HINT)
            return given
        # Stages often name a threshold input that the pipeline does not offer.
        offered = self.signature.inputs.get(name)
        if name and not self.signature.inputs:  # the pipeline's own description is lost
            offered = stage.inputs.get(name, Feature())
        if offered is None:
            with np.errstate(over="ignore"):
                constant = Immediate(np.array(default), "fp32")
            return Value(name or "threshold", constant.type, constant)
        shape = (1,) * min(len(offered.default_shape or ()), limits.MAX_RANK)
        self._input(Value(name, TensorType("fp32", shape)), Feature(offered.description, default_value=default))
        return self.values[name]

    def _box_counts(self, outputs: list[Feature]) -> tuple[int, int | None]:
        """Either output's declared shape bounds the number of rows of both."""
        bounds = [feature.ranges[0] for feature in outputs if feature.ranges]
        bounds += [(shape[0], shape[0]) for feature in outputs if (shape := feature.default_shape)]
        low, high = bounds[0] if bounds else (0, None)
        if not 0 <= low <= limits.MAX_SETTING_ELEMENTS or (high is not None and high < low):
            raise InvalidModelError(f"suppression cannot give {low} to {high} boxes", where=self.where, hint=_HINT)
        return low, high


def _is_table(value: Value) -> bool:
    return value.rank >= 2 and value.tensor.is_static


def _can_become(have: TensorType, want: TensorType) -> bool:
    if "string" in (have.dtype, want.dtype):
        return False
    if have.is_static and want.is_static:
        return have.size == want.size
    return have.rank == want.rank and all(
        None in pair or pair[0] == pair[1] for pair in zip(have.shape, want.shape, strict=True)
    )
