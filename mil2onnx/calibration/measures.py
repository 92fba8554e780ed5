"""What calibration measures: the errors of a simulated run, each as a share of the limit that verification has."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from .. import reference
from ..analysis.scores import score
from ..analysis.tasks import Task, Vectors
from ..mil.ir import Function
from ..mil.types import Array
from ..options.modes import LEAST_TOP_AGREEMENT, MOST_DIVERGENCE
from ..runtime.conversation import DecoderConversation
from ..runtime.decoder import Decoder

_ONE_VECTOR = Vectors(Task.LOGITS, -1)
# Of the positions, the worst are left out. A trained model is chaotic at a rare one, whichever layers are exact.
_CHAOTIC_SHARE = 0.01


class Measure(Protocol):
    budget: ClassVar[float]  # the share of a limit to use. The rest is for inputs that are harder than these

    def run(self, tap: reference.Tap) -> list[Array]: ...

    def errors(self, result: Array, exact: Array) -> list[float]: ...


@dataclass(frozen=True)
class OfOutputs:
    """Every output and state, for each set of inputs."""

    function: Function
    input_sets: Sequence[Mapping[str, Array]]
    limit: float
    budget: ClassVar[float] = 0.7

    def run(self, tap: reference.Tap) -> list[Array]:
        runs = (reference.run(self.function, inputs, tap=tap) for inputs in self.input_sets)
        return [array for results in runs for named in results for array in named.values() if array.dtype.kind == "f"]

    def errors(self, result: Array, exact: Array) -> list[float]:
        return [_relative_error(result, exact) / self.limit]


@dataclass(frozen=True)
class OfTask:
    """A language model's logits, over each group of texts. `limit` is the user's own."""

    function: Function
    decoder: Decoder
    groups: Sequence[Sequence[Sequence[int]]]
    limit: float | None
    budget: ClassVar[float] = 0.8  # short texts are the harder ones

    def run(self, tap: reference.Tap) -> list[Array]:
        run = functools.partial(reference.run, self.function, tap=tap, rounded=False)
        new = functools.partial(DecoderConversation, self.decoder, run)
        return [np.concatenate([new().logits(text) for text in texts]) for texts in self.groups]

    def errors(self, result: Array, exact: Array) -> list[float]:
        """The divergence grows with the square of an error in the logits."""
        scores = [scored for pair in zip(result, exact, strict=True) if (scored := score(*pair, _ONE_VECTOR))]
        if self.limit or not scores:
            return [_relative_error(result, exact) / (self.limit or 1)]
        divergences = np.sort([scored.divergence or 0.0 for scored in scores])
        usual = divergences[: len(scores) - int(_CHAOTIC_SHARE * len(scores))].mean()
        disagreement = np.mean([not scored.top_agreement for scored in scores])
        return [math.sqrt(usual / MOST_DIVERGENCE), float(disagreement) / (1 - LEAST_TOP_AGREEMENT)]


def _relative_error(result: Array, wanted: Array) -> float:
    counted = np.isfinite(wanted) & np.isfinite(result) & ((wanted != 0) | (result != 0))
    result, wanted = result[counted].astype(np.float64), wanted[counted].astype(np.float64)
    return float(np.linalg.norm(result - wanted) / (np.linalg.norm(wanted) or 1))
