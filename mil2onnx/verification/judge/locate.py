"""Finds the op that a model computes wrongly.

The reference is given the model's own value wherever one is known. An error then cannot travel: each value is
compared with what the source makes of the very operands that the model used.
"""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ... import reference
from ...analysis.slices import computing_op
from ...errors import RunError
from ...mil.ir import Function, Op, Value
from ...mil.traits import Trait
from ...mil.types import NUMPY, Array, holds_floats
from .. import budgets
from ..compare.measure import FP16_MAX, FP16_SMALLEST_NORMAL, Difference, inner_difference
from ..probe.decisions import may_differ
from ..probe.sample import Sample
from ..probe.subject import Subject
from ..probe.trial import Trial
from ..result import Allowed
from .allowances import FOR_AN_OP
from .op_result import OpResult


@dataclass(frozen=True)
class Finding:
    """The slice `part` computes `value` from the known values and the inputs, and the model computes something else."""

    value: Value
    part: Function
    known: dict[Value, Array]
    inputs: dict[str, Array]  # of `part`
    difference: Difference

    @staticmethod
    def at(subject: Subject, value: Value, known: Mapping[Value, Array], difference: Difference) -> "Finding":
        """One that only says where, for a cause that is already certain. Its slice cannot be run."""
        part = subject.flow.cut(value, subject.model.apart_from(value, known))
        return Finding(value, part, {}, {}, difference)

    @property
    def op(self) -> Op:
        return computing_op(self.part)

    def fused_ops(self) -> tuple[Op, ...]:
        """The slice's other ops that compute something. The model holds no value between them and `op`."""
        own = self.op
        declared = [op for op in self.part.body.ops if op.where and op is not own]
        return tuple(op for op in declared if not op.has(Trait.DECOMPRESSES) and op.kind != "cast")

    def typed_inputs(self) -> dict[str, Array]:
        """`inputs`, in the types that the slice declares."""
        with np.errstate(over="ignore"):
            return {
                value.name: self.inputs[value.name].astype(NUMPY[value.dtype], order="C")
                for value in self.part.body.inputs
            }


def find_wrong_op(
    subject: Subject, trial: Trial, observed: Mapping[Value, Array], most_suspects: int | None = None
) -> Finding | None:
    """The first wrong op. `observed` has values from one run of the model. `most_suspects` keeps to the worst ones."""
    return next(wrong_ops(subject, trial, observed, most_suspects, {}), None)


def wrong_ops(
    subject: Subject,
    trial: Trial,
    observed: Mapping[Value, Array],
    most_suspects: int | None,
    allowed: Allowed,
    part: Function | None = None,
) -> Iterator[Finding]:
    """In a slice, or else in the whole source. `allowed` gains the allowances that the search uses."""
    search = _Search(subject, trial, allowed)
    return search.find(part or subject.flow.function, observed, {**trial.draws, **observed}, most_suspects)


