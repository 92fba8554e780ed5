"""Finds the op whose approximation, which is harmless as a rule, later ops have magnified past the limit."""

import contextlib
import itertools
from collections.abc import Mapping

import numpy as np

from ... import reference
from ...errors import RunError
from ...mil.ir import Op, Value
from ...mil.traits import Accuracy
from ...mil.types import Array
from .. import policy
from ..compare.measure import gaps
from ..compare.runs import Comparison, output_differences
from ..subject import Subject


def magnified_op(subject: Subject, comparison: Comparison) -> Op | None:
    """The first whose result, given to the reference, makes that agree with the model's outputs."""
    trial, observed, limit = comparison.run.trial, comparison.observed, subject.tolerance.limit

    def differs(value: Value) -> bool:
        """In some element, for that element's own size."""
        if value not in observed or value not in trial.inner:
            return False
        got, want = observed[value], trial.inner[value]
        return got.shape == want.shape and bool((gaps(got, want) > limit * np.abs(want)).any())

    def is_suspect(value: Value) -> bool:
        assert value.op is not None
        is_approximate = value.op.schema.accuracy in (Accuracy.APPROXIMATED, Accuracy.EXPONENTIAL)
        return is_approximate and differs(value) and not any(map(differs, value.op.operands()))

    for value in itertools.islice(filter(is_suspect, trial.inner), policy.MOST_SUSPECTS):
        with contextlib.suppress(RunError):
            if _agrees_given(subject, comparison, trial.draws | {value: observed[value]}):
                return value.op
    return None


def _agrees_given(subject: Subject, comparison: Comparison, taken: Mapping[Value, Array]) -> bool:
    run, trial = comparison.run, comparison.run.trial
    outputs, _ = reference.run(
        subject.flow.function,
        trial.inputs,
        watch=lambda value, _: taken[value],
        watched=taken,
        seed=trial.seed,
        rounded=False,
    )
    differences = output_differences(subject, run.outputs, trial.inputs.results(outputs))
    return all(difference.within(subject.tolerance.limit) for difference in differences.values())
