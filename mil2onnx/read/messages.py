"""The protobuf fields that we read, by number. They live in a private pool, so coremltools can be loaded beside us."""

import functools
import re
from typing import Any, NamedTuple

from ..errors import InvalidModelError, UnsupportedError
from ..mil.limits import MAX_NESTING
from .classical_messages import CLASSICAL_FIELDS, CLASSICAL_MESSAGES
from .containers.files import NEST_LESS
from .kinds import Kind
from .network_messages import NETWORK_MESSAGES

# protobuf reads 100 levels of messages, and a branch takes three. Only the words of its error tell that from damage.
_TOO_DEEP = re.compile("MaxDepth|nesting")

# Each field is "number name type", with * for a repeated one. A map is a repeated pair, which keeps the file's order.
# The kinds of model that "Model" does not list are added to it as empty messages, so that a refusal can name them.
_MESSAGES = {
    **NETWORK_MESSAGES,
    **CLASSICAL_MESSAGES,
    "Empty": "",
    "Model": "1 version int32, 2 description ModelDescription, 200 pipelineClassifier Wrapper, "
    "201 pipelineRegressor Wrapper, 202 pipeline Pipeline, 303 neuralNetworkRegressor Network, "
    "403 neuralNetworkClassifier Network, 500 neuralNetwork Network, 502 mlProgram Program, "
    f"610 nonMaximumSuppression Suppression, {CLASSICAL_FIELDS}",
    "Wrapper": "1 pipeline Pipeline",
    "Pipeline": "1 models *Model",
    "Suppression": "1 pickTop PickTop, 100 stringLabels Strings, 101 int64Labels Longs, 110 iouThreshold double, "
    "111 confidenceThreshold double, 200 confidenceInput string, 201 coordinatesInput string, 202 iouInput string, "
    "203 thresholdInput string, 210 confidenceOutput string, 211 coordinatesOutput string",
    "PickTop": "1 perClass bool",
    "ModelDescription": "1 inputs *Feature, 10 outputs *Feature, 13 states *Feature, 11 label string, "
    "12 scores string, 20 functions *FunctionDescription, 21 defaultFunction string, 100 metadata Metadata",
    "FunctionDescription": "1 name string, 2 inputs *Feature, 3 outputs *Feature, 6 states *Feature, 4 label string, "
    "5 scores string",
    "Metadata": "1 description string, 2 version string, 3 author string, 4 license string, 100 user *StringPair",
    "StringPair": "1 key string, 2 value string",
    "Feature": "1 name string, 2 description string, 3 type FeatureType",
    "FeatureType": "1 int64 Empty, 2 double Empty, 3 string Empty, 4 image ImageType, 5 array ArrayType, "
    "6 dictionary DictionaryType, 1000 isOptional bool",
    "DictionaryType": "1 int64 Empty, 2 string Empty",
    "ImageType": "1 width int64, 2 height int64, 3 colorSpace int32, 21 enumerated ImageSizes, 31 range ImageRange",
    "ImageSizes": "1 sizes *ImageSize",
    "ImageSize": "1 width uint64, 2 height uint64",
    "ImageRange": "1 width Range, 2 height Range",
    "ArrayType": "1 shape *int64, 2 dataType int32, 21 enumerated Shapes, 31 range Ranges, 41 intDefault int32, "
    "51 floatDefault float, 61 doubleDefault double",
    "Shapes": "1 shapes *Longs",
    "Ranges": "1 ranges *Range",
    "Range": "1 low uint64, 2 high int64",
    "Program": "2 functions *NamedFunction",
    "NamedFunction": "1 key string, 2 value Function",
    "Function": "1 inputs *Declaration, 2 opset string, 3 blocks *NamedBlock",
    "NamedBlock": "1 key string, 2 value Block",
    "Block": "1 inputs *Declaration, 2 outputs *string, 3 operations *Operation",
    "Operation": "1 type string, 2 inputs *NamedArgument, 3 outputs *Declaration, 4 blocks *Block, "
    "5 attributes *NamedValue",
    "NamedArgument": "1 key string, 2 value Argument",
    "Argument": "1 bindings *Binding",
    "Binding": "1 name string, 2 value Value",
    "NamedValue": "1 key string, 2 value Value",
    # A type stays as bytes, so that each distinct one is decoded once.
    "Declaration": "1 name string, 2 type bytes",
    "Type": "1 tensor TensorType, 2 list ListType, 5 state StateType",
    "TensorType": "1 dataType int32, 2 rank int64, 3 dimensions *Dimension",
    "ListType": "1 element Type, 2 length Dimension",
    "StateType": "1 element Type",
    "Dimension": "1 constant Size, 2 unknown Unknown",
    "Size": "1 size uint64",
    "Unknown": "1 variadic bool",
    "Value": "2 type bytes, 3 immediate Immediate, 5 blob Blob",
    "Blob": "1 fileName string, 2 offset uint64",
    "Immediate": "1 tensor Tensor, 3 list Values",
    "Values": "1 values *Value",
    "Tensor": "1 floats Floats, 2 ints Ints, 3 bools Bools, 4 strings Strings, 5 longs Longs, 6 doubles Doubles, "
    "7 bytes Bytes",
    "Floats": "1 values *float",
    "Ints": "1 values *int32",
    "Bools": "1 values *bool",
    "Strings": "1 values *string",
    "Longs": "1 values *int64",
    "Doubles": "1 values *double",
    "Bytes": "1 values bytes",
}


class _Field(NamedTuple):
    number: int
    name: str
    type: str
    is_repeated: bool = False
    is_a_choice: bool = False


def _fields(message_name: str) -> list[_Field]:
    fields = []
    for entry in filter(None, _MESSAGES[message_name].split(", ")):
        number, name, type = entry.split()
        fields.append(_Field(int(number), name, type.lstrip("*?"), type.startswith("*"), type.startswith("?")))
    if message_name == "Model":
        numbers = {field.number for field in fields}
        fields += [_Field(kind.value, kind.name, "Empty") for kind in Kind if kind.value not in numbers]
    return fields


@functools.cache
def _pool() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool

    Descriptor = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="mil2onnx.proto", package="mil2onnx", syntax="proto3")
    for message_name in _MESSAGES:
        message = file.message_type.add(name=message_name)
        for field in _fields(message_name):
            label = Descriptor.LABEL_REPEATED if field.is_repeated else Descriptor.LABEL_OPTIONAL
            descriptor = message.field.add(name=field.name, number=field.number, label=label)
            if field.is_a_choice:
                descriptor.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=f"has_{field.name}")
            if field.type in _MESSAGES:
                descriptor.type, descriptor.type_name = Descriptor.TYPE_MESSAGE, f".mil2onnx.{field.type}"
            else:
                descriptor.type = getattr(Descriptor, f"TYPE_{field.type.upper()}")
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


@functools.cache
def _message_class(name: str) -> Any:
    from google.protobuf import message_factory

    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"mil2onnx.{name}"))


def empty(name: str, **fields: Any) -> Any:
    """A new message, with only these fields."""
    return _message_class(name)(**fields)


def decode(name: str, data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return _message_class(name).FromString(data)
    except (DecodeError, UnicodeDecodeError, RecursionError) as error:
        if isinstance(error, RecursionError) or _TOO_DEEP.search(str(error)):
            problem = f"the model nests too deeply: the limit is about {MAX_NESTING} levels"
            raise UnsupportedError(problem, hint=NEST_LESS) from None
        raise InvalidModelError(
            "the protobuf is cut short or damaged, or is not a Core ML model", hint="copy or download the model again"
        ) from None