class _Search:
    """Narrows a slice to the part before a suspect value, reads more values inside that part, and so on."""

    def __init__(self, subject: Subject, trial: Trial, allowed: Allowed) -> None:
        self._subject, self._trial, self._allowed = subject, trial, allowed
        self._nbytes: dict[Value, int] = {}  # of each value that the reference has computed

    def find(
        self, part: Function, observed: Mapping[Value, Array], known: Mapping[Value, Array], most_suspects: int | None
    ) -> Iterator[Finding]:
        """`observed` is from the last run of the model, and `known` from all so far."""
        model = self._subject.model
        usable = {
            value: array for value, array in known.items() if value in model.inner and value.tensor.admits(array.shape)
        }
        errors = self._suspect_errors(part, observed, usable)
        suspects, most_nested = list(errors), None
        if most_suspects is not None:
            suspects = sorted(suspects, key=lambda value: -errors[value])[:most_suspects]
            most_nested = budgets.MOST_NESTED_SUSPECTS

        for value in suspects:
            operands = model.apart_from(value, usable)
            narrower = self._subject.flow.cut(value, operands)
            if inside := self._read_inside(narrower, value, operands, known):
                yield from self.find(narrower, inside, {**known, **inside}, most_nested)
            else:
                inputs = self._trial.inputs_of(narrower, operands)
                if difference := slice_error(narrower, inputs, operands, observed[value], self._subject, self._allowed):
                    yield Finding(value, narrower, operands, inputs, difference)

    def _suspect_errors(
        self, part: Function, observed: Mapping[Value, Array], usable: Mapping[Value, Array]
    ) -> dict[Value, float]:
        """The observed values that are not what the reference makes of the usable ones before them."""
        subject, trial = self._subject, self._trial
        errors = {}
        coarse = subject.flow.descendants(
            (value for op in part.body.ops if op in subject.integer_ops for value in op.outputs), usable
        )

        def compare_and_replace(value: Value, want: Array) -> Array | None:
            self._nbytes[value] = want.nbytes
            is_comparable = value in observed and value not in subject.random_values and value not in trial.draws
            if is_comparable and not subject.model.repeats_inner(value, observed):
                difference = inner_difference(observed[value], want)
                tolerance = subject.tolerance if value in coarse else subject.tolerance.other_ops or subject.tolerance
                if not difference.within(tolerance.suspect_limit):
                    errors[value] = difference.error
            return usable.get(value)

        # A wrong value can make a later op impossible. It is among the suspects by then.
        with contextlib.suppress(RunError):
            inputs = trial.inputs_of(part, usable)
            reference.run(part, inputs, watch=compare_and_replace, seed=trial.seed, rounded=False)
        return errors

    def _read_inside(
        self, part: Function, result: Value, operands: Mapping[Value, Array], known: Mapping[Value, Array]
    ) -> dict[Value, Array] | None:
        """The model's result of a slice, and some values inside it. None if it can only be judged as a whole."""
        sample: Sample[None] = Sample(self._subject.flow)
        for op in part.body.ops[:-1]:
            for value in op.outputs:
                if value in self._subject.model.inner and value not in known:
                    sample.offer(value, self._nbytes.get(value, 0), None)
        if not sample.kept:
            return None
        try:
            return self._subject.read([*sample.kept, result], operands, self._trial)
        except RunError:
            return None


def leaves_fp16_range(finding: Finding) -> bool:
    return any(size > FP16_MAX or 0 < size < FP16_SMALLEST_NORMAL for size in magnitudes(finding))


def magnitudes(finding: Finding) -> list[float]:
    """The largest finite element of each float that the slice reads or computes."""
    sizes = []

    def record_magnitude(_: Value, array: Array) -> None:
        if holds_floats(array):
            sizes.append(float(np.abs(array[np.isfinite(array)]).max(initial=0)))

    for value in finding.part.body.inputs:
        record_magnitude(value, finding.inputs[value.name])
    reference.run(finding.part, finding.inputs, watch=record_magnitude)
    return sizes


def slice_error(
    part: Function,
    inputs: Mapping[str, Array],
    known: Mapping[Value, Array],
    got: Array,
    subject: Subject,
    allowed: Allowed | None = None,
) -> Difference | None:
    """How far `got` is from a slice's result, or None if it passes. `allowed` gains the allowances that are used."""
    tolerance = subject.tolerance
    if tolerance.other_ops and subject.integer_ops.isdisjoint(part.body.ops):
        tolerance = tolerance.other_ops
    op = computing_op(part)
    operands = {value: inputs[value.name] for value in part.body.inputs}
    if may_differ(op):
        operands.update((value, value.constant.array()) for value in op.operands() if value.constant)

    def record_and_replace(value: Value, array: Array) -> Array | None:
        if value in op.operands():
            operands.setdefault(value, known.get(value, array))
        return known.get(value)

    def run(tap: reference.Tap | None) -> Array:
        outputs, _ = reference.run(part, inputs, watch=record_and_replace, tap=tap, rounded=False)
        return outputs[part.output_names[0]]

    result = OpResult(op, operands, run, got, run(None), tolerance)
    difference = result.difference()
    for allowance in FOR_AN_OP:
        if difference.within(tolerance.op_limit):
            break
        result = replace(result, got=allowance.mend(result))
        before, difference = difference, result.difference()
        if allowed is not None and difference.error < before.error:
            allowed[allowance] = ()
    return None if difference.within(tolerance.op_limit) else difference
