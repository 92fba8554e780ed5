"""Takes batches of trials through the steps, until they show a failure or prove enough."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..inputs.work import CHEAP_WORK
from ..runtime.providers import CPU
from ..runtime.session import Placement
from . import budgets
from .compare.draws import DrawCheck, check_draws
from .compare.runs import Run, compare, run_model
from .judge.crashes import diagnose_crash
from .judge.evidence import Evidence
from .judge.locate import Finding
from .judge.triage import Outcome, triage
from .probe.batches import next_batch
from .probe.subject import Subject
from .probe.trial import Trial
from .probe.trials import TrialMaker
from .result import Cause


@dataclass(frozen=True)
class Examination:
    """What the trials so far have shown."""

    outcomes: tuple[Outcome, ...] = ()
    stand_ins: tuple[Outcome, ...] = ()  # those of `stand_ins.py` that passed. They have only some outputs.
    placement: Placement | None = None
    draw_check: DrawCheck | None = None  # made once, on the first trial that runs
    hides_inner_values: bool = False  # the provider would not give them
    hides_layers: bool = False  # it would not run them on made-up operands

    @property
    def passed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.passes]

    @property
    def passed_trials(self) -> list[Trial]:
        return [outcome.trial for outcome in self.passed]

    @property
    def evidence(self) -> list[Trial]:
        """All that passed."""
        return [outcome.trial for outcome in (*self.passed, *self.stand_ins)]

    def adding(self, outcomes: Sequence[Outcome]) -> "Examination":
        return replace(self, outcomes=(*self.outcomes, *outcomes))


def examine(subject: Subject, trials: TrialMaker, evidence: Evidence) -> Examination:
    """A further batch follows only when trials were set aside, and those that remain prove nothing."""
    sequences = iter(trials)
    examination = Examination()
    for _ in range(budgets.MOST_BATCHES):
        batch = next_batch(sequences, evidence, trials.wanted_sequences, trials.least_sequences)
        if not batch:
            break
        if evidence.is_all_nan(batch):
            # There is nothing to compare, so the model is not run. The evidence will not suffice.
            unrun = [Outcome(Run(trial)) for trial in batch]
            return examination if examination.outcomes else examination.adding(unrun)
        if not examination.outcomes:
            batch += [trial for trial in trials.far_trials(batch) if not trial.has_nan]
        examination = examine_batch(subject, batch, examination)

        outcomes = examination.outcomes
        if any(outcome.fails for outcome in outcomes) or all(outcome.passes for outcome in outcomes):
            break
        work = sum(outcome.trial.work for outcome in outcomes)
        if evidence.is_promising(examination.passed_trials) or work > budgets.MOST_WORK:
            break
    return examination


def examine_batch(subject: Subject, batch: Sequence[Trial], examination: Examination) -> Examination:
    """Stops at the first crash that fails the model, or the first wrong op or costly failure."""
    wants_placement = subject.provider.name != CPU and examination.placement is None
    runs, placement = run_model(subject, batch, profile=wants_placement)
    examination = replace(examination, placement=examination.placement or placement)

    crashes: dict[Run, Outcome] = {}
    for run in runs:
        if run.crash is not None:
            crashes[run] = diagnose_crash(subject, run, run.crash)
            if crashes[run].fails:
                return examination.adding([crashes[run]])
    finished = [run for run in runs if run not in crashes]

    if finished and examination.draw_check is None:
        trial = finished[0].trial
        draw_check = check_draws(subject, trial)
        examination = replace(examination, draw_check=draw_check)
        if draw_check.wrong is not None:
            value, difference = draw_check.wrong
            finding = Finding.at(subject, value, trial.draws, difference)
            return examination.adding([Outcome(Run(trial), Cause.DRAWS, finding=finding)])

    comparisons, hides_inner_values = compare(subject, finished)
    if hides_inner_values:
        examination = replace(examination, hides_inner_values=True)

    for run in runs:
        has_searched = any(outcome.was_searched for outcome in examination.outcomes)
        # Popping frees the model's inner values before the next search needs memory.
        outcome = crashes.get(run) or triage(subject, comparisons.pop(run), has_searched)
        examination = examination.adding([outcome])
        # A later trial may show which op is wrong, but only a cheap one is worth a search for that alone.
        if outcome.cause is Cause.MODEL or (outcome.fails and outcome.trial.work > CHEAP_WORK):
            break
    return examination
