"""Tells whether outputs differ only because a discontinuous op went the other way on a near tie.

This takes one run of the model, one of the reference from its first decision on, and a check of each op that flipped.
"""

from dataclasses import dataclass

from ... import reference
from ...analysis.slices import computing_op
from ...errors import RunError
from ...inputs.patterns import NamedArrays
from ...mil.ir import Function, Op, Value
from ...mil.types import Array
from ..compare.measure import Difference, inner_difference
from ..compare.runs import Comparison
from ..probe.decisions import may_differ
from ..probe.subject import Subject
from ..probe.trial import Trial
from .locate import slice_error


@dataclass(frozen=True)
class Replay:
    """A run of the reference that decides every near tie as the model did."""

    flipped: tuple[Op, ...]  # the ops that went the other way
    operand_error: float  # the largest in what they were given
    reference_outputs: NamedArrays
    model_outputs: NamedArrays  # from the run that showed its decisions
    values: dict[Value, Difference]  # of the inner values that follow from the decisions


def replay_ties(subject: Subject, comparison: Comparison) -> Replay | None:
    """None if a decision is wrong for the model's own operands, or those are past the limit."""
    model, decisions, trial = subject.model, subject.decisions, comparison.run.trial
    shown = decisions.slices.keys() | decisions.operands
    try:
        wanted = [value for value in model.inner if value in shown] + list(model.outputs.values())
        observed = subject.read(wanted, trial.draws, trial)
        replayer = _Replayer(subject, comparison, observed)
        outputs = replayer.run()
    except RunError:
        return None
    parts = [decisions.slices[value] for value in replayer.flipped]
    operands = {value for part in parts for value in part.body.inputs if value in replayer.operands}
    differences = [replayer.operands[value] for value in operands]
    if not all(measured.within(subject.tolerance.limit) for measured in differences):
        return None
    if not all(_is_right(subject, trial, part, observed) for part in parts):
        return None
    return Replay(
        flipped=tuple(dict.fromkeys(map(_deciding_op, parts))),
        operand_error=max((measured.error for measured in differences), default=0.0),
        reference_outputs=NamedArrays(trial.outputs.stored | trial.inputs.results(outputs).stored),
        model_outputs=trial.inputs.results(model.by_output_name(observed)),
        values=replayer.values,
    )


class _Replayer:
    def __init__(self, subject: Subject, comparison: Comparison, observed: dict[Value, Array]) -> None:
        self._subject, self._comparison, self._observed = subject, comparison, observed
        self._trial = comparison.run.trial
        self.flipped: list[Value] = []
        self.operands = {
            value: inner_difference(observed[value], want) for value, want in self._trial.before_decisions.items()
        }
        self.values: dict[Value, Difference] = {}

    def run(self) -> dict[str, Array]:
        """The outputs that depend on a decision."""
        subject, trial = self._subject, self._trial
        outputs = {name: value for name, value in subject.model.outputs.items() if value in subject.decisions.dependent}
        known = trial.before_decisions | trial.draws
        part = subject.flow.cut_all(outputs, known)
        inputs = trial.inputs_of(part, known)
        return reference.run(part, inputs, watch=self._take_decisions, seed=trial.seed, rounded=False)[0]

    def _take_decisions(self, value: Value, want: Array) -> Array | None:
        decisions, tolerance = self._subject.decisions, self._subject.tolerance
        if value in self._trial.draws:
            return self._trial.draws[value]
        if value in decisions.slices:
            got = self._observed[value]
            measured = inner_difference(got, want)
            if not measured.within(min(tolerance.op_limit, tolerance.limit)):
                self.flipped.append(value)
            # Even one small step, such as a quantizer's, is taken over: later ones would multiply it.
            return got if measured.error and value.tensor.admits(got.shape) else None
        if value in decisions.operands:
            self.operands[value] = inner_difference(self._observed[value], want)
        if value in decisions.dependent and value in self._comparison.observed and value in self._subject.model.inner:
            self.values[value] = inner_difference(self._comparison.observed[value], want)
        return None


def _is_right(subject: Subject, trial: Trial, part: Function, observed: dict[Value, Array]) -> bool:
    (decision,) = part.body.outputs
    known = {value: observed[value] for value in part.body.inputs if value in observed}
    try:
        return slice_error(part, trial.inputs_of(part, known), known, observed[decision], subject) is None
    except RunError:
        return False


def _deciding_op(part: Function) -> Op:
    return next(filter(may_differ, part.body.ops), computing_op(part))
