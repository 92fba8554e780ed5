"""Brings what is said about a function's inputs and outputs into line with its declared types."""

from dataclasses import replace

from ...errors import InvalidModelError
from ...mil import limits
from ...mil.description import Feature
from ...mil.ir import Function
from ...mil.types import StateType, TensorType
from ..declared_types import checked_tensor_type
from .description import FunctionDescription, SizeRange

_IMAGE_RANK = 4


def describe_inputs(function: Function, description: FunctionDescription) -> None:
    """Order the inputs as their author did, states last, and give them their features."""
    position = {name: index for index, name in enumerate(description.inputs)}
    inputs = function.body.inputs
    inputs.sort(key=lambda value: (isinstance(value.type, StateType), position.get(value.name, len(position))))
    features = {}
    for value in inputs:
        feature = _merged(function.input_features.get(value.name), description.inputs.get(value.name))
        features[value.name] = _fitted(feature, value.tensor)
    enumeration_lengths = {len(feature.enumerated) for feature in features.values() if feature.enumerated}
    if len(enumeration_lengths) > 1:  # their entries cannot go together
        features = {name: _enumeration_as_ranges(feature) for name, feature in features.items()}
    function.input_features = _without_empty(features)


def describe_outputs(function: Function, description: FunctionDescription) -> None:
    """Keep the outputs that the author lists, in that order, and give them their features."""
    outputs = dict(zip(function.output_names, function.body.outputs, strict=True))
    if description.outputs and description.outputs.keys() <= outputs.keys():
        outputs = {name: outputs[name] for name in description.outputs}
    function.output_names, function.body.outputs = list(outputs), list(outputs.values())
    features = {}
    for name, value in outputs.items():
        feature = _merged(function.output_features.get(name), description.outputs.get(name))
        image = feature.image if value.rank == _IMAGE_RANK else None
        features[name] = Feature(
            feature.description, image=image, declared_rank=feature.declared_rank, column=feature.column
        )
    function.output_features = _without_empty(features)


def _without_empty(features: dict[str, Feature]) -> dict[str, Feature]:
    return {name: feature for name, feature in features.items() if feature != Feature()}


def _merged(from_program: Feature | None, from_description: Feature | None) -> Feature:
    """The program's own attributes are the more exact on shapes and defaults."""
    if from_program is None or from_description is None:
        return from_program or from_description or Feature()
    if from_program.column:
        return replace(from_program, description=from_description.description or from_program.description)
    has_shapes = from_program.ranges or from_program.enumerated
    has_default = from_program.default_value is not None
    return replace(
        from_program if has_shapes else from_description,
        description=from_description.description or from_program.description,
        default_value=from_program.default_value if has_default else from_description.default_value,
        image=from_description.image or from_program.image,
        declared_rank=from_program.declared_rank,
    )


def _fitted(feature: Feature, type: TensorType) -> Feature:
    """An axis that the program declares fixed stays fixed: every type after it was worked out for that size."""
    if type.rank != _IMAGE_RANK:
        feature = replace(feature, image=None)
    if type.is_static:
        return replace(feature, default_shape=None, ranges=None, enumerated=None)
    enumerated = _fitted_enumeration(feature, type)
    ranges = None if enumerated else _fitted_ranges(feature, type)
    default_shape = feature.default_shape
    if default_shape is None or not _is_valid_shape(default_shape, type):
        default_shape = enumerated[0] if enumerated else None
    return replace(feature, default_shape=default_shape, ranges=ranges, enumerated=enumerated)


def _is_valid_shape(shape: tuple[int, ...], type: TensorType) -> bool:
    """A shape that is past the limits is refused, not just invalid."""
    if not type.admits(shape) or min(shape) < 0:
        return False
    checked_tensor_type(type.dtype, shape)
    return True


def _fitted_enumeration(feature: Feature, type: TensorType) -> tuple[tuple[int, ...], ...] | None:
    shapes = []
    for listed in feature.enumerated or ():
        if len(listed) != type.rank:
            continue
        # The declared size wins, as the compiler lists three channels for a grayscale image.
        shape = tuple(size if fixed is None else fixed for fixed, size in zip(type.outline, listed, strict=True))
        if _is_valid_shape(shape, type):
            shapes.append(shape)
    return tuple(shapes) or None


def _fitted_ranges(feature: Feature, type: TensorType) -> tuple[SizeRange, ...] | None:
    if not feature.ranges or len(feature.ranges) != type.rank:
        return None
    ranges: list[SizeRange] = []
    for fixed, (low, high) in zip(type.outline, feature.ranges, strict=True):
        if fixed is not None:
            low = high = fixed
        elif high is not None and high >= limits.MAX_DIMENSION:
            high = None
        largest = limits.MAX_DIMENSION if high is None else high
        if not 0 <= low <= largest:
            problem = f"an input of type {type} allows sizes from {low} to {high}"
            raise InvalidModelError(problem, hint="export the model again with a valid range")
        ranges.append((low, high))
    return tuple(ranges)


def _enumeration_as_ranges(feature: Feature) -> Feature:
    if not feature.enumerated:
        return feature
    ranges = tuple((min(sizes), max(sizes)) for sizes in zip(*feature.enumerated, strict=True))
    return replace(feature, enumerated=None, ranges=ranges)
