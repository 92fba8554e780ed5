"""Finds the op that a model computes wrongly.

The reference is given the model's own value wherever one is known. An error then cannot travel: each value is
compared with what the source makes of the very operands that the model used.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from .. import reference
from ..errors import RunError
from ..mil.ir import Function, Op, Value
from ..mil.types import Array
from ..runtime.providers import Provider
from .compare import Difference, Tolerance, inner_difference, unmasked
from .cost import Sample
from .noise import Noise, noises, unexplained
from .probes import Opened
from .slices import Flow, principal
from .trials import Trial
from .undefined import decides, holds_nan, settled

_UNEXPLAINED = 0.3  # of an error; noise misses some elements by chance


@dataclass
class Finding:
    """`part` computes `value` from `known` and the inputs, and the model's `got` is not what it gives."""

    value: Value
    part: Function
    known: dict[Value, Array]
    inputs: dict[str, Array]  # of `part`
    difference: Difference

    @property
    def op(self) -> Op:
        return principal(self.part)


@dataclass
class Locator:
    flow: Flow
    model: Opened
    provider: Provider
    tolerance: Tolerance
    trial: Trial
    unjudged: frozenset[Value] = frozenset()  # random results, which have no one right value
    nbytes: dict[Value, int] = field(default_factory=dict)

    def find(self, held: Mapping[Value, Array], most: int | None = None) -> Finding | None:
        """The first fault. `held` has values from one run of the model. `most` limits the search to the worst."""
        return self._search(self.flow.function, held, {**self.trial.draws, **held}, most)

    def _inputs(self, part: Function, known: Mapping[Value, Array]) -> dict[str, Array]:
        return {v.name: known[v] if v in known else self.trial.inputs[v.name] for v in part.body.inputs}

    def _search(
        self, part: Function, held: Mapping[Value, Array], known: Mapping[Value, Array], most: int | None
    ) -> Finding | None:
        usable = {v: a for v, a in known.items() if v in self.model.inner and v.tensor.admits(a.shape)}
        suspects = self._suspects(part, held, usable)
        for value in suspects if most is None else sorted(suspects, key=lambda v: -suspects[v])[:most]:
            before = self.model.without(value, usable)
            narrow = self.flow.cut(value, before)
            sample: Sample[None] = Sample(self.flow)
            for other in (result for op in narrow.body.ops[:-1] for result in op.outputs):
                if other in self.model.inner and other not in known:
                    sample.offer(other, self.nbytes.get(other, 0), None)
            closer = None
            with contextlib.suppress(RunError):  # then the slice is judged as a whole
                if sample.kept:
                    closer = self.model.view([*sample.kept, value], before, self.provider).read(self.trial, before)
            if closer is None:
                inputs = self._inputs(narrow, before)
                if difference := wrongness(narrow, inputs, before, held[value], self.tolerance):
                    return Finding(value, narrow, before, inputs, difference)
            elif finding := self._search(narrow, closer, {**known, **closer}, most and 2):
                return finding
        return None

    def _suspects(
        self, part: Function, held: Mapping[Value, Array], usable: Mapping[Value, Array]
    ) -> dict[Value, float]:
        found = {}

        def watch(value: Value, array: Array) -> Array | None:
            self.nbytes[value] = array.nbytes
            if value in held and value not in self.unjudged and not self.model.is_repeat(value, held):
                difference = inner_difference(held[value], array)
                if not difference.within(self.tolerance.trace):
                    found[value] = difference.error
            return usable.get(value)

        # A wrong value can make a later op impossible. It is among the suspects by then.
        with contextlib.suppress(RunError):
            reference.run(part, self._inputs(part, usable), watch=watch, seed=self.trial.seed, rounded=False)
        return found


def wrongness(
    part: Function, inputs: Mapping[str, Array], known: Mapping[Value, Array], got: Array, tolerance: Tolerance
) -> Difference | None:
    """How far `got` is from a slice's result, or None if rounding, a tie or something undefined accounts for it."""
    op = principal(part)
    operands = {value: inputs[value.name] for value in part.body.inputs}
    operands.update((value, value.constant.array()) for value in op.operands() if value.constant and decides(op))

    def watch(value: Value, array: Array) -> Array | None:
        if value in op.operands():
            operands.setdefault(value, known.get(value, array))
        return known.get(value)

    def result(tap: Noise | None) -> Array:
        return reference.run(part, inputs, watch=watch, tap=tap, rounded=False)[0][part.output_names[0]]

    want = result(None)
    if any(map(holds_nan, operands.values())):
        return None
    if decides(op) and all(value in operands for value in op.operands()):
        got, settled_want = settled(op, operands, got, want)
        if settled_want is not want and inner_difference(got, settled_want).within(tolerance.local):
            return None
    difference = inner_difference(got, want)
    if difference.within(tolerance.local):
        return None
    noisy = []
    for noise in noises(tolerance.rounding, 2 if want.size > 64 else 6):
        with contextlib.suppress(RunError):
            noisy.append(result(noise))
    if got.shape == want.shape and want.dtype.kind == "f":
        # What a mask made huge is left out of the error, so it must not count as explained either.
        got = np.where(unmasked(got, want)[1] != want, want.astype(got.dtype), got)
    return difference if unexplained(got, want, noisy) > _UNEXPLAINED else None
