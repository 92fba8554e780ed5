"""Whether agreeing with the reference on some trials proves anything."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from ... import reference
from ...mil.constants import Constant
from ...mil.ir import Function, Op, Value
from ...mil.trace import source_of
from ...mil.traits import Trait
from ...mil.types import Array, holds_floats, holds_nan, is_float
from ..compare.measure import is_all_nan
from ..probe.subject import Subject
from ..probe.trial import Trial
from ..result import NoEvidence, OutputStatus

_CHUNK = 1 << 22  # elements of a weight that are read at a time


class Evidence:
    def __init__(self, subject: Subject) -> None:
        flow, self._function = subject.flow, subject.flow.function
        self._from_inputs = from_inputs = flow.descendants(self._function.body.inputs)
        self._should_vary = [
            name for name, value in subject.model.outputs.items() if value in from_inputs and 0 not in value.shape
        ]
        # The softmax of a single class is 1 by definition. If the outputs are only that, its logit stands for them.
        self._only_logit: list[Value] = []
        last_ops = {_before_moves(subject.model.outputs[name]).op for name in self._should_vary}
        if len(last_ops) == 1 and (last := last_ops.pop()) is not None and _is_softmax_of_one(last):
            nearest = flow.cut(last.output, subject.model.inner).body.inputs
            self._only_logit = [value for value in nearest if _before_moves(value) is _before_moves(last["x"])]

    def uninformative(self, trials: Sequence[Trial]) -> dict[str, OutputStatus]:
        """The outputs that these trials say nothing about, and why."""
        statuses = {}
        are_users = all(trial.is_users for trial in trials)
        for name in self._function.output_names:
            shown = (trial.outputs.elements(name) for trial in trials if name in trial.outputs)
            arrays = [array for array in shown if array.size]
            if arrays and all(map(is_all_nan, arrays)):
                statuses[name] = OutputStatus.ALL_NAN
            elif name in self._should_vary and not _varies(arrays, are_users):
                statuses[name] = OutputStatus.CONSTANT if arrays else OutputStatus.EMPTY
        return statuses

    def is_all_nan(self, trials: Sequence[Trial]) -> bool:
        """Whether every output is."""
        statuses = self.uninformative(trials)
        return all(statuses.get(name) is OutputStatus.ALL_NAN for name in self._function.output_names)

    def suffices(self, trials: Sequence[Trial]) -> bool:
        """Whether every output has shown some numbers, and one that should vary has."""
        uninformative = self.uninformative(trials)
        if not trials or any(status is not OutputStatus.CONSTANT for status in uninformative.values()):
            return False
        if not self._should_vary or any(name not in uninformative for name in self._should_vary):
            return True
        return bool(self._only_logit) and not self.varied_values(trials).isdisjoint(self._only_logit)

    def is_promising(self, trials: Sequence[Trial]) -> bool:
        """Whether they suffice, or may with stand-ins for the inner values that vary."""
        if self.suffices(trials):
            return True
        return OutputStatus.ALL_NAN not in self.uninformative(trials).values() and bool(self.varied_values(trials))

    def varied_values(self, trials: Sequence[Trial]) -> set[Value]:
        """Of those in the trials' samples."""
        sampled = {value for trial in trials for value in trial.inner} & self._from_inputs
        return {
            value
            for value in sampled
            if _varies([trial.inner[value] for trial in trials if value in trial.inner], are_users=False)
        }

    @functools.cached_property
    def nan_constants(self) -> tuple[str, ...]:
        return tuple(value.name for value in self._function.constants() if _stores_nan(value.constant))

    def explain_lack(self, trials: Sequence[Trial]) -> NoEvidence:
        """Why these trials do not suffice."""
        uninformative = self.uninformative(trials)
        if OutputStatus.ALL_NAN not in uninformative.values():
            return NoEvidence(uninformative)
        if self.nan_constants:
            return NoEvidence(uninformative, self.nan_constants)
        op = first_nan(self._function, trials[0])
        multiplies_by_infinity = op is not None and op.kind == "mul" and any(map(_stores_infinity, op.operands()))
        return NoEvidence(uninformative, first_nan=op, multiplies_by_infinity=multiplies_by_infinity)


def _is_softmax_of_one(op: Op) -> bool:
    return op.kind == "softmax" and op.output.shape[op.settings["axis"]] == 1


def _before_moves(value: Value) -> Value:
    """What a value was before it was reshaped, cast or given its class labels."""
    return source_of(value, Trait.RESHAPES, "cast", "classify", "identity")


def _stores_nan(constant: Constant | None) -> bool:
    if constant is None or not is_float(constant.type.dtype):
        return False
    size = constant.type.size
    return any(holds_nan(constant.flat(start, min(start + _CHUNK, size))) for start in range(0, size, _CHUNK))


def _stores_infinity(value: Value) -> bool:
    return value.constant is not None and is_float(value.dtype) and bool(np.isinf(value.constant.array()).any())


def _varies(arrays: Sequence[Array], are_users: bool) -> bool:
    """Between made-up trials, where several have one shape, and otherwise between elements."""
    by_elements: list[Array] = []
    for _, same_shape in itertools.groupby(sorted(arrays, key=np.shape), np.shape):
        group = list(same_shape)
        if are_users or len(group) == 1:
            by_elements += map(_finite_elements, group)
            # The user's inputs may be a single example, and then a single number cannot vary.
            if are_users and group[-1].size == 1 and by_elements[-1].size:
                return True
        elif any(_differ(first, second) for first, second in itertools.combinations(group, 2)):
            return True
    first_element = next((elements[0] for elements in by_elements if elements.size), None)
    return any((elements != first_element).any() for elements in by_elements if elements.size)


def _finite_elements(array: Array) -> Array:
    return array[np.isfinite(array)] if holds_floats(array) else array.ravel()


def _differ(first: Array, second: Array) -> bool:
    """At a place where neither has NaN."""
    unequal = first != second
    if holds_floats(first):
        unequal = unequal & ~np.isnan(first) & ~np.isnan(second)
    return bool(np.any(unequal))


def first_nan(function: Function, trial: Trial) -> Op | None:
    """The first op whose result holds a NaN."""
    makers: list[Op | None] = []

    def record_first(value: Value, array: Array) -> None:
        if not makers and holds_nan(array):
            makers.append(value.op)

    reference.run(function, trial.inputs, watch=record_first, seed=trial.seed)
    return makers[0] if makers else None
