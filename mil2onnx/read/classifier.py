"""Classifiers, from a package or a compiled model, end in the same `classify` op."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import InvalidModelError
from ..mil.build import Builder
from ..mil.description import Classifier
from ..mil.ir import Function, Op, Value
from ..mil.types import TensorType
from .description import Description, Signature

_HINT = "export the model again, with one class label for each probability"


def bind_classify(arguments: Mapping[str, tuple[Value, ...]], names: list[str], opset: int, where: str) -> Op:
    """The source's own `classify`, whose second result is a dictionary."""
    given, classes = arguments.get("probabilities", ()), arguments.get("classes", ())
    if len(given) != 1 or len(classes) != 1 or classes[0].constant is None or len(names) != 2:
        raise InvalidModelError("classify needs 'probabilities', constant 'classes' and two results", hint=_HINT)
    return _classify(given[0], classes[0].constant.array().ravel().tolist(), names, opset, where)


def _classify(probabilities: Value, labels: Sequence[Any], names: list[str], opset: int, where: str) -> Op:
    type = probabilities.type
    if not labels or {label.__class__ for label in labels} not in ({str}, {int}):
        raise InvalidModelError("class labels must be all strings or all integers", where=where, hint=_HINT)
    if isinstance(labels[0], int) and not -(2**63) <= min(labels) <= max(labels) < 2**63:
        raise InvalidModelError("a class label does not fit in int64", where=where, hint=_HINT)
    if not isinstance(type, TensorType) or (type.is_static and (not type.size or type.size % len(labels))):
        problem = f"there are {len(labels):,} class labels for '{probabilities.name}', which is {type}"
        raise InvalidModelError(problem, where=where, hint=_HINT)
    label = TensorType("string" if isinstance(labels[0], str) else "int64", (1,))
    outputs = [Value(names[0], label), Value(names[1], type)]
    return Builder(opset, where).define("classify", outputs, probabilities=probabilities, classes=tuple(labels))


def restore_classify(function: Function, described: Description, signature: Signature) -> None:
    """Put back the op that the compiler drops. The probabilities it took are then one of the function's outputs."""
    outputs = dict(zip(function.output_names, function.body.outputs, strict=True))
    label, scores = signature.label, signature.scores

    def likelihood(name: str) -> tuple[bool, ...]:
        type = outputs[name].tensor
        fits = type.is_static and type.size == len(described.labels)
        return name == described.probabilities, name == scores, name not in signature.outputs, fits

    if not outputs:
        return
    source = max(outputs, key=likelihood)
    names = [label, scores or f"{label}_probs"]
    op = _classify(outputs[source], described.labels, names, function.opset, f"function '{function.name}'")
    if source not in signature.outputs:
        del outputs[source]
    outputs[label] = op.outputs[0]
    if scores:
        outputs[scores] = op.outputs[1]
    function.body.ops.append(op)
    function.output_names, function.body.outputs = list(outputs), list(outputs.values())


def find_classifier(function: Function) -> Classifier | None:
    names = dict(zip(function.body.outputs, function.output_names, strict=True))
    for op in reversed(function.body.ops):
        if op.kind == "classify" and op.outputs[0] in names:
            return Classifier(op.settings["classes"], names[op.outputs[0]], names.get(op.outputs[1]))
    return None
