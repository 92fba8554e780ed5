"""Works out a function's unknown sizes, and their bounds, from those of its inputs."""

from ..description import Feature
from ..ir import Function, Op
from ..limits import MAX_DIMENSION
from ..sizes import Dim, merged, unknown
from ..types import TensorType, with_new_sizes, with_shape
from . import infer
from .entries import note_entries


def reset_sizes(function: Function) -> None:
    """Gives each unknown size a new symbol. Those of the inputs have the bounds that the source declares."""
    body = function.body
    results = [value for op in body.walk() for value in op.outputs]
    for value in results + [value for block in body.blocks() for value in block.inputs]:
        value.type, value.entries = with_new_sizes(value.type), None
    _bound_inputs(function)


def _bound_inputs(function: Function) -> None:
    examples = unknown(1)
    for value in function.body.inputs:
        feature = function.input_features.get(value.name, Feature())
        sizes = [_flexible_size(feature, axis, examples) for axis in range(value.rank)]
        value.type = with_shape(value.type, merged(value.outline, sizes))


def _flexible_size(feature: Feature, axis: int, examples: Dim) -> Dim:
    if axis == feature.batch_axis:
        return examples if feature.default_value is None else unknown(1)  # an input that is left out has one
    if feature.enumerated:
        sizes = [shape[axis] for shape in feature.enumerated]
    else:
        low, high = feature.ranges[axis] if feature.ranges else (0, None)
        sizes = [low, MAX_DIMENSION if high is None else high]
    if feature.default_shape:  # exporters do not always keep it within the range
        sizes.append(feature.default_shape[axis])
    return unknown(min(sizes), max(sizes))


def refine_sizes(op: Op) -> None:
    """Call it on each op in program order."""
    if any(isinstance(value.type, TensorType) and not value.type.is_static for value in op.outputs):
        for value, shape in zip(op.outputs, infer(op), strict=True):
            if shape is not None and len(shape) == value.rank and isinstance(value.type, TensorType):
                value.type = TensorType(value.dtype, merged(value.outline, shape))
    note_entries(op)
