"""Brings what is said about a function's inputs and outputs into line with its declared types."""

from dataclasses import replace
from typing import Any

from ..errors import InvalidModelError
from ..mil import limits
from ..mil.description import Feature
from ..mil.ir import Function
from ..mil.types import StateType, TensorType
from .description import Signature
from .literals import read_number
from .syntax import tensor_type


def from_attributes(attributes: dict[str, Any]) -> dict[str, Feature]:
    """The flexible shapes and default values that the compiler writes on a function."""
    found: dict[str, dict[str, Any]] = {}
    try:
        flexible = dict(attributes.get("FlexibleShapeInformation", ()))
        for name, shape in flexible.get("DefaultShapes", ()):
            found.setdefault(str(name), {})["default_shape"] = tuple(map(int, shape))
        for name, axes in flexible.get("RangeDims", ()):
            ranges = tuple((int(low), None if int(high) < 0 else int(high)) for low, high in axes)
            found.setdefault(str(name), {})["ranges"] = ranges
        for _, combination in flexible.get("EnumeratedShapes", ()):
            for name, shape in combination:
                fields = found.setdefault(str(name), {})
                fields["enumerated"] = (*fields.get("enumerated", ()), tuple(map(int, shape)))
        for name, word in attributes.get("CoreML_InputDefaultValues", ()):
            found.setdefault(str(name), {})["default_value"] = read_number(word, "fp32")
    except (TypeError, ValueError, AttributeError, RecursionError):
        hint = "copy the model again, or delete the attribute and pass `shape`"
        raise InvalidModelError("the function's flexible shapes or default values are malformed", hint=hint) from None
    return {name: Feature(**fields) for name, fields in found.items()}


def describe(function: Function, signature: Signature) -> None:
    """Order the inputs and outputs as their author did, and give them their features."""
    order = {name: index for index, name in enumerate(signature.inputs)}
    inputs = function.body.inputs
    inputs.sort(key=lambda value: (isinstance(value.type, StateType), order.get(value.name, len(order))))
    features = {}
    for value in inputs:
        merged = _merge(function.input_features.get(value.name), signature.inputs.get(value.name))
        features[value.name] = _fit(merged, value.tensor)
    if len({len(feature.enumerated) for feature in features.values() if feature.enumerated}) > 1:
        features = {name: _as_ranges(feature) for name, feature in features.items()}
    function.input_features = {name: feature for name, feature in features.items() if feature != Feature()}

    outputs = dict(zip(function.output_names, function.body.outputs, strict=True))
    if signature.outputs and signature.outputs.keys() <= outputs.keys():
        outputs = {name: outputs[name] for name in signature.outputs}
    function.output_names, function.body.outputs = list(outputs), list(outputs.values())
    features = {}
    for name, value in outputs.items():
        merged = _merge(function.output_features.get(name), signature.outputs.get(name))
        features[name] = Feature(merged.description, image=merged.image if value.rank == 4 else None)
    function.output_features = {name: feature for name, feature in features.items() if feature != Feature()}


def _merge(own: Feature | None, described: Feature | None) -> Feature:
    """The program's own attributes are the more exact on shapes and defaults."""
    if own is None or described is None:
        return own or described or Feature()
    shapes = own if own.ranges or own.enumerated else described
    return replace(
        shapes,
        description=described.description or own.description,
        default_value=described.default_value if own.default_value is None else own.default_value,
        image=described.image or own.image,
    )


def _fit(feature: Feature, type: TensorType) -> Feature:
    """An axis that the program declares fixed stays fixed: every type after it was worked out for that size."""
    feature = replace(feature, image=feature.image if type.rank == 4 else None)
    if type.is_static:
        return replace(feature, default_shape=None, ranges=None, enumerated=None)

    def admitted(shape: tuple[int, ...] | None) -> bool:
        return shape is not None and type.admits(shape) and min(shape) >= 0 and bool(tensor_type(type.dtype, shape))

    # The compiler lists three channels for a grayscale image.
    listed = [
        tuple(n if size is None else size for size, n in zip(type.shape, shape, strict=True))
        for shape in feature.enumerated or ()
        if len(shape) == type.rank
    ]
    enumerated = tuple(filter(admitted, listed)) or None
    ranges = None
    if feature.ranges and len(feature.ranges) == type.rank and not enumerated:
        ranges = tuple(
            (size, size)
            if size is not None
            else (low, high if high is not None and high < limits.MAX_DIMENSION else None)
            for size, (low, high) in zip(type.shape, feature.ranges, strict=True)
        )
        for low, high in ranges:
            if not 0 <= low <= (limits.MAX_DIMENSION if high is None else high):
                problem = f"an input of type {type} allows sizes from {low} to {high}"
                raise InvalidModelError(problem, hint="export the model again with a valid range")
    default = feature.default_shape if admitted(feature.default_shape) else enumerated[0] if enumerated else None
    return replace(feature, default_shape=default, ranges=ranges, enumerated=enumerated)


def _as_ranges(feature: Feature) -> Feature:
    """For enumerations of different lengths, whose entries cannot go together."""
    if not feature.enumerated:
        return feature
    ranges = tuple((min(sizes), max(sizes)) for sizes in zip(*feature.enumerated, strict=True))
    return replace(feature, enumerated=None, ranges=ranges)
