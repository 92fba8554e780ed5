"""Builds a pipeline's function a stage at a time."""

from dataclasses import replace
from typing import Any

import numpy as np

from ...errors import InvalidModelError
from ...mil.build import Builder
from ...mil.description import Feature, dictionary_parts
from ...mil.ir import Block, Function, Value
from ...mil.types import IOS15, TensorType
from ..metadata.description import FunctionDescription

STAGES_DO_NOT_FIT = "the pipeline's stages do not fit together; build or export it again"


class Joiner:
    """`description` is the whole pipeline's. It is empty for a compiled pipeline that has lost it."""

    def __init__(self, description: FunctionDescription) -> None:
        self.description = description
        self.where = ""  # of the stage that is being added
        self.taken_inputs: set[str] = set()  # those of the description that a stage has read
        self._function = Function("main", IOS15, Block([], [], []), [])
        self._values: dict[str, Value] = {}  # by feature name
        self._unconsumed: dict[str, None] = {}  # an ordered set of the outputs that no later stage has read

    def add_function(self, stage: Function) -> None:
        self._function.opset = max(self._function.opset, stage.opset)
        arguments = {}
        for parameter in stage.body.inputs:
            if not self.has(parameter.name):
                self.add_input(parameter, stage.input_features.get(parameter.name, Feature()))
            arguments[parameter] = self._converted(self.consume(parameter.name), parameter)
        body = Block([], stage.body.ops, stage.body.outputs).copy(arguments)
        self._function.body.ops += body.ops
        self._function.repairs += stage.repairs
        for name in stage.output_names:
            self._function.output_features.pop(name, None)
        self._function.output_features |= stage.output_features
        for feature in stage.output_features.values():
            if feature.column:  # a dictionary may take the name of what it was made from
                self._values.pop(feature.column.dictionary, None)
        self.provide(dict(zip(stage.output_names, body.outputs, strict=True)))

    def add_input(self, value: Value, feature: Feature) -> None:
        name = (feature.column and feature.column.dictionary) or value.name
        if self.description.inputs and (name not in self.description.inputs or name in self.taken_inputs):
            raise self.refusal(f"'{name}' is neither an input of the pipeline nor an output of an earlier stage")
        if value.name != dictionary_parts(name)[0]:  # its values follow
            self.taken_inputs.add(name)
        self._values[value.name] = value
        self._function.body.inputs.append(value)
        self._function.input_features[value.name] = feature

    def add_op(self, kind: str, outputs: list[Value], **arguments: Any) -> None:
        builder = Builder(self._function.opset, self.where)
        self._function.body.ops.append(builder.define(kind, outputs, **arguments))

    def without_last_axis(self, value: Value) -> Value:
        return self._apply("squeeze", value, TensorType(value.dtype, value.shape[:-1]), axes=[-1])

    def has(self, feature_name: str) -> bool:
        return feature_name in self._values

    def consume(self, feature_name: str) -> Value:
        if not self.has(feature_name):
            raise self.refusal(f"no stage gives '{feature_name}'")
        self._unconsumed.pop(feature_name, None)
        return self._values[feature_name]

    def provide(self, outputs: dict[str, Value]) -> None:
        self._values |= outputs
        self._unconsumed |= dict.fromkeys(outputs)

    def finish(self) -> Function:
        self._function.output_names = [
            part for name in self.description.outputs or self._unconsumed for part in self._parts(name)
        ]
        self._function.body.outputs = [self.consume(name) for name in self._function.output_names]
        return self._function

    def _parts(self, name: str) -> tuple[str, ...]:
        parts = dictionary_parts(name)
        return parts if not self.has(name) and all(map(self.has, parts)) else (name,)

    def refusal(self, problem: str) -> InvalidModelError:
        return InvalidModelError(problem, where=self.where, hint=STAGES_DO_NOT_FIT)

    def _converted(self, value: Value, parameter: Value) -> Value:
        """Round an earlier stage's output to its declared type, then give it the type that this stage declares."""
        source, target = value.type, parameter.type
        needs_rounding = value.dtype == "fp16" and value.op is not None
        is_alike = type(source) is type(target) and (value.dtype, value.outline) == (parameter.dtype, parameter.outline)
        if is_alike and not needs_rounding:
            return value
        if not (isinstance(source, TensorType) and isinstance(target, TensorType) and _can_convert(source, target)):
            raise self.refusal(f"'{parameter.name}' is {source} where it is made, but {target} where it is used")
        if needs_rounding:
            value = self._apply("round_to", value, source, dtype="fp16")
        if source.dtype != target.dtype:
            value = self._apply("cast", value, replace(source, dtype=target.dtype), dtype=target.dtype)
        if source.outline == target.outline:
            return value
        if source.rank != target.rank or (source.is_static and target.is_static):
            sizes = [-1 if size is None else size for size in target.outline]
            return self._apply("reshape", value, target, shape=np.array(sizes, np.int32))
        return self._apply("identity", value, target)

    def _apply(self, kind: str, x: Value, result_type: TensorType, **arguments: Any) -> Value:
        result = Value(f"{x.name}_{kind}", result_type)
        self.add_op(kind, [result], x=x, **arguments)
        return result


def _can_convert(source: TensorType, target: TensorType) -> bool:
    if "string" in (source.dtype, target.dtype):
        return False
    if source.is_static and target.is_static:
        return source.size == target.size
    if source.rank != target.rank:  # a NeuralNetwork's sequence has axes that it does not declare
        one_step = [[size for size in type.outline if size not in (1, None)] for type in (source, target)]
        return one_step[0] == one_step[1] and target.outline.count(None) == 1
    return all(m is None or n is None or m == n for m, n in zip(source.outline, target.outline, strict=True))
