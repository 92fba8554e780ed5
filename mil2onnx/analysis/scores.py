"""Measures an output by what it is for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..mil.types import Array
from .tasks import Task, Vectors

_CHUNK = 1 << 18  # about this many elements are widened to float64 at a time


@dataclass(frozen=True)
class Score:
    """Over some vectors. A figure that does not apply to the task is None."""

    count: int
    top_agreement: float | None  # the share in which the model ranks the reference's best class first
    divergence: float | None  # the mean Kullback-Leibler divergence of the model's distribution, in nats
    cosine: float | None  # the least


def score(got: Array, want: Array, vectors: Vectors, most: int | None = None) -> Score | None:
    """Of the first `most` vectors. None if there is no vector to compare."""
    if got.shape != want.shape or not want.size:
        return None
    width = want.shape[vectors.axis]
    got, want = (np.moveaxis(array, vectors.axis, -1).reshape(-1, width)[:most] for array in (got, want))
    step = max(1, _CHUNK // width)
    chunks = (slice(start, start + step) for start in range(0, len(want), step))
    with np.errstate(all="ignore"):
        return combined([part for chunk in chunks if (part := _score_vectors(got[chunk], want[chunk], vectors.task))])


def combined(scores: Sequence[Score]) -> Score | None:
    if not scores:
        return None
    counts = [part.count for part in scores]

    def mean(figures: list[float | None]) -> float | None:
        return None if None in figures else float(np.average(np.array(figures), weights=counts))

    return Score(
        count=sum(counts),
        top_agreement=mean([part.top_agreement for part in scores]),
        divergence=mean([part.divergence for part in scores]),
        cosine=min((part.cosine for part in scores if part.cosine is not None), default=None),
    )


def _score_vectors(got: Array, want: Array, task: Task) -> Score | None:
    is_defined = np.isfinite(want.max(1)) & want.any(1)
    if not is_defined.any():
        return None
    got, want = got[is_defined].astype(np.float64), want[is_defined].astype(np.float64)
    top_agreement = divergence = cosine = None
    if task is not Task.EMBEDDING:
        # Rounding an output to fp16 can make the best class equal to the next.
        top_agreement = float(np.mean(got[np.arange(len(got)), want.argmax(1)] == got.max(1)))
        log_got, log_want = _log_probabilities(got, task), _log_probabilities(want, task)
        terms = np.where(log_want == -np.inf, 0, np.exp(log_want) * (log_want - log_got))
        divergence = float(np.maximum(terms.sum(1), 0).mean())
    if task in (Task.EMBEDDING, Task.HEAD):
        cosines = (got * want).sum(1) / (np.linalg.norm(got, axis=1) * np.linalg.norm(want, axis=1))
        cosine = float(np.minimum(np.nan_to_num(cosines).min(), 1))
    return Score(len(want), top_agreement, divergence, cosine)


def _log_probabilities(vectors: Array, task: Task) -> Array:
    if task is Task.PROBABILITIES:  # an fp16 output gives 0 for anything smaller than this
        vectors = np.log(np.maximum(vectors, np.finfo(np.float16).smallest_subnormal))
    shifted = vectors - vectors.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))
