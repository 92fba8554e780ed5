"""Whether the source itself turns fp32's rounding into a large error. Only the reference is asked, never the model."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ... import reference
from ...errors import RunError
from ...inputs.patterns import NamedArrays
from ...inputs.work import CHEAP_WORK
from ...mil.types import Array, holds_floats
from .. import budgets, limits
from ..compare.measure import unmasked_difference
from ..probe.subject import Subject
from ..probe.trial import Trial


def is_unsteady(subject: Subject, trial: Trial, errors: Mapping[str, float]) -> bool:
    """Whether the reference in fp32 is about as far from itself in fp64 as these errors of the model's outputs."""
    unexplained = dict(errors)
    for nearby in _nearby_trials(trial):
        with contextlib.suppress(RunError):
            single = trial.outputs if nearby is trial else subject.reference_outputs(nearby)
            double = subject.reference_outputs(nearby, arithmetic=reference.Arithmetic.FP64)
            for name, error in list(unexplained.items()):
                if error <= limits.UNSTEADY_MARGIN * unmasked_difference(single[name], double[name]).error:
                    del unexplained[name]
        if not unexplained:
            return True
    return False


def _nearby_trials(trial: Trial) -> Iterator[Trial]:
    """The trial itself. Then, while that is cheap, some that differ in the last bits: one run may round luckily."""
    yield trial
    random = np.random.default_rng(trial.seed)

    def nudged(array: Array) -> Array:
        if not holds_floats(array):
            return array
        return np.asarray(array * (1 + limits.FP32_ROUNDING * random.uniform(-1, 1, array.shape)), np.float32)

    for _ in range(budgets.UNSTEADY_SAMPLES if trial.work < CHEAP_WORK else 0):
        yield replace(trial, inputs=NamedArrays({name: nudged(array) for name, array in trial.inputs.items()}))
