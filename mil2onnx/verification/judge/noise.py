"""What rounding alone can do to a result: the reference is run again with noise of that size in every inexact op."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from ...errors import RunError
from ...inputs.work import CHEAP_WORK
from ...mil.ir import Op
from ...mil.traits import Accuracy, Trait
from ...mil.types import Array, holds_floats
from .. import budgets, limits
from ..compare.measure import norm, unmasked_difference
from ..probe.subject import Subject
from ..probe.trial import Trial

_FP32_UNIT = 2.0**-24  # the largest relative error of one rounding
_TINY = np.float32(limits.SMALLEST_EXPONENTIAL)


class Noise:
    """A `Tap`. With the opposite `size` it pushes every element the other way, so a pair crosses any near tie."""

    def __init__(self, size: float, seed: int) -> None:
        self._size, self._random = size, np.random.default_rng(seed)
        self._x: Array = np.empty(0)  # of the op that is running

    def _draw(self, like: Array, size: float) -> Array:
        """From half of `size` to one and a half times it, either way: never so small that it moves nothing."""
        uniform = np.asarray(self._random.random(like.shape, np.float32)) - np.float32(0.5)
        return np.asarray((uniform + np.copysign(np.float32(0.25), uniform)) * np.float32(2 * size))

    def operand(self, op: Op, parameter: str, array: Array) -> Array:
        if parameter == "x":
            self._x = array
        if op.schema.accuracy is Accuracy.EXACT or not holds_floats(array):
            return array
        if op.kind == "pow" and parameter == "y" and (array % 1 == 0).all():  # a negative base needs a whole exponent
            return array
        # Scores are only sorted. On the CPU, both engines put equal ones in the same order.
        is_score = op.has(Trait.SUPPRESSES) and parameter not in ("boxes", "coordinates")
        if is_score and abs(self._size) <= limits.FP32_ROUNDING:
            return array
        return np.asarray(array * (1 + self._draw(array, self._size)))

    def result(self, op: Op, array: Array) -> Array:
        accuracy = op.schema.accuracy
        if accuracy is Accuracy.EXACT or not holds_floats(array) or not array.size:
            return array
        if accuracy is Accuracy.APPROXIMATED:
            return np.asarray(array + self._draw(array, self._size * limits.APPROXIMATION_SHARE))
        if accuracy is Accuracy.EXPONENTIAL:
            array = np.asarray(array + _TINY)
        # In fp32, whatever the mode: a position far along an axis is inexact, and a long sum drifts.
        unit = math.copysign(_FP32_UNIT, self._size)
        if accuracy is Accuracy.INTERPOLATED:
            extent = max(array.shape[-2:] + self._x.shape[-2:])
            return np.asarray(array + self._draw(array, unit * extent * norm(array) / math.sqrt(array.size)))
        terms = _terms_per_sum(op, self._x, array)
        if terms <= limits.LONG_SUM:
            return array
        drift = self._draw(array, unit * terms * limits.DRIFT_PER_TERM)
        magnitudes = np.abs(array)
        if op.has(Trait.NORMALIZES):
            mean_in_deviations = abs(self._x.mean()) / max(self._x.std(), _TINY)
            magnitudes = magnitudes + min(mean_in_deviations, limits.MOST_NORM_AMPLIFICATION)
        return np.asarray(array + drift * magnitudes)


def _terms_per_sum(op: Op, x: Array, result: Array) -> int:
    """How many numbers go into each of an op's sums, for an op that a runtime may add up one by one."""
    if not x.ndim:
        return 0
    if op.has(Trait.REDUCES | Trait.POOLS):
        return x.size // result.size
    if op.has(Trait.ALONG_AXIS):
        return int(x.shape[op.settings["axis"]])
    match op.kind:
        case "layer_norm":
            axes = op.settings["axes"]
            return x.size if axes is None else math.prod(x.shape[axis] for axis in axes)
        case "instance_norm":
            return math.prod(x.shape[2:])
        case "l2_norm":
            return math.prod(x.shape[-3:])
    return 0


def noise_pairs(tolerance: limits.Tolerance, pairs: int) -> Iterator[Noise]:
    for seed in range(pairs):
        yield Noise(tolerance.rounding, seed)
        yield Noise(-tolerance.rounding, seed)


def noisy_outputs(subject: Subject, trial: Trial) -> list[dict[str, Array]]:
    """The reference's own outputs, with noise of the size of rounding."""
    pairs = budgets.MODEL_NOISE_PAIRS if trial.work < CHEAP_WORK else 1
    runs = []
    for noise in noise_pairs(subject.tolerance, pairs):
        with contextlib.suppress(RunError):
            runs.append(subject.reference_outputs(trial, tap=noise))
    return runs


def output_noise(subject: Subject, trial: Trial) -> dict[str, float]:
    """The error that such noise gives each output. A change of shape does not count, as it has no size."""
    errors = dict.fromkeys(trial.outputs, 0.0)
    for noisy in noisy_outputs(subject, trial):
        for name, want in trial.outputs.items():
            if math.isfinite(error := unmasked_difference(noisy[name], want).error):
                errors[name] = max(errors[name], error)
    return errors
