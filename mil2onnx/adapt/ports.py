"""Puts ops before an input of a function, or after an output, which keeps its name."""

from collections.abc import Callable
from dataclasses import replace

from ..mil.build import Builder
from ..mil.description import Feature
from ..mil.ir import Function, Value
from ..mil.types import TensorType

Steps = Callable[[Builder, Value], Value]


def editable(function: Function) -> Function:
    copy = function.copy()
    return replace(copy, input_features=dict(copy.input_features), output_features=dict(copy.output_features))


def wrap_input(function: Function, name: str, type: TensorType, feature: Feature, suffix: str, steps: Steps) -> None:
    """The input gets that type, and `steps` makes the old one from it. That is then called `name_suffix`."""
    body = function.body
    (position,) = (position for position, value in enumerate(body.inputs) if value.name == name)
    old, new = body.inputs[position], Value(name, type)
    old.name = _unused_name(function, f"{name}_{suffix}")
    builder = Builder(function.opset, f"the input '{name}'", old.name)
    last = steps(builder, new).op
    assert last is not None
    last.define([old])
    body.inputs[position] = new
    body.ops = builder.ops + body.ops
    function.input_features[name] = feature
    if name in function.output_names:  # an input that is passed straight through
        body.outputs[function.output_names.index(name)] = new
        function.output_features[name] = Feature(feature.description, image=feature.image)


def wrap_output(function: Function, name: str, feature: Feature, suffix: str, steps: Steps) -> None:
    """The output becomes what `steps` makes from it. The old one is then called `name_suffix`."""
    position = function.output_names.index(name)
    old = function.body.outputs[position]
    if old.name == name and old.op is not None:
        old.name = _unused_name(function, f"{name}_{suffix}")
    builder = Builder(function.opset, f"the output '{name}'", name)
    new = steps(builder, old)
    new.name, new.origin = name, None
    function.body.ops += builder.ops
    function.body.outputs[position] = new
    function.output_features[name] = feature


def _unused_name(function: Function, name: str) -> str:
    taken = {value.name for op in function.body.walk() for value in op.outputs}
    taken |= {value.name for value in function.body.inputs} | set(function.output_names)
    while name in taken:
        name += "_"
    return name
