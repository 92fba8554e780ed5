"""Judges a language model by its logits on a text. No allowance applies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...analysis.scores import Score, score
from ...analysis.tasks import Task, Vectors
from ...options.modes import LEAST_TOP_AGREEMENT, MOST_DIVERGENCE
from .. import limits
from ..compare.measure import Difference, unmasked_difference
from ..limits import Tolerance
from ..probe.passages import PROMPT, Passage
from ..result import Cause, OutputFailure, OutputResult, OutputStatus, Result, TaskFailure, TaskResult

_ONE_VECTOR = Vectors(Task.LOGITS, -1)


@dataclass(frozen=True)
class _Measured:
    label: str
    difference: Difference
    score: Score | None  # None if the source gives no logits that are finite


def with_passages(result: Result, name: str, passages: Sequence[Passage], tolerance: Tolerance) -> Result:
    """`name` is the logits'. The first passage is the whole text, and the others are spot checks."""
    spots = map(_without_worst, passages[1:]) if tolerance.is_lossy else passages[1:]
    measured = [_measured(passage, tolerance) for passage in (passages[0], *spots)]
    whole = measured[0]
    failures = [(entry, _failure(name, entry, whole, tolerance)) for entry in measured]
    failed = [(entry, failure) for entry, failure in failures if failure]
    worst = whole if tolerance.is_lossy else max(measured, key=lambda entry: entry.difference.error)
    shown, failure = failed[0] if failed else (worst, None)

    limit = limits.ANY_CALL if tolerance.is_lossy and not tolerance.is_users else tolerance.limit
    output = OutputResult(name, OutputStatus.FAILED if failure else OutputStatus.OK, shown.difference, limit)
    # In an exact mode, the trials before may have shown more.
    earlier = [] if tolerance.is_lossy or failure else [entry for entry in result.outputs if entry.name == name]
    output = max([output, *earlier], key=lambda entry: entry.difference.error if entry.difference else 0)
    is_own = whole.label != PROMPT
    coverage = result.coverage and replace(
        result.coverage,
        passed_trials=result.coverage.passed_trials + len(passages),
        own_tokens=len(passages[0].got) if is_own else result.coverage.own_tokens,
        prompt_tokens=0 if is_own else len(passages[0].got),
        is_by_task=tolerance.is_lossy,
    )
    return replace(
        result,
        tolerance=tolerance,
        failure=failure,
        coverage=None if failure else coverage,
        trials=(*result.trials, *(entry.label for entry in measured)),
        outputs=(output, *(entry for entry in result.outputs if entry.name != name)),
        tasks=(TaskResult(name, Task.LOGITS, whole.score, is_own, not is_own),) if whole.score else (),
    )


def _without_worst(spot: Passage) -> Passage:
    """Among so few positions a single one would decide, and that has no limit. One that is not finite stays."""
    scores = [score(*pair, _ONE_VECTOR) for pair in zip(spot.got, spot.want, strict=True)]
    divergences = np.array([scored.divergence if scored else np.nan for scored in scores])
    order = np.argsort(np.where(np.isfinite(divergences), divergences, -1))
    kept = order[: len(order) - int(limits.SPOT_SHARE_LEFT_OUT * len(order))]
    return replace(spot, got=spot.got[kept], want=spot.want[kept])


def _measured(passage: Passage, tolerance: Tolerance) -> _Measured:
    """An exact mode is measured at its worst position."""
    got, want = passage.got, passage.want
    if tolerance.is_lossy:
        difference = unmasked_difference(got, want)
    else:
        difference = max(map(unmasked_difference, got, want), key=lambda entry: entry.error)
    return _Measured(passage.label, difference, score(got, want, _ONE_VECTOR))


def _failure(name: str, entry: _Measured, whole: _Measured, tolerance: Tolerance) -> OutputFailure | TaskFailure | None:
    """A spot check has few positions, so in a lossy mode its limit grows with what the whole text shows."""
    margin = limits.SPOT_MARGIN if tolerance.is_lossy and entry is not whole else 0
    if entry.score is None or whole.score is None:
        return OutputFailure(Cause.NO_LOGITS, entry.label, False, name, entry.difference.error, None)
    if tolerance.is_users or not tolerance.is_lossy:
        if entry.difference.within(tolerance.limit + margin * min(whole.difference.error, tolerance.limit)):
            return None
        return OutputFailure(Cause.TEXT, entry.label, False, name, entry.difference.error, None)
    divergence, usual, agreement = entry.score.divergence, whole.score.divergence, entry.score.top_agreement
    assert divergence is not None and usual is not None and agreement is not None
    limit = MOST_DIVERGENCE + margin**2 * min(usual, MOST_DIVERGENCE)
    if divergence <= limit and (entry is not whole or agreement >= LEAST_TOP_AGREEMENT):
        return None
    return TaskFailure(entry.label, entry.score, limit)
