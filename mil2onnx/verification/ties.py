"""Tells whether outputs differ only because a discontinuous op went the other way on a near tie."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .. import reference
from ..errors import RunError
from ..mil.ir import Op, Value
from ..mil.types import Array
from .compare import difference
from .locate import Locator
from .noise import noises
from .slices import principal
from .undefined import decides


@dataclass
class Replay:
    """The source's outputs when it decides every near tie as the model did."""

    flipped: list[Op]
    decided: set[str]  # the outputs that depend on a decision
    wanted: dict[str, Array]
    got: dict[str, Array]  # the model's, from the run that showed its decisions

    def reaches(self, outputs: Iterable[str]) -> bool:
        return self.decided.issuperset(outputs)

    @property
    def note(self) -> str:
        ops = f"{self.flipped[0]!r} ({self.flipped[0].where})" if self.flipped else "A discontinuous op"
        more = f" and {len(self.flipped) - 1:,} more" if len(self.flipped) > 1 else ""
        return f"{ops}{more} went the other way on a near tie, which is not counted as an error."


def replay(locator: Locator) -> Replay | None:
    """None if there is nothing to decide, or if a decision was made on operands that are past the limit."""
    flow, model, trial, tolerance = locator.flow, locator.model, locator.trial, locator.tolerance
    deciding = {op for op in flow.function.body.ops if decides(op)}
    decisions = flow.nearest([value for op in deciding for value in op.outputs], model.probes)
    parts = {value: flow.cut(value, model.inner) for value in decisions if value not in locator.unjudged}
    if not parts or not model.inner:
        return None
    operands = {value for part in parts.values() for value in part.body.inputs if value in model.inner}
    wanted = [value for value in model.probes if value in parts or value in operands or value not in model.inner]
    held: dict[Value, Array] = {}
    flipped: list[Value] = []
    far: set[Value] = set()

    def watch(value: Value, array: Array) -> Array | None:
        if value in operands and value not in parts and not difference(held[value], array).within(tolerance.limit):
            far.add(value)
        if value in parts and difference(held[value], array).error:
            if not difference(held[value], array).within(tolerance.local):
                flipped.append(value)
            # Even one small step, such as a quantizer's, is taken over: later ones would multiply it.
            return held[value] if value.tensor.admits(held[value].shape) else None
        return trial.draws.get(value)

    try:
        held.update(model.view(wanted, trial.draws, locator.provider).read(trial, trial.draws))
        outputs = reference.run(flow.function, trial.inputs, watch=watch, seed=trial.seed, rounded=False)[0]
    except RunError:
        return None
    if any(not far.isdisjoint(parts[value].body.inputs) for value in flipped):
        return None
    ops = [next((op for op in parts[v].body.ops if op in deciding), principal(parts[v])) for v in flipped]
    reached = flow.descendants(parts)
    decided = {name for name, value in model.outputs.items() if value in reached}
    return Replay(list(dict.fromkeys(ops)), decided, outputs, model.named(held))


def spread(locator: Locator, pairs: int) -> Mapping[str, float]:
    """The error that noise of the size of rounding gives the reference's own outputs."""
    trial = locator.trial
    errors = dict.fromkeys(trial.wanted, 0.0)
    for noise in noises(locator.tolerance.rounding, pairs):
        with contextlib.suppress(RunError):
            outputs = reference.run(
                locator.flow.function,
                trial.inputs,
                watch=lambda value, _: trial.draws.get(value),
                tap=noise,
                seed=trial.seed,
                rounded=False,
            )[0]
            errors = {name: max(errors[name], difference(outputs[name], trial.wanted[name]).error) for name in errors}
    return errors
