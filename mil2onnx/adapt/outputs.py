"""`--keep`: chooses a function's outputs, from its own and from its inner values."""

import difflib
from collections.abc import Sequence
from dataclasses import replace

from ..errors import UsageError
from ..mil.dataflow import remove_dead
from ..mil.description import Classifier
from ..mil.ir import Function, Value
from ..mil.types import BITS, TensorType


def kept(function: Function, names: Sequence[str]) -> Function:
    """A copy with these outputs, and without the ops that only others needed. Its inputs and states all stay."""
    function = function.copy()
    outputs = dict(zip(function.output_names, function.body.outputs, strict=True))
    function.body.outputs = [outputs.get(name) or _inner_value(function, name) for name in names]
    remove_dead(function.body)
    detector = function.detector
    has_boxes = detector is not None and {detector.confidence_output, detector.coordinates_output} <= set(names)
    return replace(
        function,
        output_names=list(names),
        output_features={name: feature for name, feature in function.output_features.items() if name in names},
        classifier=function.classifier and _kept_classifier(function.classifier, names),
        detector=detector if has_boxes else None,
    )


def _kept_classifier(classifier: Classifier, names: Sequence[str]) -> Classifier | None:
    label = classifier.label_output if classifier.label_output in names else None
    probabilities = classifier.probabilities_output if classifier.probabilities_output in names else None
    return Classifier(classifier.labels, label, probabilities) if label or probabilities else None


def _inner_value(function: Function, name: str) -> Value:
    computed = [value for op in function.body.ops for value in op.outputs if value.origin is None]
    matches = [value for value in computed if value.name == name]
    if problem := _why_not(function, name, matches):
        similar = difflib.get_close_matches(name, {value.name for value in computed} - {name})
        hint = f"the outputs are {', '.join(function.output_names)}"
        hint += f"; inner values with a similar name are {', '.join(similar)}" if similar else ""
        raise UsageError(f"cannot keep '{name}': {problem}", hint=hint)
    return matches[0]


def _why_not(function: Function, name: str, matches: list[Value]) -> str | None:
    if any(value.name == name for value in function.body.inputs):
        return "it is an input or a state"
    if len(matches) > 1:
        places = ", ".join(value.op.where for value in matches if value.op)
        return f"{len(matches)} values have that name, at {places}"
    if matches:
        type = matches[0].type
        is_held = isinstance(type, TensorType) and (type.dtype in ("bool", "string") or BITS[type.dtype] >= 8)
        return None if is_held else f"it is {type}, which an output cannot be"
    if any(value.name == name for op in function.body.walk() for value in op.outputs if value.origin is None):
        return "it exists only inside a branch or a loop"
    return f"'{function.name}' computes no value of that name"
