"""Compares random values by their distribution. The rest of the model is then given the reference's draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ... import reference
from ...analysis.slices import computing_op
from ...inputs.work import Meter
from ...mil.ir import Function, Value
from ...mil.traits import Trait
from ...mil.types import Array, holds_floats
from .. import budgets, limits
from ..probe.subgraphs import Subgraph
from ..probe.subject import Subject
from ..probe.trial import Trial
from .measure import Difference, WrongDistribution


@dataclass(frozen=True)
class DrawCheck:
    wrong: tuple[Value, Difference] | None  # the first value with the wrong distribution
    rarely_drawn: tuple[Value, ...]  # too costly to draw often enough to have shown one


def check_draws(subject: Subject, trial: Trial) -> DrawCheck:
    rarely_drawn = []
    for value in subject.random_values:
        difference, samples = _compare_distributions(subject, trial, value)
        if difference is not None:
            return DrawCheck((value, difference), ())
        if samples < limits.LEAST_DRAW_SAMPLES:
            rarely_drawn.append(value)
    return DrawCheck(None, tuple(rarely_drawn))


def _compare_distributions(subject: Subject, trial: Trial, value: Value) -> tuple[Difference | None, int]:
    """The difference, if it is more than chance, and the number of independent samples on each side."""
    known = subject.model.apart_from(value, trial.draws)
    part = subject.flow.cut(value, known)
    # The elements of one draw are independent. Those of anything made from it need not be.
    is_independent = computing_op(part).has(Trait.RANDOM)
    wants = _reference_draws(part, trial.inputs_of(part, known), trial.seed, is_independent)
    subgraph = Subgraph(subject.model, [value], known, subject.provider)
    gots = [subgraph.read(trial, known)[value] for _ in wants]
    if wants[0].dtype == object:
        gots, wants = _numbered(gots, wants)

    all_got, all_want = _pooled(gots), _pooled(wants)
    slack = 0.0
    if holds_floats(wants[0]) and all_want.size:
        slack = subject.tolerance.limit * float(np.abs(all_want).mean())
    has_fixed_shape = len(wants) > 1 and len({array.shape for array in wants}) == 1
    if has_fixed_shape and gots[0].shape != wants[0].shape:
        score = math.inf
    elif is_independent:
        score = _distance(all_got, all_want, slack)
    else:
        statistics = zip(_statistics(gots), _statistics(wants), strict=True)
        score = max(_distance(got, want, slack) for got, want in statistics)

    samples = all_want.size if is_independent else len(wants)
    if score <= 1:
        return None, samples
    return Difference(score, WrongDistribution(_moments(all_got), _moments(all_want))), samples


def _reference_draws(part: Function, inputs: dict[str, Array], seed: int, is_independent: bool) -> list[Array]:
    def draw(number: int, meter: Meter | None = None) -> Array:
        outputs, _ = reference.run(part, inputs, tap=meter, seed=seed + number)
        return outputs[part.output_names[0]]

    meter = Meter()
    first = draw(0, meter)
    runs = min(budgets.MOST_DRAW_RUNS, int(budgets.MOST_DRAW_WORK / meter.work))
    if is_independent:
        runs = min(runs, math.ceil(budgets.DRAW_SAMPLES / max(first.size, 1)))
    return [first] + [draw(number) for number in range(1, runs)]


def _numbered(gots: list[Array], wants: list[Array]) -> tuple[list[Array], list[Array]]:
    """Arrays of labels, with a number in place of each."""
    labels = {label for array in gots + wants for label in array.flat}
    numbers = {label: number for number, label in enumerate(labels)}

    def numbered(array: Array) -> Array:
        return np.array([numbers[label] for label in array.flat])

    return list(map(numbered, gots)), list(map(numbered, wants))


def _pooled(arrays: Sequence[Array]) -> Array:
    return np.concatenate([array.ravel() for array in arrays]).astype(np.float64)


def _moments(samples: Array) -> tuple[float, float]:
    return float(samples.mean()), float(samples.std())


def _statistics(arrays: Sequence[Array]) -> Array:
    """Four rows, with a column for each array: its mean, deviation, first element and last element."""
    columns = np.zeros((len(arrays), 4))
    for column, array in zip(columns, arrays, strict=True):
        flat = array.astype(np.float64).ravel()
        if flat.size:
            column[:] = flat.mean(), flat.std(), flat[0], flat[-1]
    return columns.T


def _distance(got: Array, want: Array, slack: float) -> float:
    """Kolmogorov and Smirnov's statistic over its critical value. Numbers within `slack` count as equal."""
    if not got.size or not want.size:
        return 0.0 if got.size == want.size else math.inf
    got, want = np.sort(got), np.sort(want)
    statistic = max(_lead(got, want, slack), _lead(want, got, slack))
    return statistic / math.sqrt(-math.log(limits.FALSE_ALARM_RATE / 2) / 2 * (1 / got.size + 1 / want.size))


def _lead(first: Array, second: Array, slack: float) -> float:
    """The most by which the cumulative distribution of one sorted sample is above that of another."""
    first_shares = np.arange(1, first.size + 1) / first.size
    second_shares = np.searchsorted(second, first + slack, "right") / second.size
    return float((first_shares - second_shares).max())
