"""Decides what one trial shows: a pass, a wrong op, or another cause."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ...analysis.scores import Score
from ...inputs.patterns import NamedArrays
from ...inputs.work import CHEAP_WORK
from ...mil.ir import Op, Value
from .. import budgets, limits
from ..compare.measure import Difference
from ..compare.runs import Comparison, Run, output_differences
from ..probe.subject import Subject
from ..probe.trial import Trial
from ..result import Allowed, Cause
from .allowances import FP16_RANGE, NEAR_TIE, NEARLY_ZERO, SET_ASIDE
from .evidence import first_nan
from .locate import Finding, leaves_fp16_range, wrong_ops
from .magnifiers import magnified_op, overflowing_op
from .noise import noisy_outputs, output_noise
from .nonfinite import without_nans_reach
from .steadiness import is_unsteady
from .ties import replay_ties
from .unexplained import moves_as_with_noise


@dataclass(frozen=True)
class Outcome:
    """A trial passes, fails the model, or is set aside."""

    run: Run
    cause: Cause | None = None  # None if it passes
    differences: dict[str, Difference] = field(default_factory=dict)  # of the outputs, after any allowance
    value_errors: dict[Value, float] = field(default_factory=dict)
    allowed: Allowed = field(default_factory=dict)
    finding: Finding | None = None
    origin: Op | None = None  # of the NaN, the overflow or the approximation that is the cause
    scores: dict[str, Score] = field(default_factory=dict)
    was_searched: bool = False  # for a wrong op

    @property
    def trial(self) -> Trial:
        return self.run.trial

    @property
    def passes(self) -> bool:
        return self.cause is None

    @property
    def is_set_aside(self) -> bool:
        """Whether it says more about inputs of our own making than about the model."""
        if self.trial.is_users:
            return False
        if self.cause is Cause.TOO_SMALL:
            return not self.trial.has_default_shapes
        return self.cause in SET_ASIDE

    @property
    def fails(self) -> bool:
        return not self.passes and not self.is_set_aside


def triage(subject: Subject, comparison: Comparison, has_searched: bool) -> Outcome:
    """`has_searched` says whether an earlier trial was searched for a wrong op."""
    run, trial = comparison.run, comparison.run.trial
    allowed: Allowed = {}
    if tied := _after_ties(subject, comparison):
        comparison, allowed[NEAR_TIE] = tied
    value_errors = {value: difference.error for value, difference in comparison.values.items()}
    outcome = Outcome(run, None, comparison.outputs, value_errors, allowed, scores=comparison.scores)
    outputs_agree = _agree(subject, comparison.outputs)
    if outputs_agree and not _is_suspicious(subject, comparison, has_searched):
        return outcome

    if subject.model.is_ours:
        subject.progress("looking for the cause of a difference")
        outcome = replace(outcome, was_searched=True)
        outputs = {value: name for name, value in subject.model.outputs.items() if value not in comparison.observed}
        observed = comparison.observed | {value: run.outputs[name] for value, name in outputs.items()}
        most_suspects = budgets.MOST_SUSPECTS if outputs_agree and trial.work > CHEAP_WORK else None
        searched = subject
        if outputs_agree and subject.tolerance.other_ops:  # a coarse product that the outputs survive is no fault
            searched = replace(subject, tolerance=replace(subject.tolerance, op_limit=math.inf))
        # Nor is a value beyond fp16's range, such as a mask's.
        may_leave_range = outputs_agree and subject.model.record.options.precision == "fp16"
        for finding in wrong_ops(searched, trial, observed, most_suspects, allowed):
            if not (may_leave_range and leaves_fp16_range(finding)):
                return replace(outcome, cause=Cause.MODEL, finding=finding)
            allowed[FP16_RANGE] = ()
    return outcome if outputs_agree else _explain_outputs(subject, comparison, outcome)


def _after_ties(subject: Subject, comparison: Comparison) -> tuple[Comparison, tuple[Op, ...]] | None:
    """The comparison with a reference that decides near ties as the model did, and the ops that it changes."""
    run, dependent = comparison.run, subject.decisions.dependent
    errors = _errors_past_limit(subject, comparison.outputs)
    if not errors or not dependent.issuperset(subject.model.outputs[name] for name in errors):
        return None
    if all(value in comparison.values and not comparison.values[value].error for value in subject.decisions.slices):
        return None
    subject.progress("looking for near ties")
    replay = replay_ties(subject, comparison)
    if replay is None:
        return None
    differences = output_differences(subject, run.outputs, replay.reference_outputs)
    if not _agree(subject, differences):
        # Showing its decisions changes how the runtime fuses a model, and with that, how ties fall.
        differences = output_differences(subject, replay.model_outputs, replay.reference_outputs)
        if not _agree(subject, differences) or not _moves_as_with_noise(subject, run, errors):
            return None
    for name in errors:  # what was taken over from the model has no error of its own
        if not differences[name].must_be_exact and differences[name].error < replay.operand_error:
            differences[name] = Difference(replay.operand_error, None)
    values = {value: measured for value, measured in comparison.values.items() if value not in dependent}
    values |= replay.values | {subject.model.outputs[name]: measured for name, measured in differences.items()}
    return replace(comparison, outputs=differences, values=values), replay.flipped


def _moves_as_with_noise(subject: Subject, run: Run, names: Iterable[str]) -> bool:
    noisy_runs, wanted = noisy_outputs(subject, run.trial), run.trial.outputs
    return all(
        moves_as_with_noise(run.outputs[name], wanted[name], [noisy[name] for noisy in noisy_runs], subject.tolerance)
        for name in names
    )


def _errors_past_limit(subject: Subject, differences: Mapping[str, Difference]) -> dict[str, float]:
    limit = subject.tolerance.limit
    return {name: difference.error for name, difference in differences.items() if not difference.within(limit)}


def _is_within(errors: Mapping[str, float], noise: Mapping[str, float], margin: float = limits.NOISE_MARGIN) -> bool:
    return all(error <= margin * noise[name] for name, error in errors.items())


def _agree(subject: Subject, differences: Mapping[str, Difference]) -> bool:
    return all(difference.within(subject.tolerance.limit) for difference in differences.values())


def _is_suspicious(subject: Subject, comparison: Comparison, has_searched: bool) -> bool:
    """Whether the inner values are worth a search for a wrong op that the outputs hide."""
    tolerance = subject.tolerance
    is_large = comparison.run.trial.work > budgets.LARGE_WORK
    if tolerance.is_lossy:
        # The mode's own error hides any other, so all but a large model is searched once whatever its values show.
        return not has_searched and not is_large
    if is_large and has_searched:
        return False
    limit = max(tolerance.op_limit, budgets.LARGE_MODEL_SUSPICION) if is_large else tolerance.op_limit
    differences = comparison.values.values()
    return not all(difference.within(limit) for difference in differences) or _jumps(differences, tolerance)


def _jumps(differences: Iterable[Difference], tolerance: limits.Tolerance) -> bool:
    errors = [difference.error for difference in differences]
    largest_before = itertools.accumulate(errors, max, initial=0.0)
    return any(
        error > max(tolerance.suspect_limit, limits.JUMP * before)
        for error, before in zip(errors, largest_before, strict=False)
    )


def _explain_outputs(subject: Subject, comparison: Comparison, outcome: Outcome) -> Outcome:
    """The outputs are past the limit, though no op is wrong. An allowance may cover that; otherwise find the cause."""
    trial, tolerance = outcome.trial, subject.tolerance
    if subject.model.is_ours:
        differences = output_differences(subject, outcome.run.outputs, trial.outputs, tolerance.near_zero)
        if _agree(subject, differences):
            return replace(outcome, differences=differences, allowed=outcome.allowed | {NEARLY_ZERO: ()})
    if tolerance.is_lossy:
        return replace(outcome, cause=Cause.EXTREME if trial.is_extreme else Cause.ROUNDING)

    subject.progress("measuring how the source amplifies rounding")
    errors = _errors_past_limit(subject, outcome.differences)
    if is_unsteady(subject, trial, errors):
        return replace(outcome, cause=Cause.UNSTEADY)
    if not subject.model.is_ours:
        return replace(outcome, cause=Cause.FOREIGN)
    if (nan_op := first_nan(subject.flow.function, trial)) and _agrees_beyond_nans_reach(subject, outcome.run):
        return replace(outcome, cause=Cause.NAN, origin=nan_op)
    if overflowing := overflowing_op(subject, comparison):
        return replace(outcome, cause=Cause.OVERFLOW, origin=overflowing)
    if approximated := magnified_op(subject, comparison):
        return replace(outcome, cause=Cause.APPROXIMATION, origin=approximated)
    noise = output_noise(subject, trial)
    if trial.is_extreme and tolerance.rounding > limits.FP32_ROUNDING and _is_within(errors, noise):
        return replace(outcome, cause=Cause.EXTREME)
    if _is_right_unfused(subject, trial):
        return replace(outcome, cause=Cause.FUSION)
    is_rounding = _is_within(errors, noise, limits.FAR_BEYOND_NOISE)
    return replace(outcome, cause=Cause.ROUNDING if is_rounding else Cause.UNLOCATED)


def _agrees_beyond_nans_reach(subject: Subject, run: Run) -> bool:
    trial = run.trial
    mended = without_nans_reach(lambda tap: subject.reference_outputs(trial, tap=tap), run.outputs, trial.outputs)
    return _agree(subject, output_differences(subject, NamedArrays(mended), trial.outputs))


def _is_right_unfused(subject: Subject, trial: Trial) -> bool:
    model = subject.model
    unfused = subject.on_cpu().read(model.outputs.values(), trial.draws, trial, optimize=False)
    return _agree(subject, output_differences(subject, NamedArrays(model.by_output_name(unfused)), trial.outputs))
