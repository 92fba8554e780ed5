"""Finds the op that is not wrong, and yet puts the outputs past the limit: by its approximation, or an overflow."""

import contextlib
import itertools
from dataclasses import replace

import numpy as np

from ...errors import RunError
from ...mil.ir import Op, Value
from ...mil.traits import Accuracy
from ...mil.types import Array, holds_floats
from .. import budgets
from ..compare.measure import gaps
from ..compare.runs import Comparison, output_differences
from ..probe.subject import Subject
from .nonfinite import SUMS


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

    for value in itertools.islice(filter(is_suspect, trial.inner), budgets.MOST_SUSPECTS):
        with contextlib.suppress(RunError):
            if agrees_given(subject, comparison, {value: observed[value]}):
                return value.op
    return None


def overflowing_op(subject: Subject, comparison: Comparison) -> Op | None:
    """The first sum that overflows in one engine alone, if the elements where sums do are all that the outputs feel."""
    taken = {}
    for value, want in comparison.run.trial.inner.items():
        got = comparison.observed.get(value)
        is_sum = value.op is not None and value.op.has(SUMS) and holds_floats(want)
        if is_sum and got is not None and got.shape == want.shape and np.isinf(gap := gaps(got, want)).any():
            taken[value] = np.where(np.isinf(gap), got, want)
    with contextlib.suppress(RunError):
        if taken and agrees_given(subject, comparison, taken):
            return next(iter(taken)).op
    return None


def agrees_given(subject: Subject, comparison: Comparison, taken: dict[Value, Array]) -> bool:
    """Whether the reference agrees with the model's outputs, once it takes these values in place of its own."""
    run, trial = comparison.run, comparison.run.trial
    outputs = subject.reference_outputs(replace(trial, draws=trial.draws | taken))
    outputs = {name: outputs[name] for name in trial.outputs}
    differences = output_differences(subject, run.outputs, trial.inputs.results(outputs))
    return all(difference.within(subject.tolerance.limit) for difference in differences.values())
