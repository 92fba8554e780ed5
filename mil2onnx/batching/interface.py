"""Puts the examples on the first axis of a function's inputs, outputs and states."""

import warnings
from collections.abc import Collection
from dataclasses import replace

from ..errors import UsageError
from ..mil.dataflow import remove_dead
from ..mil.description import Feature
from ..mil.ir import Block, Function, Origin, Value
from ..mil.signature import Port, Signature
from ..mil.sizes import unknown
from ..mil.types import StateType, TensorType
from ..options import Options
from ..passes.caches import kv_cache
from ..passes.canonical import forward_states
from ..passes.canonical.shapes import propagated
from .analysis import Analysis
from .builder import BatchBuilder, Examples, outer_axes
from .driver import Batcher
from .settle import settled


def batched(function: Function, options: Options) -> Function:
    """All examples share an input that is a scalar. An output or a state with no leading 1 gains an axis."""
    function = _of_one_example(function)
    shared = [port.name for port in Signature.of(function).inputs if port.type.rank == 0]
    source = _with_layers_apart(function, options) if options.optimize else function
    return replace(over_examples(source, None if options.batch == "any" else options.batch, shared), unbatched=function)


def _with_layers_apart(function: Function, options: Options) -> Function:
    """`kv_cache` finds a stacked cache's layers on its first axis, so it must run before the examples go there."""
    if not Signature.of(function).states:
        return function
    function = propagated(function)
    forward_states.run(function, options)
    kv_cache.run(function, options)
    return function


def over_examples(function: Function, size: int | None, shared: Collection[str]) -> Function:
    """`size` is the number of examples, or None for any. The inputs that are not `shared` have examples."""
    source = settled(function)
    body = source.body
    with_examples = [value for value in body.inputs if value.name not in shared]
    b = Batcher(source.opset, size or unknown(1), Analysis(body, with_examples))
    inputs = {value: _input(b, value) for value in with_examples}
    if size is None:
        _count_examples(b, source, inputs)
    b.block(body)
    outputs = [_output(b, name, value) for name, value in zip(source.output_names, body.outputs, strict=True)]
    name_examples(b, source)

    result = Block([inputs.get(value, value) for value in body.inputs], b.ops, outputs)
    remove_dead(result)
    input_features = {value.name: _feature(source.input_features, value.name, value, size) for value in with_examples}
    output_features = {
        name: replace(_feature(source.output_features, name, value, size), declared_rank=None)
        for name, value in zip(source.output_names, body.outputs, strict=True)
    }
    return replace(
        source,
        body=result,
        input_features=source.input_features | input_features,
        output_features=output_features,
    )


# Inputs


def _of_one_example(function: Function) -> Function:
    """With a leading 1 in every input that is not a scalar."""
    ports = {port.name: port for port in Signature.of(function).inputs if port.type.rank}
    if not ports:
        raise UsageError(f"'{function.name}' has no input with an axis to batch", hint="leave out `batch`")
    for port in ports.values():
        if not _admits_one(port):
            problem = f"the input '{port.name}' is a {port.type}, with no leading 1 for the batch to take the place of"
            raise UsageError(problem, hint="leave out `batch`, or export the model with a first axis of size 1")
    function = replace(function.copy(), input_features=dict(function.input_features))
    for value in function.body.inputs:
        if value.name not in ports or value.shape[0] == 1:
            continue
        port = ports[value.name]
        warnings.warn(
            f"the first axis of '{port.name}' is flexible; each example is one call with size 1", stacklevel=2
        )
        value.type = TensorType(value.dtype, (1, *value.shape[1:]))
        function.input_features[port.name] = _with_leading_one(port.feature)
    return function


def _admits_one(port: Port) -> bool:
    feature = port.feature
    if port.type.shape[0] is not None:
        return port.type.shape[0] == 1
    if feature.enumerated:
        return any(shape[0] == 1 for shape in feature.enumerated)
    return not feature.ranges or feature.ranges[0][0] <= 1


def _with_leading_one(feature: Feature) -> Feature:
    enumerated = feature.enumerated and tuple(shape for shape in feature.enumerated if shape[0] == 1)
    default = feature.default_shape and (1, *feature.default_shape[1:])
    if enumerated and default not in enumerated:
        default = enumerated[0]
    ranges = feature.ranges and ((1, 1), *feature.ranges[1:])
    return replace(feature, default_shape=default, enumerated=enumerated, ranges=ranges)


def _input(b: BatchBuilder, value: Value) -> Value:
    axes = outer_axes(value.shape)
    tensor = TensorType(value.dtype, b.shape(value, axes))
    b.examples[value] = Examples(
        Value(value.name, StateType(tensor) if isinstance(value.type, StateType) else tensor), axes
    )
    return b.examples[value].tensor


def _count_examples(b: BatchBuilder, source: Function, inputs: dict[Value, Value]) -> None:
    """An optional input that is left out has one example, which is repeated."""
    b.origin, b.where = "batch", "the batch"
    defaults = {name for name, feature in source.input_features.items() if feature.default_value is not None}
    tensors = [value for value in inputs if isinstance(value.type, TensorType)]
    optional = [value for value in tensors if value.name in defaults]
    required = [value for value in tensors if value.name not in defaults]
    for value in optional:
        inputs[value].type = TensorType.of(value.dtype, (None, *inputs[value].shape[1:]))
    b.count, *others = (b.size_of(inputs[value], 0) for value in required[:1] or optional)
    for other in others:
        b.count = b.op("maximum", x=b.count, y=other)
    for value in optional:
        tensor = inputs[value]
        repeats = b.op("floor_div", x=b.count, y=b.size_of(tensor, 0))
        counts = b.vector([repeats, *[1] * (tensor.rank - 1)])
        repeated = b.op("tile", x=tensor, reps=counts, result_shape=(b.size, *tensor.shape[1:]))
        b.examples[value] = replace(b.examples[value], tensor=repeated)


def _feature(features: dict[str, Feature], name: str, value: Value, size: int | None) -> Feature:
    """The shapes that it lists have one example, unless the number is fixed."""
    feature, axes, examples = features.get(name, Feature()), outer_axes(value.shape), size or 1
    first = value.rank - len(axes)
    return replace(
        feature,
        default_shape=feature.default_shape and (examples, *feature.default_shape[first:]),
        ranges=feature.ranges and ((examples, size), *feature.ranges[first:]),
        enumerated=feature.enumerated and tuple((examples, *shape[first:]) for shape in feature.enumerated),
        batch_axis=0,
    )


# Outputs and names


def _output(b: BatchBuilder, name: str, value: Value) -> Value:
    b.origin, b.where = name, value.op.where if value.op else f"the output '{name}'"
    tensor = b.held(value, outer_axes(value.shape))
    if value not in b.examples and value.op is not None:
        value.name, value.origin = f"{name}/example", Origin(name)
    if tensor.is_step:
        tensor.name, tensor.origin = name, None
    return tensor


def name_examples(b: BatchBuilder, source: Function) -> None:
    """So that a node, and a failure, lead back to the source."""
    for value, examples in b.examples.items():
        if examples.tensor.is_step and value.op is not None and value.name not in source.output_names:
            examples.tensor.name, examples.tensor.origin = value.name, value.origin
