"""The NeuralNetwork format: a list of layers that read and write named blobs. They are translated into MIL."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...errors import Error, UnsupportedError
from ...mil import limits
from ...mil.dataflow import remove_dead
from ...mil.ir import Block, Function, Program, Value
from ...mil.trace import source_of
from ..context import Context
from ..metadata import described_program
from ..metadata.description import FunctionDescription, ModelDescription
from . import layers as _families  # noqa: F401 - fills the table of translations
from .builder import OPSET
from .inputs import Input, as_sequence, declared_input, entered, maps_to_rank_5
from .outputs import probabilities, returned
from .problems import need
from .registry import counts_from_the_end, walk
from .scope import Network, Scope, reads_of
from .sequences import read_as_sequences, sequence_lengths


def read_neural_network(message: Any, description: ModelDescription, context: Context) -> Program:
    """Reads a plain network, a classifier or a regressor. What an updatable one says about training is left out."""
    labels = list(message.stringClassLabels.values or message.int64ClassLabels.values)
    description = replace(description, labels=labels, probabilities_value=message.labelProbabilityLayerName)
    return read_network(message, description, context)


def read_network(message: Any, description: ModelDescription, context: Context) -> Program:
    """The same, with a classifier's labels in the description."""
    blob = description.probabilities_value or _probabilities_blob(message, description.main)
    description = replace(description, probabilities_value=blob)
    try:
        function = _translated(message, description, context, declared_inputs(message, description, context))
    except Error as error:
        error.where = error.where or context.where
        raise (_custom_layer_refusal(message, context) or error) from None
    # The function's own features have the shapes that it really takes.
    main = replace(description.main, inputs=function.input_features)
    program = described_program({function.name: function}, replace(description, main=main), context.where)
    program.format = "NeuralNetwork"
    return program


def _probabilities_blob(message: Any, description: FunctionDescription) -> str:
    """A classifier need not name it."""
    written = [name for layer in walk(message.layers) for name in layer.output]
    if not written:
        return ""
    if description.probabilities_output in written:
        return description.probabilities_output
    return str(message.layers[-1].output[0] if message.layers[-1].output else written[-1])


def declared_inputs(message: Any, description: ModelDescription, context: Context) -> list[Input]:
    main = description.main
    declared = [declared_input(message, name, feature, main.dtypes.get(name)) for name, feature in main.inputs.items()]
    steps_read = read_as_sequences(message.layers)
    sequences = {port.name for port in declared if port.name in steps_read and port.feature.declared_rank in (1, 3)}

    def with_lengths(shortest: int, longest: int | None) -> list[Input]:
        return [as_sequence(port, shortest, longest) if port.name in sequences else port for port in declared]

    if not sequences:
        return declared
    shortest, longest = sequence_lengths(lambda n: _translated(message, description, context, with_lengths(n, n)))
    return declared if longest == 1 else with_lengths(shortest, longest)


def translate_layers(
    message: Any, description: ModelDescription, context: Context, inputs: Sequence[Input]
) -> tuple[Scope, Function]:
    """Every blob, and the function without its outputs."""
    main, layer_count = description.main, sum(1 for _ in walk(message.layers))
    need(main.outputs, "the network has no outputs")
    reads = reads_of(message.layers)
    reads.update([*main.outputs, description.probabilities_value])
    names = {*main.inputs, *main.outputs}
    translations = limits.MAX_TRANSLATIONS_OF_A_LAYER * layer_count
    scope = Scope(Network(context.where, reads, names, translations, context.mapped), {})
    scope.b.where = context.where

    function = Function("main", OPSET, Block([], scope.b.ops, []), [])
    for port in inputs:
        value, scope.blobs[port.name] = entered(scope.b, message, port)
        function.body.inputs.append(value)
        function.input_features[port.name] = port.feature
    scope.run(message.layers)
    return scope, function


def _translated(message: Any, description: ModelDescription, context: Context, inputs: Sequence[Input]) -> Function:
    scope, function = translate_layers(message, description, context, inputs)
    main = description.main
    is_rank_5 = all(maps_to_rank_5(message, port.feature) for port in inputs)
    is_rank_5 = is_rank_5 and all(map(counts_from_the_end, message.layers))
    outputs: dict[str, Value] = {}
    for name, feature in main.outputs.items():
        if description.labels and name in (main.label_output, main.probabilities_output) and not feature.default_shape:
            continue  # the `classify` op gives these
        if name in main.inputs and context.stage_of is None:
            outputs[name] = _passed_through(scope, function, name)
            continue
        dtype = main.dtypes.get(name, "fp32")
        outputs[name], function.output_features[name] = returned(scope, name, feature, dtype, is_rank_5)
    if description.labels and description.probabilities_value not in outputs:
        name = description.probabilities_value
        outputs[name] = probabilities(scope, name, len(description.labels))
    function.output_names, function.body.outputs = list(outputs), list(outputs.values())
    remove_dead(function.body)
    return function


def _passed_through(scope: Scope, function: Function, name: str) -> Value:
    """The input that is also the output of this name. ONNX has one value for a name."""
    value = source_of(scope.blob(name).value, "cast", "identity")
    if value not in function.body.inputs or value.name != name:
        problem = f"'{name}' is an input, and also an output with other values; in ONNX they need different names"
        raise UnsupportedError(problem, hint="export the network again with another name for the output")
    return value


def _custom_layer_refusal(message: Any, context: Context) -> UnsupportedError | None:
    """What follows a custom layer may fail only because the shapes of that layer's outputs are unknown."""
    for layer in walk(message.layers):
        if layer.HasField("custom"):
            problem = f"this is a custom layer, whose code is the app's class {layer.custom.className}"
            hint = "export the network again with built-in layers in its place"
            return UnsupportedError(problem, where=f"{context.where}: layer '{layer.name}'", hint=hint)
    return None
