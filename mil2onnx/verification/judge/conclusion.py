"""Adds up the outcomes of the trials."""

import itertools
from collections.abc import Mapping, Sequence

from ...analysis.scores import combined
from ...inputs.maker import InputMaker
from ...mil.ir import Value
from .. import budgets
from ..diagnose.blame import Blame, Converter, blame
from ..diagnose.reproducer import reproducer_of
from ..diagnose.sensitivity import measure_sensitivity
from ..examination import Examination
from ..probe.reach import reaches
from ..probe.subject import Subject
from ..probe.trial import Trial
from ..result import (
    AllRandom,
    Case,
    Cause,
    Coverage,
    CrashFailure,
    Failure,
    OpFailure,
    OutputFailure,
    OutputResult,
    OutputStatus,
    Result,
    TaskResult,
    ValueResult,
)
from .allowances import NEAR_TIE, SET_ASIDE
from .evidence import Evidence
from .triage import Outcome


def find_failure(
    subject: Subject, examination: Examination, evidence: Evidence, converter: Converter
) -> Failure | None:
    """Why the model is not verified. None if it is."""
    if failed := _failed_outcome(examination, evidence):
        return _trial_failure(subject, failed, converter)
    if not evidence.suffices(examination.evidence):
        return evidence.explain_lack(examination.evidence)
    if all(value in _rarely_drawn(examination) for value in subject.model.outputs.values()):
        return AllRandom()
    return None


def _failed_outcome(examination: Examination, evidence: Evidence) -> Outcome | None:
    """The trial to report: a located failure before any other. One that was set aside, if the rest prove nothing."""
    failed = [outcome for outcome in examination.outcomes if outcome.fails]
    if failed:
        return min(failed, key=lambda outcome: outcome.finding is None)
    if evidence.suffices(examination.evidence):
        return None
    return next((outcome for outcome in examination.outcomes if outcome.is_set_aside), None)


def _trial_failure(subject: Subject, failed: Outcome, converter: Converter) -> Failure:
    cause, trial = failed.cause, failed.trial
    assert cause is not None
    if failed.finding is not None:
        blamed = Blame(cause, failed.finding)
        if cause is Cause.MODEL:
            blamed = blame(subject, trial, failed.finding, converter)
        finding = blamed.finding
        small = reproducer_of(finding) if blamed.is_repeatable else None
        fused = finding.fused_ops()
        return OpFailure(blamed.cause, trial.label, finding.op, finding.difference, fused, blamed.pass_name, small)
    if failed.run.crash is not None:
        return CrashFailure(trial.label, failed.run.crash)

    def severity(name: str) -> tuple[bool, float]:
        difference = failed.differences[name]
        return not difference.within(subject.tolerance.limit), difference.error

    worst = max(failed.differences, key=severity)
    return OutputFailure(cause, trial.label, trial.is_users, worst, failed.differences[worst].error, failed.origin)


def conclude(
    subject: Subject, examination: Examination, evidence: Evidence, maker: InputMaker, failure: Failure | None
) -> Result:
    """The errors are those of the trial that failed, or else the worst of those that passed."""
    if failed := _failed_outcome(examination, evidence):
        reported, uninformative = [failed], {}
    else:
        reported = [*examination.passed, *examination.stand_ins]
        uninformative = evidence.uninformative(examination.evidence)
    return Result(
        provider=subject.provider.name,
        tolerance=subject.tolerance,
        failure=failure,
        coverage=None if failure else _coverage(subject, examination, evidence, maker),
        trials=tuple(outcome.trial.label for outcome in examination.outcomes),
        outputs=_output_results(subject, reported, uninformative),
        values=_value_results(subject, reported),
        placement=examination.placement,
        tasks=_task_results(subject, examination.outcomes),
    )


