"""Reads a compiled model's metadata.json."""

import json
from typing import Any

from ...errors import InvalidModelError
from ...mil.description import Feature, Metadata
from .description import COLORSPACES, FunctionDescription, ModelDescription, SizeRange, image_feature, size_range


def parse_json(data: bytes) -> Any:
    """Raises ValueError also for half a surrogate pair, which JSON allows and ONNX does not."""
    parsed = json.loads(data)
    json.dumps(parsed, ensure_ascii=False).encode()
    return parsed


def read_metadata_json(data: bytes, where: str) -> ModelDescription:
    try:
        parsed = parse_json(data)
        return _model(parsed[0] if isinstance(parsed, list) else parsed)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise InvalidModelError(
            f"the model's description cannot be read ({type(error).__name__}: {str(error)[:100]})",
            where=where,
            hint="copy the model again, or delete this file to convert without its labels and image types",
        ) from None


def _model(model: Any) -> ModelDescription:
    metadata = Metadata(
        author=str(model.get("author", "")),
        license=str(model.get("license", "")),
        description=str(model.get("shortDescription", "")),
        version=str(model.get("version", "")),
        user=dict(sorted((key, str(value)) for key, value in model.get("userDefinedMetadata", {}).items())),
    )
    functions = {str(function["name"]): _function(function) for function in model.get("functions", ())}
    labels = list(model.get("classLabels", ()))
    if any(feature.get("type") == "Int64" for feature in model.get("outputSchema", ())):
        labels = [int(label) for label in labels]
    return ModelDescription(_function(model), functions, str(model.get("defaultFunctionName", "")), metadata, labels)


def _function(function: Any) -> FunctionDescription:
    inputs = [*function.get("inputSchema", ()), *function.get("stateSchema", ())]
    outputs = function.get("outputSchema", ())
    output_by_type = {feature.get("type"): str(feature["name"]) for feature in outputs}
    return FunctionDescription(
        inputs={str(feature["name"]): _feature(feature) for feature in inputs},
        outputs={str(feature["name"]): _feature(feature) for feature in outputs},
        label_output=output_by_type.get("String") or output_by_type.get("Int64", ""),
        probabilities_output=output_by_type.get("Dictionary", ""),
    )


def _feature(feature: Any) -> Feature:
    description = str(feature.get("shortDescription", ""))
    if feature.get("type") == "Image":
        return _image(description, feature)
    return Feature(
        description,
        default_shape=tuple(map(int, _list(feature, "shape"))) or None,
        ranges=_ranges(feature, "shapeRange") or None,
        enumerated=tuple(tuple(map(int, shape)) for shape in _list(feature, "enumeratedShapes")) or None,
        default_value=0.0 if feature.get("isOptional") == "1" else None,
    )


def _image(description: str, feature: Any) -> Feature:
    colorspace = feature.get("colorspace")
    if colorspace not in COLORSPACES.values():
        colorspace = "Grayscale" if feature.get("isColor") == "0" else "RGB"
    return image_feature(
        description,
        colorspace,
        default_size=(int(feature.get("height", 0)), int(feature.get("width", 0))),
        enumerated_sizes=[],  # left to the program's own attributes, which always have them
        size_ranges=_ranges(feature, "sizeRange")[::-1],  # the file has the width first
    )


def _ranges(feature: Any, key: str) -> tuple[SizeRange, ...]:
    return tuple(size_range(int(low), int(high)) for low, high in _list(feature, key))


def _list(feature: Any, key: str) -> Any:
    """The compiler writes most lists as JSON inside a string."""
    value = feature.get(key) or []
    return json.loads(value) if isinstance(value, str) else value
