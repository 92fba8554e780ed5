"""Gets varied values through a model's last ops, where the inputs leave an output constant or empty.

A trained detector finds nothing in noise, and a segmenter calls it all background. So both engines are given made-up
values in place of the last inner ones that did vary, and that were compared.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from .. import reference
from ..errors import RunError
from ..mil.ir import Value
from ..mil.types import Array, is_float
from . import budgets
from .compare.runs import Run, compare_run
from .examination import Examination
from .judge.evidence import Evidence
from .judge.triage import Outcome, triage
from .probe.subgraphs import Subgraph
from .probe.subject import Subject
from .probe.trial import Trial
from .result import Cause, OutputStatus


def examine_stand_ins(subject: Subject, evidence: Evidence, examination: Examination) -> Examination:
    """A trial that does not pass joins the others, so that it is reported as they are."""
    trials = examination.passed_trials
    statuses = evidence.uninformative(trials)
    names = [name for name, status in statuses.items() if status is not OutputStatus.ALL_NAN]
    names = [name for name in names if name not in subject.random_outputs]
    if not names or not trials or any(outcome.fails for outcome in examination.outcomes):
        return examination
    ending = subject.with_outputs(names)
    replaced = _last_ones(ending, _compared(subject, examination.passed) & evidence.varied_values(trials))
    if not replaced:
        return examination

    subject.progress(f"passing varied values on to '{names[0]}'")
    base = next(trial for trial in trials if trial.inner)
    own = subject.read(replaced, base.draws, base, optimize=False)
    made: list[Trial] = []
    for trial in _trials(ending, base, own):
        made.append(trial)
        if len(made) >= budgets.LEAST_STAND_INS and evidence.uninformative(trials + made).keys().isdisjoint(names):
            break
    outcomes = list(_outcomes(ending, made)) if made else []
    examination = examination.adding([outcome for outcome in outcomes if not outcome.passes])
    return replace(examination, stand_ins=tuple(outcome for outcome in outcomes if outcome.passes))


def _compared(subject: Subject, outcomes: Sequence[Outcome]) -> set[Value]:
    """The inner floats that were held to the limit for an output, and kept it on ordinary inputs."""
    ordinary = [outcome for outcome in outcomes if not outcome.trial.is_extreme] or outcomes
    errors = [pair for outcome in ordinary for pair in outcome.value_errors.items()]
    past_limit = {value for value, error in errors if error > subject.tolerance.limit}
    return {value for value, _ in errors if value in subject.model.inner and is_float(value.dtype)} - past_limit


def _last_ones(ending: Subject, candidates: Collection[Value]) -> list[Value]:
    """The last of the candidates on the way to the outputs, such that none follows from another."""
    flow, outputs = ending.flow, ending.model.outputs
    while True:
        read = (value for value in flow.cut_all(outputs, candidates).body.inputs if value in candidates)
        followers = {value: flow.descendants([value]) - {value} for value in read}
        last = [value for value, later in followers.items() if not later.isdisjoint(outputs.values())]
        dependent = set().union(*(followers[value] for value in last))
        if dependent.isdisjoint(last):
            return last
        candidates = set(candidates) - dependent


def _trials(ending: Subject, base: Trial, own: Mapping[Value, Array]) -> Iterator[Trial]:
    """Each stand-in has the shape and type of the model's own value. The reference runs from there on."""
    random = np.random.default_rng(base.seed)
    label = f"stand-ins for {' and '.join(repr(value.source_name) for value in own)}"
    part = ending.flow.cut_all(ending.model.outputs, own.keys() | base.draws.keys())
    for low, high in budgets.STAND_IN_RANGES:
        drawn = {value: random.uniform(low, high, array.shape).astype(array.dtype) for value, array in own.items()}
        given = base.draws | drawn
        with contextlib.suppress(RunError):
            outputs, _ = reference.run(part, base.inputs_of(part, given), seed=base.seed, rounded=False)
            trial = replace(base, label=label, outputs=base.inputs.results(outputs), draws=given)
            if not trial.has_nan:
                yield replace(trial, inner={}, before_decisions={}, is_users=False, is_extreme=True)


def _outcomes(ending: Subject, trials: Sequence[Trial]) -> Iterator[Outcome]:
    model = ending.model
    subgraph = Subgraph(model, model.outputs.values(), trials[0].draws, ending.provider)
    for trial in trials:
        try:
            outputs = model.by_output_name(subgraph.read(trial, trial.draws))
        except RunError as error:
            outcome = Outcome(Run(trial, crash=error.message), Cause.CRASH)
        else:
            run = Run(trial, trial.inputs.results(outputs))
            outcome = triage(ending, compare_run(ending, run, {}), has_searched=True)
        yield outcome
        if outcome.fails:
            return
