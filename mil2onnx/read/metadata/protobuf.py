"""Reads a `ModelDescription` message."""

from typing import Any

from ...mil.description import Feature, Metadata
from .description import COLORSPACES, ColumnType, FunctionDescription, ModelDescription, image_feature, size_range

_ARRAY_TYPES = {65552: "fp16", 65568: "fp32", 65600: "fp64", 131080: "int8", 131104: "int32"}


def read_description(message: Any) -> ModelDescription:
    functions = {function.name: _function(function) for function in message.functions}
    return ModelDescription(_function(message), functions, message.defaultFunction, _metadata(message.metadata))


def _metadata(message: Any) -> Metadata:
    user = dict(sorted((entry.key, entry.value) for entry in message.user))
    return Metadata(message.author, message.license, message.description, message.version, user)


def _function(message: Any) -> FunctionDescription:
    inputs = {feature.name: _feature(feature) for feature in (*message.inputs, *message.states)}
    outputs = {feature.name: _feature(feature) for feature in message.outputs}
    # The name that a model gives for its probabilities can be stale; the output's type cannot.
    dictionaries = (feature.name for feature in message.outputs if feature.type.HasField("dictionary"))
    dtypes = {feature.name: dtype for feature in (*message.inputs, *message.outputs) if (dtype := _dtype(feature.type))}
    types = map(_column_types, (message.inputs, message.outputs))
    return FunctionDescription(inputs, outputs, message.label, next(dictionaries, message.scores), dtypes, *types)


def _column_types(features: Any) -> dict[str, ColumnType]:
    return {feature.name: type for feature in features if (type := _column_type(feature.type))}


def _column_type(type: Any) -> ColumnType | None:
    if type.HasField("dictionary"):
        return ColumnType("string" if type.dictionary.HasField("string") else "int64", is_dictionary=True)
    if type.HasField("array"):
        return ColumnType(_ARRAY_TYPES.get(type.array.dataType, "fp64"), tuple(type.array.shape) or None)
    scalars = {"int64": "int64", "double": "fp64", "string": "string"}
    return next((ColumnType(dtype) for name, dtype in scalars.items() if type.HasField(name)), None)


def _dtype(type: Any) -> str | None:
    if type.HasField("array"):
        return _ARRAY_TYPES.get(type.array.dataType, "fp32")
    if type.HasField("image"):
        return "fp32"
    return "fp64" if type.HasField("double") else None


def _feature(feature: Any) -> Feature:
    if feature.type.HasField("image"):
        return _image(feature.description, feature.type.image)
    array = feature.type.array
    default_value = float(array.floatDefault or array.doubleDefault or array.intDefault)
    return Feature(
        feature.description,
        default_shape=() if feature.type.HasField("double") else tuple(array.shape) or None,
        ranges=tuple(size_range(axis.low, axis.high) for axis in array.range.ranges) or None,
        enumerated=tuple(tuple(shape.values) for shape in array.enumerated.shapes) or None,
        default_value=default_value if feature.type.isOptional or default_value else None,
    )


def _image(description: str, image: Any) -> Feature:
    flexible_axes = (image.range.height, image.range.width) if image.HasField("range") else ()
    return image_feature(
        description,
        COLORSPACES.get(image.colorSpace, "RGB"),
        default_size=(image.height, image.width),
        enumerated_sizes=[(size.height, size.width) for size in image.enumerated.sizes],
        size_ranges=[size_range(axis.low, axis.high) for axis in flexible_axes],
    )
