"""Holds each example of a batched model to the source as it was before batching, run on that example alone.

The other steps compare the model with the batched function, and so are blind to a wrong batching rule.
"""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ... import reference
from ...analysis.slices import with_output_ops
from ...mil.ir import Function
from ...mil.signature import Signature
from ...mil.traits import Trait
from ...mil.types import Array
from ...runtime.feeds import as_input
from .. import budgets, limits
from ..compare.measure import Difference, unmasked_difference
from ..examination import Examination, examine_batch
from ..probe.subject import Subject, draws
from ..probe.trial import Trial
from ..probe.trials import TrialMaker
from ..result import Cause, ExampleCoverage, ExampleFailure, OneExampleOnly, OutputFailure, Result
from .allowances import NEAR_TIE
from .triage import Outcome


def signature_for_trials(signature: Signature, user_inputs: Mapping[str, Any]) -> Signature:
    """A model that takes any number of examples gets as many as the user gives, or else the usual number."""
    ports = (
        port for port in signature.inputs + signature.states if port.takes_any_examples and port.name in user_inputs
    )
    counts = (len(as_input(port, user_inputs[port.name])) for port in ports)
    return signature.with_examples(max(counts, default=budgets.EXAMPLES))


def examine_other_examples(subject: Subject, signature: Signature, seed: int, examination: Examination) -> Examination:
    """Further trials: with other numbers of examples, or with examples that differ if the user's do not."""
    if any(outcome.fails for outcome in examination.outcomes):
        return examination
    telling = [trial for trial in examination.passed_trials if _has_different_examples(signature, trial)]
    if any(trial.is_users for trial in telling):
        return examination
    if any(port.takes_any_examples for port in signature.inputs):
        signatures = [signature.with_examples(count) for count in budgets.OTHER_EXAMPLES]
    else:
        signatures = [] if telling else [signature]
    batch: list[Trial] = []
    for number, sized in enumerate(signatures, 1):
        for trial in next(iter(TrialMaker(subject, sized, {}, seed + number)), ()):
            if not trial.has_nan:
                batch.append(
                    replace(trial, label=f"{trial.label}, {_example_count(sized, trial)} to a batch", inner={})
                )
    return examine_batch(subject, batch, examination) if batch else examination


def with_examples_checked(result: Result, subject: Subject, source: Function, examination: Examination) -> Result:
    """The result of a model that has passed so far, once its examples are compared with `source`."""
    signature = Signature.of(subject.flow.function)
    counts = sorted({_example_count(signature, trial) for trial in examination.passed_trials})
    outcomes = _chosen(signature, examination)
    if not outcomes:
        return replace(result, failure=OneExampleOnly(), coverage=None)
    random_outputs = _random_outputs(subject)
    names = [name for name in subject.model.outputs if name not in random_outputs]
    compared, error, has_ties = 0, 0.0, False
    for outcome in outcomes:
        subject.progress(f"running the source on each example of {outcome.trial.label}")
        check = _ExampleCheck(subject, with_output_ops(source), signature, outcome)
        for example in range(_example_count(signature, outcome.trial)):
            for name in names:
                if failure := check.failure(example, name):
                    return replace(result, failure=failure, coverage=None)
            compared += 1
        error, has_ties = max(error, check.largest_error), has_ties or check.has_ties
    assert result.coverage is not None
    examples = ExampleCoverage(tuple(counts), compared if names else 0, error, has_ties, tuple(random_outputs))
    return replace(result, coverage=replace(result.coverage, examples=examples))


def _batched_names(signature: Signature) -> list[str]:
    return [port.name for port in signature.inputs + signature.states if port.feature.batch_axis is not None]


def _example_count(signature: Signature, trial: Trial) -> int:
    return max(trial.inputs.shapes[name][0] for name in _batched_names(signature))


def _has_different_examples(signature: Signature, trial: Trial) -> bool:
    arrays = (trial.inputs[name] for name in _batched_names(signature))
    return any((array != array[:1]).any() for array in arrays)


