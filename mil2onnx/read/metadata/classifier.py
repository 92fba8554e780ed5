"""Classifiers, from a package or a compiled model, end in the same `classify` op."""

import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import InvalidModelError
from ...mil.build import Builder
from ...mil.description import Classifier
from ...mil.infer.arithmetic import example_count
from ...mil.ir import Function, Op, Value
from ...mil.types import TensorType
from .description import FunctionDescription, ModelDescription

_HINT = "export the model again, with one class label for each probability"


def read_classify(builder: Builder, arguments: Mapping[str, tuple[Value, ...]], result_names: list[str]) -> Op:
    """The source's own `classify` statement, whose second result is declared as a dictionary."""
    probabilities, classes = arguments.get("probabilities", ()), arguments.get("classes", ())
    labels = classes[0].constant if len(classes) == 1 else None
    if len(probabilities) != 1 or labels is None or len(result_names) != 2:
        raise InvalidModelError("classify needs 'probabilities', constant 'classes' and two results", hint=_HINT)
    return _classify(builder, probabilities[0], labels.array().ravel().tolist(), *result_names)


def restore_classify(function: Function, description: FunctionDescription, model: ModelDescription) -> None:
    """Put back the op that the compiler drops. The probabilities it took are then one of the function's outputs."""
    outputs = dict(zip(function.output_names, function.body.outputs, strict=True))
    if not outputs:
        return

    def signs_of_probabilities(name: str) -> tuple[bool, ...]:
        """The surest sign comes first."""
        type = outputs[name].tensor
        return (
            name == model.probabilities_value,
            name == description.probabilities_output,
            name not in description.outputs,
            type.is_static and type.size == len(model.labels),
        )

    operand_name = max(outputs, key=signs_of_probabilities)
    op = _classify(
        Builder(function.opset, f"function '{function.name}'"),
        outputs[operand_name],
        model.labels,
        description.label_output,
        description.probabilities_output or f"{description.label_output}_probs",
    )
    label, probabilities = op.outputs
    if operand_name not in description.outputs:
        del outputs[operand_name]
    outputs[description.label_output] = label
    if description.probabilities_output:
        outputs[description.probabilities_output] = probabilities
    function.body.ops.append(op)
    function.output_names, function.body.outputs = list(outputs), list(outputs.values())


def find_classifier(function: Function) -> Classifier | None:
    output_names = dict(zip(function.body.outputs, function.output_names, strict=True))
    for op in reversed(function.body.ops):
        if op.kind == "classify":
            label, probabilities = op.outputs
            if label in output_names:
                return Classifier(op.settings["classes"], output_names[label], output_names.get(probabilities))
    return None


def _classify(
    builder: Builder, probabilities: Value, labels: Sequence[Any], label_name: str, probabilities_name: str
) -> Op:
    dtype = _label_dtype(labels, builder.where)
    if not _has_one_for_each_label(probabilities, len(labels)):
        problem = f"there are {len(labels):,} class labels for '{probabilities.name}', which is {probabilities.type}"
        raise InvalidModelError(problem, where=builder.where, hint=_HINT)
    label_type = TensorType(dtype, (example_count(probabilities.shape, len(labels)),))
    outputs = [Value(label_name, label_type), Value(probabilities_name, probabilities.type)]
    return builder.define("classify", outputs, probabilities=probabilities, classes=tuple(labels))


def _label_dtype(labels: Sequence[Any], where: str) -> str:
    label_types = {type(label) for label in labels}
    if label_types == {str}:
        return "string"
    if label_types != {int}:
        raise InvalidModelError("class labels must be all strings or all integers", where=where, hint=_HINT)
    if min(labels) < -(2**63) or max(labels) >= 2**63:
        raise InvalidModelError("a class label does not fit in int64", where=where, hint=_HINT)
    return "int64"


def _has_one_for_each_label(probabilities: Value, label_count: int) -> bool:
    """Its last axes hold them. Any before those count examples."""
    type = probabilities.type
    if not isinstance(type, TensorType):
        return False
    fixed_sizes = list(itertools.takewhile(lambda size: isinstance(size, int), reversed(type.shape)))
    counts = list(itertools.accumulate(fixed_sizes, operator.mul, initial=1))
    if 0 in counts:
        return False
    return label_count in counts or (not type.is_static and label_count % counts[-1] == 0)
