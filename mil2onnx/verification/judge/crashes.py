"""Finds out why ONNX Runtime stopped on a trial that the reference ran."""

import contextlib
import math
import re
from collections.abc import Mapping

from ... import reference
from ...analysis.slices import Flow
from ...errors import RunError
from ...mil.ir import Function, Op, Value
from ...mil.traits import Trait
from ...mil.types import Array
from ..compare.measure import Crash, Difference
from ..compare.runs import Run
from ..probe.subject import Subject
from ..result import Cause
from .locate import Finding, find_wrong_op
from .triage import Outcome

_NODE_IN_MESSAGE = re.compile(r"Name:'(?P<node>.*?)' Status Message")


def diagnose_crash(subject: Subject, run: Run, message: str) -> Outcome:
    """The node that stops may be the victim of an earlier one, so the values before it are searched first."""
    model, trial = subject.model, run.trial
    match = _NODE_IN_MESSAGE.search(message)
    value = model.first_value_after(match["node"]) if match and model.is_ours else None
    if value is None:
        return Outcome(run, Cause.CRASH)

    part = subject.flow.cut(value, model.inner)
    operands = [operand for operand in part.body.inputs if operand in model.inner]
    observed: dict[Value, Array] = {}
    if operands:
        with contextlib.suppress(RunError):
            observed = subject.read(operands, trial.draws, trial, optimize=False)
            if earlier := find_wrong_op(subject, trial, observed):
                return Outcome(run, Cause.MODEL, finding=earlier)

    inputs = dict(trial.inputs) | {operand.name: array for operand, array in observed.items()}
    finding = Finding(value, part, observed, inputs, Difference(math.inf, Crash(message)))
    cause = Cause.TOO_SMALL if _is_too_small(subject.flow, part, inputs) else Cause.CRASH
    return Outcome(run, cause, finding=finding)


def _is_too_small(flow: Flow, part: Function, inputs: Mapping[str, Array]) -> bool:
    """Whether flexible sizes have left an op of a slice with nothing, or with less than it must mirror.

    NumPy answers in such cases, though Core ML need not.
    """
    if any(value.name not in inputs for value in part.body.inputs):
        return False
    shapes = {value: inputs[value.name].shape for value in part.body.inputs}

    def record_shape(value: Value, array: Array) -> None:
        shapes[value] = array.shape

    with contextlib.suppress(RunError):
        reference.run(part, inputs, watch=record_shape)
    if any(_mirrors_too_much(op, shapes) for op in part.body.ops):
        return True
    # Finding nothing is an ordinary result, which a model must survive.
    searches = [op for op in flow.function.body.ops if op.has(Trait.SUPPRESSES) or op.kind == "non_zero"]
    may_be_empty = flow.descendants(value for op in searches for value in op.outputs)
    return any(0 in shape and 0 not in value.shape and value not in may_be_empty for value, shape in shapes.items())


def _mirrors_too_much(op: Op, shapes: Mapping[Value, tuple[int, ...]]) -> bool:
    if op.kind != "pad" or op.settings["mode"] != "reflect" or op["x"] not in shapes or op.output not in shapes:
        return False
    sizes = zip(op["x"].outline, shapes[op["x"]], shapes[op.output], strict=True)
    return any(declared is None and padded >= 2 * unpadded for declared, unpadded, padded in sizes)