def _task_results(subject: Subject, outcomes: Sequence[Outcome]) -> tuple[TaskResult, ...]:
    """On the model's own text if there is one, and otherwise on all ordinary inputs, whether they pass or not."""
    on_text = [outcome for outcome in outcomes if outcome.trial.own_tokens]
    chosen = on_text or [outcome for outcome in outcomes if not outcome.trial.is_extreme]
    return tuple(
        TaskResult(name, vectors.task, score, bool(on_text))
        for name, vectors in subject.tasks.items()
        if (score := combined([outcome.scores[name] for outcome in chosen if name in outcome.scores]))
    )


def _output_results(
    subject: Subject, outcomes: Sequence[Outcome], uninformative: Mapping[str, OutputStatus]
) -> tuple[OutputResult, ...]:
    results, limit = [], subject.tolerance.limit
    for name in subject.model.outputs:
        differences = [outcome.differences[name] for outcome in outcomes if name in outcome.differences]
        if name in subject.random_outputs:
            results.append(OutputResult(name, OutputStatus.RANDOM, None, limit))
        elif differences:
            worst = max(differences, key=lambda difference: difference.error)
            status = uninformative.get(name, OutputStatus.OK) if worst.within(limit) else OutputStatus.FAILED
            results.append(OutputResult(name, status, worst, worst.allowed(limit)))
        elif name in uninformative:
            results.append(OutputResult(name, uninformative[name], None, limit))
    return tuple(results)


def _value_results(subject: Subject, outcomes: Sequence[Outcome]) -> tuple[ValueResult, ...]:
    worst_errors: dict[Value, float] = {}
    for outcome in outcomes:
        for value, error in outcome.value_errors.items():
            worst_errors[value] = max(error, worst_errors.get(value, 0.0))
    results = []
    for value, error in worst_errors.items():
        assert value.op is not None
        op_kind = value.op.kind if value in subject.model.inner else None
        results.append(ValueResult(subject.flow.position[value.op], value.source_name, op_kind, error))
    return tuple(sorted(results, key=lambda result: result.position))


def _coverage(subject: Subject, examination: Examination, evidence: Evidence, maker: InputMaker) -> Coverage:
    passed = examination.passed
    compared = {value for outcome in passed for value in outcome.value_errors}
    sizes = {tuple(outcome.trial.inputs.shapes.values()) for outcome in passed}
    is_flexible = not all(value.tensor.is_static for value in subject.flow.function.body.inputs)
    # Another device would draw other numbers, and may decide a near tie the other way.
    repeatable = [outcome.trial for outcome in passed if NEAR_TIE not in outcome.allowed]
    never_varied = evidence.uninformative(examination.evidence)
    stood_in_for = [name for name in evidence.uninformative(examination.passed_trials) if name not in never_varied]
    return Coverage(
        passed_trials=len(passed),
        inner_values=len(compared & subject.model.inner.keys()),
        allowed={row: ops for outcome in (*passed, *examination.stand_ins) for row, ops in outcome.allowed.items()},
        set_aside=tuple(
            (outcome.trial.label, SET_ASIDE[outcome.cause]) for outcome in examination.outcomes if outcome.cause
        ),
        stood_in_for=tuple(stood_in_for),
        has_random_ops=bool(subject.random_values),
        rarely_drawn=tuple(value.source_name for value in _rarely_drawn(examination)),
        hides_inner_values=examination.hides_inner_values,
        hides_layers=examination.hides_layers,
        has_untried_sizes=is_flexible and len(sizes) == 1,
        reaches=reaches(maker, examination.passed_trials),
        own_tokens=max(trial.own_tokens for trial in examination.passed_trials),
        sensitivity=measure_sensitivity(subject, examination.passed_trials),
        cases=() if subject.random_values else _cases(repeatable),
    )


def _cases(trials: Sequence[Trial]) -> tuple[Case, ...]:
    """The first, and as many more as fit."""
    totals = itertools.accumulate(trial.inputs.nbytes + trial.outputs.nbytes for trial in trials)
    count = max(1, sum(total <= budgets.CASE_BYTES for total in totals))
    return tuple((dict(trial.inputs), dict(trial.outputs)) for trial in trials[:count])


def _rarely_drawn(examination: Examination) -> tuple[Value, ...]:
    return examination.draw_check.rarely_drawn if examination.draw_check else ()
