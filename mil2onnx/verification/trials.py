"""Runs the reference on inputs that it accepts, and keeps what the converted model will be compared with."""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .. import reference
from ..errors import RunError, UsageError
from ..mil.ir import Value
from ..mil.signature import Signature
from ..mil.types import NUMPY, Array, is_float
from ..runtime.feeds import as_input
from .cost import CHEAP, Meter, Sample
from .inputs import COUNTING, Style, make
from .sizes import Shapes, candidates, elements
from .slices import Flow
from .uses import uses

_STEPS = 3
_REACHES = (1.0, 0.1, 0.0)
_MAX_REFUSALS = 2  # styles in a row that the program refuses on a shape that it has never run
_SHORT = 256  # beyond this length, attention makes the cost grow with its square


@dataclass
class Trial:
    """One prediction. `wanted` has the unrounded outputs, and `inner` a choice of the values before them."""

    label: str
    inputs: dict[str, Array]
    seed: int
    is_users: bool = False
    is_extreme: bool = False  # unlike anything that the model was made for
    omitted: frozenset[str] = frozenset()  # optional inputs, which the model must fill in itself
    wanted: dict[str, Array] = field(default_factory=dict)
    inner: dict[Value, Array] = field(default_factory=dict)
    draws: dict[Value, Array] = field(default_factory=dict)  # of the random ops, for both engines to use
    cost: Meter = field(default_factory=Meter)


