"""Decides what one trial shows: a pass, a wrong op, or another cause."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ...mil.ir import Op, Value
from .. import policy
from ..compare.measure import FP16_MAX, Difference, Overflow
from ..compare.runs import Comparison, Run, output_differences
from ..inputs.evidence import first_nan
from ..result import Allowance, Cause, NearTie, NearZero
from ..subject import Subject
from ..trial import Trial
from .locate import Finding, find_wrong_op
from .noise import output_noise
from .ties import replay_ties


@dataclass(frozen=True)
class Outcome:
    """A trial passes, fails the model, or is set aside."""

    run: Run
    cause: Cause | None = None  # None if it passes
    differences: dict[str, Difference] = field(default_factory=dict)  # of the outputs, after any allowance
    value_errors: dict[Value, float] = field(default_factory=dict)
    allowance: Allowance | None = None
    finding: Finding | None = None
    first_nan: Op | None = None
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
        if self.cause is Cause.ROUNDING:
            return self.trial.is_extreme
        return self.cause in (Cause.UNSTEADY, Cause.NAN, Cause.TOO_SMALL)

    @property
    def fails(self) -> bool:
        return not self.passes and not self.is_set_aside


def triage(subject: Subject, comparison: Comparison, has_searched: bool) -> Outcome:
    """`has_searched` says whether an earlier trial was searched for a wrong op."""
    run, trial = comparison.run, comparison.run.trial
    value_errors = {value: difference.error for value, difference in comparison.values.items()}
    outcome = Outcome(run, None, comparison.outputs, value_errors)
    outputs_agree = _agree(subject, comparison.outputs)
    if outputs_agree:
        if not trial.is_extreme and (overflow := _fp16_overflow(subject, comparison)):
            return replace(outcome, cause=Cause.FP16_RANGE, finding=overflow)
        if not _is_suspicious(subject, comparison, has_searched):
            return outcome

    if subject.model.is_ours:
        subject.progress("looking for the cause of a difference")
        outcome = replace(outcome, was_searched=True)
        observed = comparison.observed or {value: run.outputs[name] for name, value in subject.model.outputs.items()}
        most_suspects = policy.MOST_SUSPECTS if outputs_agree and trial.work > policy.CHEAP_WORK else None
        if finding := find_wrong_op(subject, trial, observed, most_suspects):
            return replace(outcome, cause=Cause.MODEL, finding=finding)
    return outcome if outputs_agree else _explain_outputs(subject, outcome)


def _agree(subject: Subject, differences: Mapping[str, Difference]) -> bool:
    return all(difference.within(subject.tolerance.limit) for difference in differences.values())


def _is_suspicious(subject: Subject, comparison: Comparison, has_searched: bool) -> bool:
    """Whether the inner values are worth a search for a wrong op that the outputs hide."""
    tolerance = subject.tolerance
    is_large = comparison.run.trial.work > policy.LARGE_WORK
    if tolerance.is_lossy or (is_large and has_searched):
        return False
    limit = max(tolerance.op_limit, policy.LARGE_MODEL_SUSPICION) if is_large else tolerance.op_limit
    differences = comparison.values.values()
    return not all(difference.within(limit) for difference in differences) or _jumps(differences, tolerance)


def _jumps(differences: Iterable[Difference], tolerance: policy.Tolerance) -> bool:
    errors = [difference.error for difference in differences]
    largest_before = itertools.accumulate(errors, max, initial=0.0)
    return any(
        error > max(tolerance.suspect_limit, policy.JUMP * before)
        for error, before in zip(errors, largest_before, strict=False)
    )


def _fp16_overflow(subject: Subject, comparison: Comparison) -> Finding | None:
    """The CPU provider computes fp16 ops in fp32, so its outputs can be right where a GPU's would be infinite."""
    model, trial, observed = subject.model, comparison.run.trial, comparison.observed
    if model.record.options.precision != "fp16":
        return None
    for value, want in trial.inner.items():
        # Where the source itself has fp16, an overflow is the fault of the inputs.
        if value.dtype == "fp32" and value in observed and model.computes_in_fp16(value, observed[value]):
            # Only upwards: minus infinity is how a mask works.
            largest = float(want[want < math.inf].max(initial=0))
            if largest > FP16_MAX:
                return Finding.at(subject, value, trial.inner, Difference(math.inf, Overflow(largest)))
    return None


def _explain_outputs(subject: Subject, outcome: Outcome) -> Outcome:
    """The outputs are past the limit, though no op is wrong. An allowance may cover that; otherwise find the cause."""
    trial, outputs = outcome.trial, outcome.run.outputs
    if subject.model.is_ours:
        differences = output_differences(subject, outputs, trial.outputs, policy.NEAR_ZERO)
        if _agree(subject, differences):
            return replace(outcome, differences=differences, allowance=NearZero())

    replay = replay_ties(subject, trial)
    if replay:
        differences = output_differences(subject, outputs, replay.reference_outputs)
        if _agree(subject, differences):
            return replace(outcome, differences=differences, allowance=NearTie(replay.flipped))

    subject.progress("measuring how the source amplifies rounding")
    noise = output_noise(subject, trial)
    limit = subject.tolerance.limit
    errors = {
        name: difference.error for name, difference in outcome.differences.items() if not difference.within(limit)
    }
    is_noise = all(error <= policy.NOISE_MARGIN * noise[name] for name, error in errors.items())
    # Showing its decisions changes how the runtime fuses a model, and with that, how ties fall.
    if is_noise and replay and replay.dependent_outputs.issuperset(errors):
        differences = output_differences(subject, replay.model_outputs, replay.reference_outputs)
        if _agree(subject, differences):
            return replace(outcome, differences=differences, allowance=NearTie(replay.flipped))

    if subject.tolerance.is_lossy:
        return replace(outcome, cause=Cause.ROUNDING)
    if is_noise:
        return replace(outcome, cause=Cause.UNSTEADY)
    if not subject.model.is_ours:
        return replace(outcome, cause=Cause.FOREIGN)
    if nan_op := first_nan(subject.flow.function, trial):
        return replace(outcome, cause=Cause.NAN, first_nan=nan_op)
    if _is_right_unfused(subject, trial):
        return replace(outcome, cause=Cause.FUSION)
    if any(error > policy.FAR_BEYOND_NOISE * noise[name] for name, error in errors.items()):
        return replace(outcome, cause=Cause.UNLOCATED)
    return replace(outcome, cause=Cause.ROUNDING)


def _is_right_unfused(subject: Subject, trial: Trial) -> bool:
    model = subject.model
    unfused = subject.on_cpu().read(model.outputs.values(), trial.draws, trial, optimize=False)
    return _agree(subject, output_differences(subject, model.by_output_name(unfused), trial.outputs))
