"""Lets a language model write a text, with either engine."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .. import reference
from ..errors import RunError
from ..mil.cost import elements
from ..mil.ir import Function
from ..mil.signature import Signature
from ..mil.traits import Trait
from ..mil.types import Array
from ..runtime.conversation import sampled_token
from ..runtime.decoder import Decoder
from . import bounds
from .work import OP_WORK, TERMS_PER_ELEMENT

# From the inputs and states to the outputs, among which each state is under its `result` name.
Predict: TypeAlias = Callable[[Mapping[str, Array]], Mapping[str, Array]]


@dataclass(frozen=True)
class Text:
    tokens: Array
    # How many follow from all before them. The rest are a draft. 0 if all are random, as the model stopped or does not
    # predict from the left alone.
    written: int


class Writer:
    """Samples each token with noise that is fixed beforehand, so that a text depends on the seed alone."""

    def __init__(self, decoder: Decoder, predict: Predict, seed: int) -> None:
        self._decoder, self._predict, self._seed = decoder, predict, seed % 2**64
        self.last_inputs: dict[str, Array] = {}  # of the latest call, with its states

    def by_steps(self, length: int) -> Text:
        """One call for each token, with the state carried along."""
        decoder, tokens = self._decoder, self._random_tokens(length)
        states = decoder.zero_caches()
        with contextlib.suppress(RunError):
            for position in range(length - 1):
                self.last_inputs = decoder.inputs(tokens[position : position + 1], position) | states
                outputs = self._predict(self.last_inputs)
                tokens[position + 1] = self._sample(decoder.token_logits(outputs)[-1], position)
                states = {port.name: outputs[port.result] for port in decoder.caches}
            return Text(tokens, length)
        return Text(tokens, 0)

    def by_passes(self, length: int, most_passes: int) -> Text:
        """Each call takes a whole draft, and every token is sampled anew from those before it.

        A pass settles at least one more token as `by_steps` would have it. The rest follow from an earlier draft.
        """
        decoder, tokens = self._decoder, self._random_tokens(length)
        first, written = None, 0
        for _ in range(most_passes):
            try:
                logits = decoder.token_logits(self._predict(decoder.inputs(tokens) | decoder.zero_caches()))
            except RunError:
                return Text(tokens, 0)
            first = logits[0] if first is None else first
            if len(logits) != length or _has_moved(logits[0], first):
                return Text(self._random_tokens(length), 0)
            sampled = [self._sample(own, position) for position, own in enumerate(logits[:-1])]
            changed = np.flatnonzero(tokens[1:] != sampled)
            tokens[1:], written = sampled, int(changed[0]) + 2 if changed.size else length
            if written == length:
                break
        return Text(tokens, written)

    def _random_tokens(self, length: int) -> Array:
        return np.random.default_rng([self._seed, 0]).integers(self._decoder.vocabulary, size=length)

    def _sample(self, logits: Array, position: int) -> int:
        return sampled_token(logits, bounds.TEXT_TEMPERATURE, np.random.default_rng([self._seed, 1, position]))


def predicting(function: Function) -> Predict:
    """In the reference interpreter."""
    states = Signature.of(function).states

    def predict(inputs: Mapping[str, Array]) -> dict[str, Array]:
        outputs, new_states = reference.run(function, inputs, rounded=False)
        return outputs | {port.result: new_states[port.name] for port in states}

    return predict


def prompt_length(decoder: Decoder, wanted: int) -> int | None:
    """The most tokens, up to `wanted`, that a first call takes. Failing that its default, unless that is one token."""
    lengths = (*range(wanted, 1, -1), decoder.tokens.default_shape[-1])
    return next((length for length in lengths if length > 1 and decoder.takes(length)), None)


def step_count(decoder: Decoder, wanted: int) -> int:
    """How many calls of one token it takes in a row, up to `wanted`."""
    return next((position for position in range(wanted) if not decoder.takes(1, position)), wanted)


def affordable_calls(function: Function, length: int) -> int:
    """On `length` tokens each."""
    ops = function.body.ops
    weights = sum(elements(op["weight"].shape) for op in ops if op.has(Trait.MULTIPLIES) and "weight" in op.inputs)
    work = weights * (1 + length / TERMS_PER_ELEMENT) + len(ops) * OP_WORK
    return max(bounds.LEAST_TEXT_CALLS, int(bounds.TEXT_WORK / work))


def _has_moved(logits: Array, before: Array) -> bool:
    is_finite = np.isfinite(before)
    now, then = (array[is_finite].astype(np.float64) for array in (logits, before))
    return not np.linalg.norm(now - then) <= bounds.MOST_LOOKAHEAD * np.linalg.norm(then)
