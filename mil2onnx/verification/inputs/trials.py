"""Runs the reference on inputs that it accepts, and keeps what the converted model will be compared with."""

import collections
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ... import reference
from ...errors import RunError
from ...mil.ir import Value
from ...mil.signature import Port, Signature
from ...mil.types import NUMPY, Array, is_float
from ...runtime.feeds import as_input, default_input, refuse_unknown_inputs
from .. import policy
from ..cost import Meter, Sample
from ..result import NoValidInputs
from ..subject import Subject
from ..trial import Trial
from .sizes import Shapes, elements, shapes_to_try
from .styles import STYLES, Style, styles_in_order
from .uses import COUNTING, find_uses
from .values import make_input

_SHAPES_IN_LABEL = 2


@dataclass(frozen=True)
class _Choice:
    """Shapes that are waiting for their turn."""

    shapes: Shapes
    has_run: bool = False
    refusals: int = 0


class TrialMaker:
    """Makes trials on demand, as sequences: one prediction, or successive ones that carry a state.

    It learns as it goes which shapes and indices the source refuses, and what larger shapes would cost.
    """

    def __init__(self, subject: Subject, signature: Signature, user_inputs: Mapping[str, Any], seed: int) -> None:
        self._subject, self._signature = subject, signature
        self._ports = {port.name: port for port in signature.inputs + signature.states}
        refuse_unknown_inputs(self._ports, user_inputs)
        self._user_inputs = {name: as_input(self._ports[name], value) for name, value in user_inputs.items()}
        self._optional = {port.name for port in signature.inputs if port.feature.default_value is not None}
        self._flexible = [name for name, port in self._ports.items() if not port.type.is_static]
        self._uses = find_uses(subject.flow.function)
        self._has_counts = any(
            not is_float(port.type.dtype) or self._uses[name].purposes & COUNTING for name, port in self._ports.items()
        )
        self._styles = styles_in_order(subject.tolerance)
        self._random = np.random.default_rng(seed % 2**64)
        self._reaches = policy.REACHES if self._has_counts else policy.REACHES[:1]
        self._costliest: Trial | None = None
        self._refusals: list[RunError] = []

    @property
    def has_every_input(self) -> bool:
        """Whether no input that is required has to be made up."""
        return all(port.name in self._user_inputs or port.name in self._optional for port in self._signature.inputs)

    @property
    def _starts_with_users(self) -> bool:
        return bool(self._user_inputs) and self.has_every_input

    @property
    def wanted_sequences(self) -> int:
        return 1 if self._starts_with_users else len(STYLES)

    @property
    def least_sequences(self) -> int:
        """A flexible model gets a second size, even if it is costly."""
        return 2 if self._flexible else 1

    def __iter__(self) -> Iterator[list[Trial]]:
        """The user's inputs come first. If the source refuses those, that is an error."""
        ports = list(self._ports.values())
        choices = shapes_to_try(ports, {name: array.shape for name, array in self._user_inputs.items()})
        if self._starts_with_users:
            user_shapes = choices[0]
            yield self._sequence(self._user_inputs, user_shapes, self._styles[0], is_users=True)
            others = [shapes for shapes in shapes_to_try(ports, {}) if shapes != user_shapes]
            yield from self._made_up({}, [user_shapes, *others])
        else:
            yield from self._made_up(self._user_inputs, choices)

    def explain_refusals(self) -> NoValidInputs:
        """For when no trial could be made. If the inputs cannot be to blame, the source's own error is raised."""
        first = self._refusals[0]
        if not self._flexible and not self._has_counts:
            raise first
        return NoValidInputs(len(self._refusals), first.where, first.message)

    def _made_up(self, fixed: Mapping[str, Array], choices: list[Shapes]) -> Iterator[list[Trial]]:
        """Takes the shapes and the styles in turn. The `fixed` inputs are the same in every trial."""
        waiting = collections.deque(map(_Choice, choices))
        styles = list(self._styles)
        most_refusals = policy.MOST_REFUSALS if self._has_counts else 1
        while waiting and styles:
            choice = waiting.popleft()
            if not choice.has_run and not self._is_affordable(choice.shapes):
                continue
            place = choice.refusals % len(styles)
            sequence = self._attempt(fixed, choice.shapes, styles[place])
            if sequence or choice.has_run:
                del styles[place]
                waiting.append(_Choice(choice.shapes, has_run=True))
            elif choice.refusals + 1 < most_refusals:
                waiting.append(replace(choice, refusals=choice.refusals + 1))
            if sequence:
                most_refusals = 1  # the indices can be valid, so a refusal is the fault of the shape
                yield sequence
                del sequence  # the caller may have dropped its inner values, to make room for the next

    def _is_affordable(self, shapes: Shapes) -> bool:
        if self._costliest is None:
            return True
        measured = {name: self._costliest.inputs[name].shape for name in self._flexible}
        proposed = {name: shapes[name] for name in self._flexible}
        measured_length = max(_longest_axis(measured), policy.QUADRATIC_LENGTH)
        growth = elements(proposed) / max(elements(measured), 1) * max(_longest_axis(proposed) / measured_length, 1)
        affordable = max(policy.SHAPE_WORK, policy.MOST_WORK_GROWTH * self._costliest.work)
        return self._costliest.growing_work * growth <= affordable

    def _attempt(self, fixed: Mapping[str, Array], shapes: Shapes, style: Style) -> list[Trial]:
        """Empty if the source refuses. Where an index was too large, smaller ones are tried, and kept to."""
        for number, reach in enumerate(self._reaches):
            if number > 0 and reach >= style.reach:
                continue
            try:
                sequence = self._sequence(fixed, shapes, replace(style, reach=min(reach, style.reach)), is_users=False)
            except RunError as error:
                self._refusals.append(error.with_traceback(None))
                error.__cause__ = error.__context__ = None  # their frames hold the run's arrays
            else:
                self._reaches = self._reaches[number:]
                return sequence
        return []

    def _sequence(self, fixed: Mapping[str, Array], shapes: Shapes, style: Style, *, is_users: bool) -> list[Trial]:
        omitted = frozenset(self._optional - set(fixed))
        has_default_shapes = all(shapes[name] == self._ports[name].default_shape for name in omitted)
        if not is_users and not (style.omits_optional and has_default_shapes):
            omitted = frozenset()
        label = "your inputs" if is_users else f"{style.name} values"
        for name in self._flexible[:_SHAPES_IN_LABEL]:
            if name not in omitted:
                label += f", {name} {list(shapes[name])}"

        def array_for(port: Port) -> Array:
            if port.name in fixed:
                return fixed[port.name]
            if port.name in omitted:
                return default_input(port)
            is_state = bool(port.result)
            if is_state and (fixed or not style.has_history or not is_float(port.type.dtype)):
                return np.zeros(shapes[port.name], NUMPY[port.type.dtype])
            use, shape = self._uses[port.name], shapes[port.name]
            return make_input(port, use, shape, style, _longest_axis(shapes), self._random)

        states = {port.name: array_for(port) for port in self._signature.states}
        sequence: list[Trial] = []
        for step in range(policy.STATE_STEPS if states else 1):
            inputs = {port.name: array_for(port) for port in self._signature.inputs} | states
            step_label = f"{label}, step {step + 1}" if states else label
            seed = int(self._random.integers(2**31))
            try:
                trial = self._run_reference(Trial(step_label, inputs, seed, is_users, style.is_extreme, omitted))
            except RunError:
                if not sequence:
                    raise
                break  # such as a cache that is full
            sequence.append(trial)
            states = self._states_after(trial)
        return sequence

    def _states_after(self, trial: Trial) -> dict[str, Array]:
        with np.errstate(over="ignore"):
            return {
                port.name: trial.outputs[port.result].astype(NUMPY[port.type.dtype]) for port in self._signature.states
            }

    def _run_reference(self, trial: Trial) -> Trial:
        """The same trial, with the reference's values."""
        subject = self._subject
        subject.progress(f"running the reference on {trial.label}")
        shared_draws = set(subject.shared_draws)
        sample: Sample[Array] = Sample(subject.flow)
        draws, meter = {}, Meter()

        def keep(value: Value, array: Array) -> None:
            if value in shared_draws:
                draws[value] = array
            elif value in subject.model.inner:
                # A view would keep all of a larger array alive.
                is_view = isinstance(array.base, np.ndarray) and array.base.nbytes > array.nbytes
                sample.offer(value, array.nbytes, array.copy() if is_view else array)

        function = subject.flow.function
        outputs, _ = reference.run(function, trial.inputs, watch=keep, tap=meter, seed=trial.seed, rounded=False)
        trial = replace(trial, work=meter.work, growing_work=meter.growing_work)
        if self._costliest is None or trial.growing_work > self._costliest.growing_work:
            self._costliest = trial
        return replace(trial, outputs=outputs, inner=sample.kept, draws=draws)


def _longest_axis(shapes: Shapes) -> int:
    return max((size for shape in shapes.values() for size in shape), default=1)
