"""Whether the source itself turns fp32's rounding into a large error. Only the reference is asked, never the model."""

import contextlib
from collections.abc import Iterator, Mapping

import numpy as np

from ... import reference
from ...errors import RunError
from ...mil.ir import Value
from ...mil.types import Array
from .. import policy
from ..compare.measure import holds_floats, unmasked_difference
from ..subject import Subject
from ..trial import Trial


def is_unsteady(subject: Subject, trial: Trial, errors: Mapping[str, float]) -> bool:
    """Whether the reference in fp32 is about as far from itself in fp64 as these errors of the model's outputs."""
    unexplained = dict(errors)
    for inputs in _nearby_inputs(trial):
        with contextlib.suppress(RunError):
            single = (
                trial.outputs if inputs is trial.inputs else _run(subject, trial, inputs, reference.Arithmetic.FP32)
            )
            double = _run(subject, trial, inputs, reference.Arithmetic.FP64)
            for name, error in list(unexplained.items()):
                if error <= policy.UNSTEADY_MARGIN * unmasked_difference(single[name], double[name]).error:
                    del unexplained[name]
        if not unexplained:
            return True
    return False


def _nearby_inputs(trial: Trial) -> Iterator[Mapping[str, Array]]:
    """The trial's own. Then, while that is cheap, some that differ in the last bits: one run may round luckily."""
    yield trial.inputs
    random = np.random.default_rng(trial.seed)

    def nudged(array: Array) -> Array:
        if not holds_floats(array):
            return array
        return np.asarray(array * (1 + policy.FP32_ROUNDING * random.uniform(-1, 1, array.shape)), np.float32)

    for _ in range(policy.UNSTEADY_SAMPLES if trial.work < policy.CHEAP_WORK else 0):
        yield {name: nudged(array) for name, array in trial.inputs.items()}


def _run(
    subject: Subject, trial: Trial, inputs: Mapping[str, Array], arithmetic: reference.Arithmetic
) -> Mapping[str, Array]:
    def same_draws(value: Value, _: Array) -> Array:
        return trial.draws[value]

    outputs, _ = reference.run(
        subject.flow.function,
        inputs,
        watch=same_draws,
        watched=trial.draws,
        seed=trial.seed,
        rounded=False,
        arithmetic=arithmetic,
    )
    return outputs
