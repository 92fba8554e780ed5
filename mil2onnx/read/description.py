"""A model's description of its features, from a protobuf or from metadata.json."""

import json
from dataclasses import dataclass, field
from typing import Any

from ..errors import InvalidModelError
from ..mil.description import Feature, Image, Metadata

_COLORSPACES = {10: "Grayscale", 20: "RGB", 30: "BGR", 40: "Grayscale16Half"}
Ranges = tuple[tuple[int, int | None], ...]


@dataclass
class Signature:
    """Features by name, in the author's order. `label` and `scores` name a classifier's outputs."""

    inputs: dict[str, Feature] = field(default_factory=dict)  # states too
    outputs: dict[str, Feature] = field(default_factory=dict)
    label: str = ""
    scores: str = ""


@dataclass
class Description:
    main: Signature = field(default_factory=Signature)
    functions: dict[str, Signature] = field(default_factory=dict)  # only in a multifunction model
    default_function: str = ""
    metadata: Metadata = field(default_factory=Metadata)
    # For a compiled classifier, whose program has lost them: the labels, and the value that holds the probabilities.
    labels: list[Any] = field(default_factory=list)
    probabilities: str = ""


def _bounds(low: int, high: int) -> tuple[int, int | None]:
    return low, None if high < 0 else high


def _image(text: str, colorspace: str, size: tuple[int, int], sizes: list[tuple[int, int]], ranges: Ranges) -> Feature:
    """Sizes and ranges are (height, width)."""
    channels = 1 if colorspace.startswith("Gray") else 3
    return Feature(
        text,
        (1, channels, *size),
        ((1, 1), (channels, channels), *ranges) if ranges else None,
        tuple((1, channels, *each) for each in sizes) or None,
        image=Image(colorspace),
    )


def from_proto(message: Any) -> Description:
    given = message.metadata
    user = dict(sorted((entry.key, entry.value) for entry in given.user))
    metadata = Metadata(given.author, given.license, given.description, given.version, user)
    functions = {function.name: _proto_signature(function) for function in message.functions}
    return Description(_proto_signature(message), functions, message.defaultFunction, metadata)


def _proto_signature(message: Any) -> Signature:
    inputs = {feature.name: _proto_feature(feature) for feature in (*message.inputs, *message.states)}
    outputs = {feature.name: _proto_feature(feature) for feature in message.outputs}
    # The name that a model gives for its probabilities can be stale; the output's type cannot.
    scores = next((feature.name for feature in message.outputs if feature.type.HasField("dictionary")), message.scores)
    return Signature(inputs, outputs, message.label, scores)


def _proto_feature(feature: Any) -> Feature:
    if feature.type.HasField("image"):
        image = feature.type.image
        axes = (image.range.height, image.range.width) if image.HasField("range") else ()
        sizes = [(size.height, size.width) for size in image.enumerated.sizes]
        colorspace = _COLORSPACES.get(image.colorSpace, "RGB")
        ranges = tuple(_bounds(axis.low, axis.high) for axis in axes)
        return _image(feature.description, colorspace, (image.height, image.width), sizes, ranges)
    array = feature.type.array
    default = float(array.floatDefault or array.doubleDefault or array.intDefault)
    return Feature(
        feature.description,
        tuple(array.shape) or None,
        tuple(_bounds(axis.low, axis.high) for axis in array.range.ranges) or None,
        tuple(tuple(shape.values) for shape in array.enumerated.shapes) or None,
        default if feature.type.isOptional or default else None,
    )


def parse_json(data: bytes) -> Any:
    parsed = json.loads(data)
    json.dumps(parsed, ensure_ascii=False).encode()  # JSON allows half a surrogate pair, and ONNX does not
    return parsed


def from_json(data: bytes, where: str) -> Description:
    try:
        parsed = parse_json(data)
        top = parsed[0] if isinstance(parsed, list) else parsed
        texts = (str(top.get(key, "")) for key in ("author", "license", "shortDescription", "version"))
        author, license, summary, version = texts
        user = dict(sorted((key, str(value)) for key, value in top.get("userDefinedMetadata", {}).items()))
        functions = {str(function["name"]): _json_signature(function) for function in top.get("functions", ())}
        labels = list(top.get("classLabels", ()))
        if any(feature.get("type") == "Int64" for feature in top.get("outputSchema", ())):
            labels = [int(label) for label in labels]
        metadata = Metadata(author, license, summary, version, user)
        return Description(_json_signature(top), functions, str(top.get("defaultFunctionName", "")), metadata, labels)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        raise InvalidModelError(
            f"the model's description cannot be read ({type(error).__name__}: {str(error)[:100]})",
            where=where,
            hint="copy the model again, or delete this file to convert without its labels and image types",
        ) from None


def _json_signature(top: Any) -> Signature:
    inputs, outputs = [*top.get("inputSchema", ()), *top.get("stateSchema", ())], top.get("outputSchema", ())
    named = {feature.get("type"): str(feature["name"]) for feature in outputs}
    return Signature(
        {str(feature["name"]): _json_feature(feature) for feature in inputs},
        {str(feature["name"]): _json_feature(feature) for feature in outputs},
        named.get("String") or named.get("Int64", ""),
        named.get("Dictionary", ""),
    )


def _json_feature(feature: Any) -> Feature:
    def listed(key: str) -> Any:
        given = feature.get(key) or []
        return json.loads(given) if isinstance(given, str) else given

    text = str(feature.get("shortDescription", ""))
    if feature.get("type") == "Image":
        colorspace = feature.get("colorspace")
        if colorspace not in _COLORSPACES.values():
            colorspace = "Grayscale" if feature.get("isColor") == "0" else "RGB"
        size = (int(feature.get("height", 0)), int(feature.get("width", 0)))
        ranges = tuple(_bounds(int(low), int(high)) for low, high in reversed(listed("sizeRange")))
        # Enumerated sizes are left to the program's own attributes, which always have them.
        return _image(text, colorspace, size, [], ranges)
    return Feature(
        text,
        tuple(map(int, listed("shape"))) or None,
        tuple(_bounds(int(low), int(high)) for low, high in listed("shapeRange")) or None,
        tuple(tuple(map(int, shape)) for shape in listed("enumeratedShapes")) or None,
        0.0 if feature.get("isOptional") == "1" else None,
    )