def _chosen(signature: Signature, examination: Examination) -> list[Outcome]:
    """Trials that could show examples being mixed: one, and more while they are cheap. Ordinary inputs come first."""
    takes_one = all(port.type.shape[0] == 1 for port in signature.inputs if port.feature.batch_axis is not None)
    telling = [
        outcome for outcome in examination.passed if takes_one or _has_different_examples(signature, outcome.trial)
    ]
    ordinary = [outcome for outcome in telling if not outcome.trial.is_extreme] or telling
    ordinary.sort(key=lambda outcome: (outcome.trial.is_far, -_example_count(signature, outcome.trial)))
    chosen: list[Outcome] = []
    work = 0
    for outcome in ordinary:
        work += outcome.trial.work
        if not chosen or work <= budgets.EXAMPLE_WORK:
            chosen.append(outcome)
    return chosen


def _random_outputs(subject: Subject) -> list[str]:
    """A call on one example would make other draws."""
    ops = subject.flow.function.body.ops
    drawn = [value for op in ops if draws(op) for value in op.outputs]
    following = subject.flow.descendants(drawn).union(drawn)
    return [name for name, value in subject.model.outputs.items() if value in following]


class _ExampleCheck:
    """Compares the examples of one trial."""

    def __init__(self, subject: Subject, source: Function, signature: Signature, outcome: Outcome) -> None:
        self._subject, self._source, self._outcome, self._trial = subject, source, outcome, outcome.trial
        self._batched = _batched_names(signature)
        self._is_padded = any(op.has(Trait.SUPPRESSES) for op in source.body.walk())
        self._exact_limit = min(limits.EXACT_ON_CPU.limit, subject.tolerance.limit)
        self._alone = functools.lru_cache(2)(self._run_alone)
        self.largest_error, self.has_ties = 0.0, False

    def failure(self, example: int, name: str) -> ExampleFailure | OutputFailure | None:
        """An example that is not plainly right passes only if batching is shown not to be the cause."""
        trial, tolerance, model = self._trial, self._subject.tolerance, self._outcome.run.outputs[name]
        alone = self._alone(example, reference.Arithmetic.FP32)[name]
        measured = self._difference(model, example, alone)
        if not measured.within(self._exact_limit):
            # NumPy sums a batch in another order than one example, so in fp32 a near tie may fall either way.
            is_tied = not self._difference(trial.outputs[name], example, alone).within(self._exact_limit)
            if is_tied and not self._agrees_in_fp64(example, name):
                return ExampleFailure(trial.label, example, name, measured)
            if not measured.within(tolerance.limit):
                follows_batch = unmasked_difference(model[example], trial.outputs[name][example], tolerance.near_zero)
                if NEAR_TIE in self._outcome.allowed or (is_tied and follows_batch.within(tolerance.limit)):
                    self.has_ties = True
                    return None
                cause = Cause.ROUNDING if tolerance.is_lossy else Cause.UNLOCATED
                return OutputFailure(
                    cause, f"example {example} of {trial.label}", trial.is_users, name, measured.error, None
                )
        self.largest_error = max(self.largest_error, measured.error)
        return None

    def _agrees_in_fp64(self, example: int, name: str) -> bool:
        alone = self._alone(example, reference.Arithmetic.FP64)[name]
        return self._difference(self._batch_in_fp64[name], example, alone).within(self._exact_limit)

    @functools.cached_property
    def _batch_in_fp64(self) -> dict[str, Array]:
        function = self._subject.flow.function
        return reference.run(function, self._trial.inputs, rounded=False, arithmetic=reference.Arithmetic.FP64)[0]

    def _run_alone(self, example: int, arithmetic: reference.Arithmetic) -> dict[str, Array]:
        inputs = {}
        for value in self._source.body.inputs:
            array = self._trial.inputs[value.name]
            inputs[value.name] = _one_example(array, example, value.rank) if value.name in self._batched else array
        return reference.run(self._source, inputs, rounded=False, arithmetic=arithmetic)[0]

    def _difference(self, batch: Array, example: int, alone: Array) -> Difference:
        got = _one_example(batch, example, alone.ndim)
        if self._is_padded and got.ndim == alone.ndim == 2 and len(got) > len(alone):  # another example has more boxes
            alone = np.pad(alone, [(0, len(got) - len(alone)), (0, 0)])
        return unmasked_difference(got, alone, self._subject.tolerance.near_zero)


def _one_example(batch: Array, example: int, rank: int) -> Array:
    """As the source has it: the examples take the place of a leading 1, or else have an axis of their own."""
    return batch[example : example + 1] if batch.ndim == rank else batch[example, ...]
