"""Runs the reference on inputs that it accepts, and keeps what the converted model will be compared with."""

import heapq
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import reference
from ..errors import RunError, UsageError
from ..mil.program import Op, Value
from ..mil.signature import Signature
from ..mil.types import NUMPY, Array, is_float
from ..runtime.feeds import as_input
from . import sizes
from .inputs import STYLES, Style, make
from .slices import Flow
from .uses import uses

BUDGET = 256 << 20  # bytes of inner values that each engine may hold
_MAX_KEPT = 2048
_STEPS = 3
_OP_WORK = 30_000  # what starting one op costs, in elements


@dataclass
class Trial:
    """One prediction. `wanted` has the unrounded outputs, and `inner` a choice of the values before them."""

    label: str
    inputs: dict[str, Array]
    seed: int
    is_users: bool = False
    omitted: frozenset[str] = frozenset()  # optional inputs, which the model must fill in itself
    wanted: dict[str, Array] = field(default_factory=dict)
    inner: dict[Value, Array] = field(default_factory=dict)
    draws: dict[Value, Array] = field(default_factory=dict)  # of the random ops, for both engines to use
    work: int = 0


class Meter:
    """A `Tap` that estimates what a run costs, in elements touched. Unlike a clock, it says the same each time."""

    def __init__(self) -> None:
        self.work = 0

    def operand(self, op: Op, array: Array) -> Array:
        self.work += array.size
        return array

    def result(self, op: Op, array: Array) -> Array:
        weight = op.get("weight") if op.kind in ("linear", "conv", "conv_transpose") else None
        terms = math.prod(size or 1 for size in weight.shape[1:]) if weight else 64 * (op.kind == "matmul")
        self.work += _OP_WORK + array.size * (1 + terms // 32)
        return array


class Sample:
    """Keeps values from the whole depth of a run within a budget, small ones and shared ones first."""

    def __init__(self, flow: Flow, budget: int) -> None:
        self._flow, self._budget, self._free = flow, budget, budget
        self._heap: list[tuple[float, int, Value]] = []
        self._count = 0
        self.kept: dict[Value, Any] = {}

    def offer(self, value: Value, nbytes: int, item: Any) -> None:
        self._count += 1
        cost = max(nbytes, self._budget // _MAX_KEPT)
        # A value with several users, such as a residual stream, separates what is before it from what is after.
        weight = 8 if len(self._flow.users.get(value, ())) > 1 else 1
        heapq.heappush(self._heap, (-(self._count * 0.6180339887 % 1) * cost / weight, self._count, value))
        self.kept[value] = (item, cost)
        self._free -= cost
        while self._free < 0 and len(self._heap) > 1:
            self._free += self.kept.pop(heapq.heappop(self._heap)[2])[1]

    def items(self) -> dict[Value, Any]:
        return {value: item for value, (item, _) in self.kept.items()}


class Trials:
    """Makes trials on demand. `errors` has what the reference said about inputs that it could not run."""

    def __init__(
        self,
        flow: Flow,
        signature: Signature,
        given: Mapping[str, Any],
        probed: Collection[Value],
        drawn: Collection[Value],
        seed: int,
        progress: Callable[[str], None],
    ) -> None:
        self._flow, self._signature, self._probed, self._drawn = flow, signature, probed, drawn
        self._seed, self._progress = seed % 2**63, progress
        self._ports = {port.name: port for port in (*signature.inputs, *signature.states)}
        for name in given:
            if name not in self._ports:
                takes = ", ".join(f"{port.name}: {port.type}" for port in self._ports.values()) or "no inputs"
                raise UsageError(f"there is no input '{name}'", hint=f"the model takes {takes}")
        self._given = {name: as_input(self._ports[name], value) for name, value in given.items()}
        self._optional = {port.name for port in signature.inputs if port.feature.default_value is not None}
        self._uses = uses(flow.function)
        self.is_complete = all(port.name in given or port.name in self._optional for port in signature.inputs)
        self.errors: list[RunError] = []
        self.is_flexible = len(sizes.candidates(list(self._ports.values()), {})) > 1
        self.budget = BUDGET // (_STEPS if signature.states else 1)
        self.affordable = math.inf  # the work that one more trial may cost
        self._rate = 0.0  # work for each input element

    def __iter__(self) -> Iterator[list[Trial]]:
        """Each item is one prediction, or successive ones that carry a state. The user's inputs come first."""
        if self._given:
            yield from self._sequences(self._given, 1 if self.is_complete else len(STYLES))
        if not self._given or self.is_complete:
            yield from self._sequences({}, 3 * len(STYLES))

    def _sequences(self, given: Mapping[str, Array], count: int) -> Iterator[list[Trial]]:
        fixed = {name: array.shape for name, array in given.items()}
        candidates = sizes.candidates(list(self._ports.values()), fixed)
        default = {name: port.default_shape for name, port in self._ports.items()}
        is_users = bool(given) and self.is_complete
        failures = dict.fromkeys(range(len(candidates)), 0)
        made = 0
        while failures and made < count:
            for index in list(failures):
                shapes, style = candidates[index], STYLES[(made + failures[index]) % len(STYLES)]
                if made and self._rate * sizes.elements(shapes) > self.affordable and len(failures) > 1:
                    del failures[index]
                    continue
                omitted = set(self._optional - set(given)) if given or style.confidence is None else set()
                if any(shapes[name] != default[name] for name in omitted) and not is_users:
                    omitted = set()
                random = np.random.default_rng([self._seed, made, len(self.errors)])
                try:
                    sequence = self._sequence(given, shapes, style, frozenset(omitted), random, is_users)
                except RunError as error:
                    if is_users:
                        raise
                    self.errors.append(error)
                    failures[index] += 1
                    # Other values can help only where they choose positions or sizes.
                    if failures[index] >= (len(STYLES) if self.has_counts else 1 if len(failures) > 1 else 2):
                        del failures[index]
                    continue
                made += 1
                self._rate = sequence[0].work / max(sizes.elements(shapes), 1)
                yield sequence
                if made == count:
                    return

    @property
    def has_counts(self) -> bool:
        return any(
            not is_float(port.type.dtype) or self._uses[name].roles & {"index", "position", "size", "length"}
            for name, port in self._ports.items()
        )

    def _sequence(
        self,
        given: Mapping[str, Array],
        shapes: sizes.Shapes,
        style: Style,
        omitted: frozenset[str],
        random: np.random.Generator,
        is_users: bool,
    ) -> list[Trial]:
        longest = max((size for shape in shapes.values() for size in shape), default=1)
        flexible = [name for name, port in self._ports.items() if not port.type.is_static]
        label = "your inputs" if is_users else f"{style.name} values"
        label += "".join(f", {name} {list(shapes[name])}" for name in flexible[:2] if name not in omitted)

        def value(name: str) -> Array:
            port = self._ports[name]
            if name in given:
                return given[name]
            if name in omitted:
                return np.full(port.default_shape, port.feature.default_value, NUMPY[port.type.dtype])
            if port.result and (given or not style.has_history or not is_float(port.type.dtype)):
                return np.zeros(shapes[name], NUMPY[port.type.dtype])
            return make(port, self._uses[name], shapes[name], style, longest, random)

        states = {port.name: value(port.name) for port in self._signature.states}
        sequence: list[Trial] = []
        for step in range(_STEPS if states else 1):
            inputs = {port.name: value(port.name) for port in self._signature.inputs} | states
            named = f"{label}, step {step + 1}" if states else label
            trial = Trial(named, inputs, int(random.integers(2**31)), bool(given) and not step, omitted)
            try:
                self._run(trial)
            except RunError:
                if not step:
                    raise
                break  # such as a cache that is full
            sequence.append(trial)
            with np.errstate(over="ignore"):
                states = {p.name: trial.wanted[p.result].astype(NUMPY[p.type.dtype]) for p in self._signature.states}
        return sequence

    def _run(self, trial: Trial) -> None:
        self._progress(f"running the reference on {trial.label}")
        sample, meter = Sample(self._flow, self.budget), Meter()

        def watch(value: Value, array: Array) -> None:
            if value in self._drawn:
                trial.draws[value] = array
            elif value in self._probed:
                # A view would keep all of a larger array alive.
                is_part = isinstance(array.base, np.ndarray) and array.base.nbytes > array.nbytes
                sample.offer(value, array.nbytes, array.copy() if is_part else array)

        function = self._flow.function
        trial.wanted = reference.run(function, trial.inputs, watch=watch, tap=meter, seed=trial.seed, rounded=False)[0]
        trial.inner, trial.work = sample.items(), meter.work