class Trials:
    """Makes trials on demand. `errors` has what the reference said about inputs that it could not run."""

    def __init__(
        self,
        flow: Flow,
        signature: Signature,
        given: Mapping[str, Any],
        probed: Collection[Value],
        drawn: Collection[Value],
        styles: Sequence[Style],
        seed: int,
        progress: Callable[[str], None],
    ) -> None:
        self._flow, self._signature, self._probed, self._drawn = flow, signature, probed, drawn
        self._styles, self._random, self._progress = styles, np.random.default_rng(seed % 2**64), progress
        self._ports = {port.name: port for port in (*signature.inputs, *signature.states)}
        for name in given:
            if name not in self._ports:
                takes = ", ".join(f"{port.name}: {port.type}" for port in self._ports.values()) or "no inputs"
                raise UsageError(f"there is no input '{name}'", hint=f"the model takes {takes}")
        self._given = {name: as_input(self._ports[name], value) for name, value in given.items()}
        self._optional = {port.name for port in signature.inputs if port.feature.default_value is not None}
        self._uses = uses(flow.function)
        self._flexible = [name for name, port in self._ports.items() if not port.type.is_static]
        self._has_counts = any(
            not is_float(port.type.dtype) or self._uses[name].roles & COUNTING for name, port in self._ports.items()
        )
        self._reaches = list(_REACHES if self._has_counts else _REACHES[:1])
        self._largest: Trial | None = None
        self.is_complete = all(port.name in given or port.name in self._optional for port in signature.inputs)
        self.is_flexible = bool(self._flexible)
        self.could_be_invalid = self.is_flexible or self._has_counts  # the inputs that we make
        self.errors: list[RunError] = []

    def __iter__(self) -> Iterator[list[Trial]]:
        """Each item is one prediction, or successive ones that carry a state. The user's inputs come first."""
        fixed = {name: array.shape for name, array in self._given.items()}
        ports = list(self._ports.values())
        if not self._given or not self.is_complete:
            yield from self._made(self._given, candidates(ports, fixed))
            return
        like = candidates(ports, fixed)[0]
        yield self._sequence(self._given, like, self._styles[0], is_users=True)
        yield from self._made({}, [like, *(shapes for shapes in candidates(ports, {}) if shapes != like)])

    def _made(self, given: Mapping[str, Array], choices: list[Shapes]) -> Iterator[list[Trial]]:
        """Takes the shapes and the styles in turn."""
        refusals = dict.fromkeys(range(len(choices)), 0)
        accepted: set[int] = set()
        styles = list(self._styles)
        for index in itertools.cycle(range(len(choices))):
            if not styles or not refusals:
                return
            if index not in refusals:
                continue
            if index not in accepted and not self._is_affordable(choices[index]):
                del refusals[index]
                continue
            sequence = self._attempt(given, choices[index], styles[refusals[index] % len(styles)])
            if sequence or index in accepted:
                del styles[refusals[index] % len(styles)]
                refusals[index] = 0
            if sequence:
                accepted.add(index)
                yield sequence
            elif index not in accepted:
                refusals[index] += 1
                if refusals[index] >= (1 if accepted or not self._has_counts else _MAX_REFUSALS):
                    del refusals[index]

    def _is_affordable(self, shapes: Shapes) -> bool:
        if self._largest is None:
            return True
        old = {name: self._largest.inputs[name].shape for name in self._flexible}
        new = {name: shapes[name] for name in self._flexible}
        lengths = [max([_SHORT, *(size for shape in side.values() for size in shape)]) for side in (old, new)]
        growth = elements(new) / max(elements(old), 1) * max(lengths[1] / lengths[0], 1)
        return self._largest.cost.growing * growth <= max(10 * CHEAP, 3 * self._largest.cost.work)

    def _attempt(self, given: Mapping[str, Array], shapes: Shapes, style: Style) -> list[Trial]:
        """Where an index was too large for a bound that we did not see, smaller ones are tried, and kept to."""
        for number, reach in enumerate(self._reaches):
            if number and reach >= style.reach:
                continue
            try:
                sequence = self._sequence(given, shapes, replace(style, reach=min(reach, style.reach)), is_users=False)
            except RunError as error:
                self.errors.append(error.with_traceback(None))
                error.__cause__ = error.__context__ = None  # their frames hold the run's arrays
            else:
                self._reaches = self._reaches[number:]
                return sequence
        return []

    def _sequence(self, given: Mapping[str, Array], shapes: Shapes, style: Style, is_users: bool) -> list[Trial]:
        omitted = frozenset(self._optional - set(given))
        has_defaults = all(shapes[name] == self._ports[name].default_shape for name in omitted)
        if not is_users and not (style.omits and has_defaults):
            omitted = frozenset()
        longest = max((size for shape in shapes.values() for size in shape), default=1)
        label = "your inputs" if is_users else f"{style.name} values"
        label += "".join(f", {name} {list(shapes[name])}" for name in self._flexible[:2] if name not in omitted)

        def value(name: str) -> Array:
            port = self._ports[name]
            if name in given:
                return given[name]
            if name in omitted:
                return np.full(port.default_shape, port.feature.default_value, NUMPY[port.type.dtype])
            if port.result and (given or not style.has_history or not is_float(port.type.dtype)):
                return np.zeros(shapes[name], NUMPY[port.type.dtype])
            return make(port, self._uses[name], shapes[name], style, longest, self._random)

        states = {port.name: value(port.name) for port in self._signature.states}
        sequence: list[Trial] = []
        for step in range(_STEPS if states else 1):
            inputs = {port.name: value(port.name) for port in self._signature.inputs} | states
            named, seed = f"{label}, step {step + 1}" if states else label, int(self._random.integers(2**31))
            trial = Trial(named, inputs, seed, is_users, style.is_extreme, omitted)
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
        sample: Sample[Array] = Sample(self._flow)

        def watch(value: Value, array: Array) -> None:
            if value in self._drawn:
                trial.draws[value] = array
            elif value in self._probed:
                # A view would keep all of a larger array alive.
                is_part = isinstance(array.base, np.ndarray) and array.base.nbytes > array.nbytes
                sample.offer(value, array.nbytes, array.copy() if is_part else array)

        function, tap = self._flow.function, trial.cost
        trial.wanted = reference.run(function, trial.inputs, watch=watch, tap=tap, seed=trial.seed, rounded=False)[0]
        trial.inner = sample.kept
        if self._largest is None or trial.cost.growing > self._largest.cost.growing:
            self._largest = replace(trial, wanted={}, inner={})
