"""Runs the converted model on a batch of trials, and measures its outputs and inner values."""

import contextlib
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...analysis.scores import Score, score
from ...errors import RunError
from ...inputs.patterns import NamedArrays
from ...mil.ir import Value
from ...mil.types import Array
from ...runtime.session import Placement, Session
from ..probe.subgraphs import Subgraph
from ..probe.subject import Subject
from ..probe.trial import Trial
from .measure import Difference, inner_difference, stored_difference


@dataclass(frozen=True, eq=False)
class Run:
    """The model's answer to a trial."""

    trial: Trial
    outputs: NamedArrays = field(default_factory=NamedArrays)
    crash: str | None = None  # ONNX Runtime's message, if it stopped


@dataclass(frozen=True)
class Comparison:
    run: Run
    observed: dict[Value, Array]  # the model's inner values and outputs, from a second run. It may be empty.
    outputs: dict[str, Difference]
    values: dict[Value, Difference]  # inner values in the source's order, then the outputs
    scores: dict[str, Score]


def run_model(subject: Subject, trials: Sequence[Trial], *, profile: bool) -> tuple[list[Run], Placement | None]:
    """With `profile`, also says where the nodes ran."""
    subject.progress("running the converted model")
    runs, placement = _run_file(subject, trials, profile)
    subject.model.unload()
    if subject.shared_draws:
        runs = _rerun(subject, runs)
    elif subject.model.needs_rounding(subject.provider):
        # Users of this provider get the first answer, and those of a GPU the second.
        runs = [
            max(pair, key=lambda run: _badness(subject, run)) for pair in zip(_rerun(subject, runs), runs, strict=True)
        ]
    return runs, placement


def _run_file(subject: Subject, trials: Sequence[Trial], profile: bool) -> tuple[list[Run], Placement | None]:
    """As a user would: the file itself, with default options."""
    model, provider = subject.model, subject.provider
    if profile:
        model.unload()
    session = Session(model.path, provider, profile=True) if profile else model.session(provider)
    runs, placement = [], None
    for trial in trials:
        try:
            run = _kept(trial, session.run(subject.model.feeds(trial)))
            if subject.model.record.overwritten(subject.provider.name) and not subject.random_values:
                run = max(run, _in_place(subject, session, trial), key=lambda answer: _badness(subject, answer))
            runs.append(run)
        except RunError as error:
            runs.append(Run(trial, crash=error.message))
        else:
            if profile and placement is None:
                placement = session.placement()
    return runs, placement


def _in_place(subject: Subject, session: Session, trial: Trial) -> Run:
    """As `predict` would: each state that the model allows it for is overwritten with its next value."""
    feeds, results = subject.model.feeds(trial), subject.model.record.overwritten(subject.provider.name)
    buffers = {name: feeds[name].copy() for name in results}
    outputs = session.step(feeds | buffers, list(results.values()), results)
    return _kept(trial, outputs | {result: buffers[name] for name, result in results.items()})


def _kept(trial: Trial, outputs: Mapping[str, Array]) -> Run:
    """An array from ONNX Runtime keeps all the working memory of its session alive, so it is copied."""
    stored = trial.inputs.results(outputs).stored
    return Run(trial, NamedArrays({name: copy.deepcopy(entry) for name, entry in stored.items()}))


def _badness(subject: Subject, run: Run) -> float:
    differences = {} if run.crash else output_differences(subject, run.outputs, run.trial.outputs)
    return max((measured.error for measured in differences.values()), default=0.0)


def _rerun(subject: Subject, runs: Sequence[Run]) -> list[Run]:
    """The outputs that follow from the reference's draws, and from rounding each fp16 result."""
    model = subject.model
    subgraph = Subgraph(model, model.outputs.values(), runs[0].trial.draws, subject.provider)

    def rerun(trial: Trial) -> Run:
        return _kept(trial, model.by_output_name(subgraph.read(trial, trial.draws)))

    return [rerun(run.trial) if run.crash is None else run for run in runs]


def compare(subject: Subject, runs: Sequence[Run]) -> tuple[dict[Run, Comparison], bool]:
    """A comparison for each run, and whether the provider refused to give inner values."""
    observed = _read_inner_values(subject, runs)
    if observed is None:
        return {run: compare_run(subject, run, {}) for run in runs}, True
    return {run: compare_run(subject, run, observed.get(run, {})) for run in runs}, False


def _read_inner_values(subject: Subject, runs: Sequence[Run]) -> dict[Run, dict[Value, Array]] | None:
    """In a second session, since asking for inner values changes what ONNX Runtime fuses."""
    model = subject.model
    sampled = [run for run in runs if run.trial.inner]
    common = [value for value in model.inner if all(value in run.trial.inner for run in sampled)]
    if not sampled or not common:
        return {}
    subject.progress(f"comparing {len(common):,} inner values")
    whole_outputs = [value for name, value in model.outputs.items() if not sampled[0].outputs.is_patched(name)]
    wanted = [*common, *whole_outputs]
    # Those changes can bring out a bug of the runtime that the model as written does not meet.
    for optimize in (True, False):
        with contextlib.suppress(RunError):
            subgraph = Subgraph(model, wanted, runs[0].trial.draws, subject.provider, optimize=optimize)
            return {run: subgraph.read(run.trial, run.trial.draws) for run in sampled}
    return None


def compare_run(subject: Subject, run: Run, observed: dict[Value, Array]) -> Comparison:
    trial = run.trial
    outputs = output_differences(subject, run.outputs, trial.outputs)
    values = {
        value: inner_difference(observed[value], want) for value, want in trial.inner.items() if value in observed
    }
    values |= {subject.model.outputs[name]: measured for name, measured in outputs.items()}
    scores = {
        name: scored
        for name, vectors in subject.tasks.items()
        if name in outputs
        and (scored := score(run.outputs[name], trial.outputs[name], vectors, trial.own_tokens or None))
    }
    return Comparison(run, observed, outputs, values, scores)


def output_differences(
    subject: Subject, got: NamedArrays, want: NamedArrays, slack: float = 0.0
) -> dict[str, Difference]:
    """Random outputs are left out: `draws.py` compares those."""
    names = [name for name in want if name not in subject.random_outputs]
    return {name: stored_difference(got.stored[name], want.stored[name], slack) for name in names}
