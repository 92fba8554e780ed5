"""Runs the converted model on a batch of trials, and measures its outputs and inner values."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...errors import RunError
from ...mil.ir import Value
from ...mil.types import Array
from ...runtime.session import Placement, Session
from ..subgraphs import Subgraph
from ..subject import Subject
from ..trial import Trial
from .measure import Difference, difference, inner_difference


@dataclass(frozen=True, eq=False)
class Run:
    """The model's answer to a trial."""

    trial: Trial
    outputs: dict[str, Array] = field(default_factory=dict)
    crash: str | None = None  # ONNX Runtime's message, if it stopped


@dataclass(frozen=True)
class Comparison:
    run: Run
    observed: dict[Value, Array]  # the model's inner values and outputs, from a second run. It may be empty.
    outputs: dict[str, Difference]
    values: dict[Value, Difference]  # inner values in the source's order, then the outputs, all measured as inner ones


def run_model(subject: Subject, trials: Sequence[Trial], *, profile: bool) -> tuple[list[Run], Placement | None]:
    """With `profile`, also says where the nodes ran."""
    subject.progress("running the converted model")
    runs, placement = _run_file(subject, trials, profile)
    if subject.shared_draws:
        runs = _with_shared_draws(subject, runs)
    return runs, placement


def _run_file(subject: Subject, trials: Sequence[Trial], profile: bool) -> tuple[list[Run], Placement | None]:
    """As a user would: the file itself, with default options."""
    session = Session(subject.model.path, subject.provider, profile=profile)
    runs, placement = [], None
    for trial in trials:
        try:
            runs.append(Run(trial, session.run(subject.model.feeds(trial))))
        except RunError as error:
            runs.append(Run(trial, crash=error.message))
        else:
            if profile and placement is None:
                placement = session.placement()
    return runs, placement


def _with_shared_draws(subject: Subject, runs: Sequence[Run]) -> list[Run]:
    """The outputs that follow from the reference's draws."""
    model = subject.model
    subgraph = Subgraph(model, model.outputs.values(), runs[0].trial.draws, subject.provider)

    def rerun(trial: Trial) -> Run:
        return Run(trial, model.by_output_name(subgraph.read(trial, trial.draws)))

    return [rerun(run.trial) if run.crash is None else run for run in runs]


def compare(subject: Subject, runs: Sequence[Run]) -> tuple[dict[Run, Comparison], bool]:
    """A comparison for each run, and whether the provider refused to give inner values."""
    observed = _read_inner_values(subject, runs)
    if observed is None:
        return {run: _compare_run(subject, run, {}) for run in runs}, True
    return {run: _compare_run(subject, run, observed.get(run, {})) for run in runs}, False


def _read_inner_values(subject: Subject, runs: Sequence[Run]) -> dict[Run, dict[Value, Array]] | None:
    """In a second session, since asking for inner values changes what ONNX Runtime fuses."""
    model = subject.model
    sampled = [run for run in runs if run.trial.inner]
    common = [value for value in model.inner if all(value in run.trial.inner for run in sampled)]
    if not sampled or not common:
        return {}
    subject.progress(f"comparing {len(common):,} inner values")
    wanted = [*common, *model.outputs.values()]
    # Those changes can bring out a bug of the runtime that the model as written does not meet.
    for optimize in (True, False):
        with contextlib.suppress(RunError):
            subgraph = Subgraph(model, wanted, runs[0].trial.draws, subject.provider, optimize=optimize)
            return {run: subgraph.read(run.trial, run.trial.draws) for run in sampled}
    return None


def _compare_run(subject: Subject, run: Run, observed: dict[Value, Array]) -> Comparison:
    trial = run.trial
    outputs = output_differences(subject, run.outputs, trial.outputs)
    values = {
        value: inner_difference(observed[value], want) for value, want in trial.inner.items() if value in observed
    }
    for name in outputs:
        values[subject.model.outputs[name]] = inner_difference(run.outputs[name], trial.outputs[name])
    return Comparison(run, observed, outputs, values)


def output_differences(
    subject: Subject, got: Mapping[str, Array], want: Mapping[str, Array], slack: float = 0.0
) -> dict[str, Difference]:
    """Random outputs are left out: `draws.py` compares those."""
    random_outputs = subject.random_outputs
    return {name: difference(got[name], want[name], slack) for name in want if name not in random_outputs}
