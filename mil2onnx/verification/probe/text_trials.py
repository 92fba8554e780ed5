"""Trials that call a language model as its users do: with a causal mask, on its own text, and at its last position.

A trained model is chaotic on a cache that is full of noise, so every later call starts from what the text has left.
"""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...errors import RunError
from ...inputs import bounds
from ...inputs.maker import InputMaker
from ...inputs.patterns import Patched, Pattern, as_array
from ...inputs.styles import STYLES
from ...inputs.text import Text, Writer, affordable_calls, prompt_length, step_count
from ...mil.types import Array, is_float
from ...runtime.conversation import repeating_positions
from ...runtime.decoder import Decoder, Part
from .. import budgets
from .sequences import Inputs, Sequencer
from .subject import Subject
from .trial import Trial


class TextTrials:
    """Each method gives a sequence, which is empty if the source refuses it."""

    def __init__(self, subject: Subject, decoder: Decoder, maker: InputMaker, sequencer: Sequencer) -> None:
        self._subject, self._decoder, self._maker, self._sequencer = subject, decoder, maker, sequencer
        self._text = Text(np.zeros(0, np.int64), 0)
        self._states: Inputs = {}  # after the text

    @property
    def has_history(self) -> bool:
        """Whether the model has written a text into its states."""
        return bool(self._states)

    def own_text(self) -> list[Trial]:
        """A prompt and one more step, as far as the model takes those. Then some random tokens."""
        decoder, maker = self._decoder, self._maker
        self._subject.progress("letting the model write a text")
        self._text = text = self._write()
        if not text.tokens.size:
            return []
        if text.written < text.tokens.size:
            text.tokens[-1] = decoder.vocabulary - 1
        calls = self._calls("its own text" if text.written else "random tokens", text.tokens, 0, text.written or None)
        shapes = {name: port.default_shape for name, port in maker.ports.items()}
        empty = maker.make(maker.signature.states, shapes, replace(STYLES[0], has_history=False), fixed={})
        empty = {**(decoder.zero_caches() if decoder.pasts else {}), **empty}
        trials = self._run(Trial(own_tokens=text.written), calls, empty)
        if trials:
            self._states = self._sequencer.states_after(trials[-1], empty)
        return trials + self._random_tokens() if self.has_history else trials

    def last_positions(self) -> list[Trial]:
        """The start of the text again, at the end of the context. All before it is filled with what the text left."""
        decoder = self._decoder
        count = self._width(bounds.TYPICAL_TOKENS)
        if count == 1:
            count = 2
        start = (decoder.context or budgets.FAR_SIZE) - count
        if start <= 0:
            return []
        calls = self._calls("the end of the context", np.resize(self._text.tokens, count), start)
        states = {
            name: _filled(state, self._text.tokens.size, start) for name, state in self._states_of_length(start).items()
        }
        return self._run(Trial(is_far=True), calls, states)

    def _random_tokens(self) -> list[Trial]:
        """From the whole vocabulary, under a mask that is neither causal nor only zeros."""
        decoder, random = self._decoder, self._maker.random
        count = self._width(budgets.RANDOM_TOKENS)
        start = min(self._text.tokens.size, (decoder.context or budgets.FAR_SIZE) - count)
        if not decoder.takes(count, start):
            return []
        tokens = random.integers(decoder.vocabulary, size=count)
        tokens[-1] = decoder.vocabulary - 1
        inputs = decoder.inputs(tokens, start, is_causal=False)
        for port in decoder.signature.inputs:
            if decoder.parts.get(port.name) is Part.ATTENTION_MASK and is_float(port.type.dtype):
                inputs[port.name] += random.uniform(-1, 0, inputs[port.name].shape)
        return self._run(
            Trial(), [(_label("random tokens", start, start + count), inputs)], self._states_of_length(start)
        )

    def _states_of_length(self, length: int) -> Inputs:
        """A KV cache that grows is cut to that, or repeated."""
        states = dict(self._states)
        for port in self._decoder.caches:
            if port.name in self._decoder.pasts and not port.type.is_static:
                cache, axis = as_array(states[port.name]), port.type.shape.index(None)
                states[port.name] = cache.take(repeating_positions(length, cache.shape[axis])[:length], axis)
        return states

    def _width(self, wanted: int) -> int:
        return prompt_length(self._decoder, min(wanted, self._text.tokens.size)) or 1

    def _calls(self, name: str, tokens: Array, start: int, unpadded: int | None = None) -> list[tuple[str, Inputs]]:
        decoder, count = self._decoder, len(tokens)
        if decoder.takes(count - 1, start) and decoder.takes(1, start + count - 1):
            spans = [(0, count - 1), (count - 1, count)]
        elif decoder.takes(count, start):
            spans = [(0, count)]
        else:
            spans = [(place, place + 1) for place in range(count) if decoder.takes(1, start + place)]
        return [
            (_label(name, start + first, start + stop), decoder.inputs(tokens[first:stop], start + first, unpadded))
            for first, stop in spans
        ]

    def _run(self, template: Trial, calls: Sequence[tuple[str, Inputs]], states: Inputs) -> list[Trial]:
        with contextlib.suppress(RunError):
            return self._sequencer.run(template, calls, states)
        return []

    def _affordable_length(self) -> int:
        """A large cache is kept as the positions that differ from a pattern, which must be few."""
        decoder = self._decoder
        is_large = sum(math.prod(port.default_shape) for port in decoder.signature.states) > bounds.MOST_UNPATTERNED
        if not is_large or decoder.context is None:
            return bounds.TEXT_TOKENS
        positions = int(decoder.context * bounds.MOST_PATCHED_SHARE) - budgets.RANDOM_TOKENS - 1
        return min(bounds.TEXT_TOKENS, max(positions, bounds.TYPICAL_TOKENS))

    def _write(self) -> Text:
        """The converted model writes, as it is much faster than the reference."""
        decoder, model, function = self._decoder, self._subject.model, self._subject.flow.function
        session = model.session(self._subject.provider)

        def predict(inputs: Mapping[str, Array]) -> dict[str, Array]:
            return session.run(model.typed(inputs))

        writer = Writer(decoder, predict, int(self._maker.random.integers(2**31)))
        steps = step_count(decoder, self._affordable_length())
        if steps > 1:
            # Without a prompt, each token costs a run of the reference.
            return writer.by_steps(steps if decoder.takes(steps - 1) else min(steps, budgets.TEXT_STEPS))
        affordable = max(affordable_calls(function, bounds.TYPICAL_TOKENS), bounds.TYPICAL_TOKENS)
        length = prompt_length(decoder, min(bounds.TEXT_TOKENS, affordable))
        if length is None:
            return self._text
        return writer.by_passes(length, max(affordable_calls(function, length), bounds.LEAST_MODEL_PASSES))


def _filled(state: Array | Patched, written: int, length: int) -> Array | Patched:
    """A cache with its `written` positions repeated up to `length`."""
    array = as_array(state)
    for axis, size in enumerate(array.shape):
        if 1 < written < length < size:
            block, rest = np.split(array, [written + 1], axis)
            if not rest.any() and not block.take(written, axis).any():
                positions = repeating_positions(size, written)
                positions[length:] = written  # still empty
                return Patched(Pattern(block.copy(), positions, axis))
    return state


def _label(name: str, start: int, stop: int) -> str:
    return f"{name}, token {stop:,}" if stop - start == 1 else f"{name}, tokens {start + 1:,} to {stop:,}"
