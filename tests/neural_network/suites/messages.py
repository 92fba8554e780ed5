"""Compares our table of the format's messages with coremltools' descriptors."""

from coremltools.proto import NeuralNetwork_pb2

from mil2onnx.read import messages
from mil2onnx.read.neural_network.registry import TRANSLATIONS

_NOT_READ = {
    # Training
    "updateParams",
    "isUpdatable",
    # Ranks and shapes that exporters may note, and the reader works out
    "inputTensor",
    "outputTensor",
    # Inputs are not rounded to int8 for these products.
    "int8DynamicQuantize",
}
_NOT_READ_OF_A_CUSTOM_LAYER = {"weights", "parameters", "description"}
_PACKED_RUNS = {("WeightParams", "floatValue"), ("NeuralNetworkMeanImage", "meanImage")}
_OUR_NAMES = {"vector": "values"}


def differences() -> list[str]:
    """Each field that we lack or have otherwise, and each kind of layer without a translation."""
    problems = []
    ours = messages.decode("Network", b"").DESCRIPTOR
    _compare(ours, NeuralNetwork_pb2.NeuralNetworkClassifier.DESCRIPTOR, problems, set())
    kinds = {field.name for field in NeuralNetwork_pb2.NeuralNetworkLayer.DESCRIPTOR.oneofs_by_name["layer"].fields}
    return problems + [f"the layer {kind} is only on one side" for kind in sorted(kinds ^ set(TRANSLATIONS))]


def _compare(ours, apples, problems, compared):
    if (ours.name, apples.name) in compared:
        return
    compared.add((ours.name, apples.name))
    not_read = _NOT_READ_OF_A_CUSTOM_LAYER if apples.name == "CustomLayerParams" else _NOT_READ
    for field in apples.fields:
        if field.name in not_read:
            continue
        own = ours.fields_by_number.get(field.number)
        if own is None or _form(own) != _wanted_form(field):
            problems.append(f"our {ours.name} lacks {apples.name}.{field.name}, or has it in another form")
        elif field.message_type:
            _compare(own.message_type, field.message_type, problems, compared)
    if apples.name != "NeuralNetwork":  # it shares our message with the classifier
        extra = set(ours.fields_by_number) - set(apples.fields_by_number)
        problems += [f"our {ours.name} has the field {number}, which {apples.name} lacks" for number in extra]


def _form(field):
    return field.name, field.type, field.is_repeated


def _wanted_form(field):
    type = field.TYPE_INT32 if field.enum_type else field.type
    if (field.containing_type.name, field.name) in _PACKED_RUNS:
        type = field.TYPE_BYTES
    return _OUR_NAMES.get(field.name, field.name), type, field.is_repeated
