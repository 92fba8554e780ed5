"""Chooses the inputs of the trials, and learns as it goes what the source refuses and what larger shapes cost."""

import collections
import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import RunError
from ...inputs.maker import InputMaker
from ...inputs.sizes import Shapes, beyond_ranges, elements, longest_axis, longest_flexible, shapes_to_try
from ...inputs.styles import STYLES, Style, styles_in_order
from ...inputs.work import CHEAP_WORK
from ...mil.signature import Signature
from ...mil.types import Array
from ...runtime.feeds import as_input, refuse_unknown_inputs
from .. import budgets
from ..result import DefaultRefused, NoValidInputs, RangeTooSmall
from .far import far_integers, far_shapes, thin_shapes, values_up_to
from .sequences import Sequencer
from .subject import Subject
from .text_trials import TextTrials
from .trial import Trial

_SHAPES_IN_LABEL = 2


@dataclass(frozen=True)
class _Choice:
    """Shapes that are waiting for their turn."""

    shapes: Shapes
    has_run: bool = False
    refusals: int = 0


class TrialMaker:
    """Makes trials on demand, as sequences: one prediction, or successive ones that carry a state."""

    def __init__(self, subject: Subject, signature: Signature, user_inputs: Mapping[str, Any], seed: int) -> None:
        self._subject, self._signature = subject, signature
        self.maker = maker = InputMaker(subject.flow.function, signature, seed)
        self._ports = list(maker.ports.values())
        refuse_unknown_inputs(maker.ports, user_inputs)
        self._user_inputs = {name: as_input(maker.ports[name], value) for name, value in user_inputs.items()}
        self._user_shapes = {name: array.shape for name, array in self._user_inputs.items()}
        self._sequencer = Sequencer(subject, maker)
        decoder = None if user_inputs else subject.decoder
        self._text = decoder and TextTrials(subject, decoder, maker, self._sequencer)
        self._styles = styles_in_order(subject.tolerance.is_lossy)
        self._reaches = budgets.REACHES if maker.has_counts else budgets.REACHES[:1]
        self._refusals: list[RunError] = []

    @property
    def has_every_input(self) -> bool:
        """Whether no input that is required has to be made up."""
        provided = self._user_inputs.keys() | self.maker.optional
        return all(port.name in provided for port in self._signature.inputs)

    @property
    def _starts_with_users(self) -> bool:
        return bool(self._user_inputs) and self.has_every_input

    @property
    def wanted_sequences(self) -> int:
        return 1 if self._starts_with_users else len(STYLES) + bool(self._text)

    @property
    def least_sequences(self) -> int:
        """A flexible model gets a second size, even if it is costly."""
        return 2 if self.maker.flexible else 1

    def __iter__(self) -> Iterator[list[Trial]]:
        """The user's inputs come first. If the source refuses those, that is an error."""
        choices = shapes_to_try(self._ports, self._user_shapes)
        if self._starts_with_users:
            user_shapes = choices[0]
            yield self._sequence(self._user_inputs, user_shapes, self._styles[0], is_users=True)
            others = [shapes for shapes in shapes_to_try(self._ports, {}) if shapes != user_shapes]
            yield from self._made_up({}, [user_shapes, *others])
            return
        if self._text and (text := self._text.own_text()):
            # A lossy mode is held to its limit on ordinary values, which a cache of noise is not.
            is_enough = self._subject.tolerance.is_lossy or text[0].work > CHEAP_WORK
            is_enough = is_enough and self._text.has_history and bool(text[0].own_tokens)
            yield text
            del text
            if is_enough:
                return
        yield from self._made_up(self._user_inputs, choices)

    def explain_refusals(self) -> NoValidInputs | RangeTooSmall:
        """For when no trial could be made. If the inputs cannot be to blame, the source's own error is raised."""
        first, attempts = self._refusals[0], len(self._refusals)
        if not self.maker.flexible and not self.maker.has_counts and not self._sequencer.has_steered_loops:
            raise first
        for shapes in beyond_ranges(self._ports, self._user_shapes):
            if self._attempt(self._user_inputs, shapes, self._styles[0]):
                widened = {name: shapes[name] for name in self.maker.flexible if name not in self._user_inputs}
                return RangeTooSmall(widened, first.where, first.message)
        return NoValidInputs(attempts, first.where, first.message)

    def refusal_of_default(self, passed: Sequence[Trial]) -> DefaultRefused | None:
        """If the source takes no made-up values at its default shapes, though it does at those of a trial."""
        shapes = {port.name: port.default_shape for port in self._ports}
        if not self.maker.are_chosen_default(shapes) or any(trial.has_default_shapes for trial in passed):
            return None
        if self._takes_made_up(shapes):
            return None
        refusal = self._refusals[-1]
        if all(trial.is_users for trial in passed) and not self._takes_made_up(passed[0].inputs.shapes):
            return None
        flexible = {name: shapes[name] for name in self.maker.flexible}
        return DefaultRefused(flexible, refusal.where, refusal.message)

    def _takes_made_up(self, shapes: Shapes) -> bool:
        return any(self._attempt({}, shapes, style) for style in STYLES if not style.is_extreme)

    def far_trials(self, batch: Sequence[Trial]) -> list[Trial]:
        """Those that go to the far end of the sizes, positions and integers that the batch has left untried."""
        if self._starts_with_users:
            return []
        most_work = budgets.FAR_WORK + budgets.FAR_WORK_GROWTH * sum(trial.work for trial in batch)
        if self._text and self._text.has_history and (far := self._text.last_positions()):
            return far
        far = self._far_sizes(batch, most_work)
        tried = [trial.inputs.shapes for trial in (*batch, *far)]
        if shapes := thin_shapes(self._ports, tried, self._user_shapes):
            far += self._probe("a long axis", self._user_inputs, shapes, most_work)
        return far + self._far_integers([*batch, *far], most_work)

    def _far_sizes(self, batch: Sequence[Trial], most_work: float) -> list[Trial]:
        costliest = self._sequencer.costliest
        assert costliest is not None

        def is_affordable(shapes: Shapes) -> bool:
            stretch = longest_flexible(self._ports, shapes) / longest_flexible(self._ports, costliest.inputs.shapes)
            nbytes = max((size * stretch**degree for degree, size in costliest.growing_bytes.items()), default=0)
            return costliest.growing_work * self._growth(costliest, shapes) <= most_work and nbytes <= budgets.FAR_BYTES

        choices = far_shapes(self._ports, [trial.inputs.shapes for trial in batch], self._user_shapes)
        for shapes in itertools.islice(filter(is_affordable, choices), budgets.MOST_FAR_ATTEMPTS):
            if trials := self._probe("long inputs", self._user_inputs, shapes, most_work):
                return trials
        return []

    def _far_integers(self, trials: Sequence[Trial], most_work: float) -> list[Trial]:
        names = [port.name for port in self._signature.inputs if port.name not in self._user_inputs]
        shapes = min(trials, key=lambda trial: trial.work).inputs.shapes
        refused: list[dict[str, int]] = []
        for tops in far_integers(self._subject.flow, self.maker, names):
            reached = {name: max(trial.inputs.elements(name).max(initial=0) for trial in trials) for name in tops}
            if all(reached[name] >= top for name, top in tops.items()):
                break
            if tops not in refused:
                fixed = self._user_inputs | values_up_to(tops, self.maker, shapes)
                if far := self._probe("large integers", fixed, shapes, most_work):
                    return far
                refused.append(tops)
        return []

    def _probe(self, name: str, fixed: Mapping[str, Array], shapes: Shapes, most_work: float) -> list[Trial]:
        """One call with ordinary values. Empty if the source refuses it."""
        style = replace(self._styles[0], is_padded=False, reach=self._reaches[0], confidence=Style.confidence)
        inputs = self.maker.make(self._signature.inputs, shapes, style, fixed)
        states = self.maker.make(self._signature.states, shapes, style, fixed)
        with contextlib.suppress(RunError):
            calls = [(self._label(name, shapes), inputs)]
            return self._sequencer.run(Trial(is_far=True), calls, states, most_work)
        return []

    def _made_up(self, fixed: Mapping[str, Array], choices: list[Shapes]) -> Iterator[list[Trial]]:
        """Takes the shapes and the styles in turn. The `fixed` inputs are the same in every trial."""
        waiting = collections.deque(map(_Choice, choices))
        styles = list(self._styles)
        most_refusals = budgets.MOST_REFUSALS if len(choices) > 1 else len(STYLES)
        while waiting and styles and self._sequencer.wasted_work <= budgets.MOST_WASTED_WORK:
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
                most_refusals = 1  # the values can be valid, so a refusal is the fault of the shape
                yield sequence
                del sequence  # the caller may have dropped its inner values, to make room for the next

    def _is_affordable(self, shapes: Shapes) -> bool:
        costliest = self._sequencer.costliest
        if costliest is None:
            return True
        affordable = max(budgets.SHAPE_WORK, budgets.MOST_WORK_GROWTH * costliest.work)
        return costliest.growing_work * self._growth(costliest, shapes) <= affordable

    def _growth(self, trial: Trial, shapes: Shapes) -> float:
        """About how many times the trial's cost these shapes have."""
        measured = {name: trial.inputs.shapes[name] for name in self.maker.flexible}
        proposed = {name: shapes[name] for name in self.maker.flexible}
        measured_length = max(longest_axis(measured), budgets.QUADRATIC_LENGTH)
        return elements(proposed) / max(elements(measured), 1) * max(longest_axis(proposed) / measured_length, 1)

    def _attempt(self, fixed: Mapping[str, Array], shapes: Shapes, style: Style) -> list[Trial]:
        """Empty if the source refuses. Where an integer was too large, smaller ones are tried, and kept to."""
        for number, reach in enumerate(self._reaches):
            if number > 0 and (reach >= style.reach or self._sequencer.wasted_work > budgets.MOST_WASTED_WORK):
                continue
            try:
                sequence = self._sequence(fixed, shapes, replace(style, reach=min(reach, style.reach)), is_users=False)
            except RunError as error:
                self._refusals.append(error.with_traceback(None))
                error.__cause__ = error.__context__ = None  # their frames hold the run's arrays
            else:
                if not style.is_extreme:
                    self._reaches = self._reaches[number:]
                return sequence
        return []

    def _sequence(self, fixed: Mapping[str, Array], shapes: Shapes, style: Style, *, is_users: bool) -> list[Trial]:
        maker, signature = self.maker, self._signature
        omitted = frozenset(maker.optional - set(fixed))
        has_default_shapes = all(shapes[name] == maker.ports[name].default_shape for name in omitted)
        if not is_users and not (style.omits_optional and has_default_shapes):
            omitted = frozenset()
        label = self._label("your inputs" if is_users else f"{style.name} values", shapes, omitted)
        labels = [f"{label}, step {step + 1}" for step in range(budgets.STATE_STEPS)] if signature.states else [label]
        states = maker.make(signature.states, shapes, replace(style, has_history=False) if fixed else style, fixed)
        calls = ((label, maker.make(signature.inputs, shapes, style, fixed, omitted)) for label in labels)
        return self._sequencer.run(
            Trial(is_users=is_users, is_extreme=style.is_extreme, omitted=omitted), calls, states
        )

    def _label(self, values: str, shapes: Shapes, omitted: frozenset[str] = frozenset()) -> str:
        shown = [name for name in self.maker.flexible[:_SHAPES_IN_LABEL] if name not in omitted]
        return ", ".join([values, *(f"{name} {list(shapes[name])}" for name in shown)])
