"""One text, fed to a language model in the calls that its shapes allow."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from ..errors import RunError, UnsupportedError, UsageError
from ..mil.types import Array
from .decoder import Decoder, Part
from .session import as_array

# From the inputs and states by name, the outputs and the next states.
Run: TypeAlias = Callable[[Mapping[str, Any]], tuple[dict[str, Array], dict[str, Any]]]

# A longer prefill is no faster, and its scores and logits take more memory.
WIDEST_CALL = 256
_LONGEST_UNCACHED = 1 << 16  # tokens in a call, where nothing bounds them


class Conversation(ABC):
    least_width = 1  # of a call. Fewer tokens are padded to it

    def __init__(self, vocabulary: int, context: int | None, caches: dict[str, Any]) -> None:
        self.vocabulary, self.context = vocabulary, context
        self.text: list[int] = []
        self._caches = caches

    @property
    def room(self) -> float:
        """For more tokens."""
        return (self.context or math.inf) - len(self.text)

    @property
    @abstractmethod
    def predicts_every_position(self) -> bool: ...

    @abstractmethod
    def _call(self, tokens: Sequence[int]) -> tuple[int, Array]:
        """Feeds the first of the tokens. Gives their count, and the logits of them all or else of the last."""

    def feed(self, tokens: Sequence[int]) -> Array:
        """The logits of the last."""
        for logits in self._calls(tokens):
            last = logits[-1]
        return np.asarray(last, np.float32)

    def logits(self, tokens: Sequence[int]) -> Array:
        """[tokens, vocabulary]"""
        if not self.predicts_every_position:
            return np.stack([self.feed([token]) for token in tokens])
        return np.concatenate(list(self._calls(tokens))).astype(np.float32)

    def continued(
        self, prompt: Sequence[int], temperature: float, random: np.random.Generator, stop: Container[int] = ()
    ) -> Iterator[int]:
        """The tokens that follow, up to one of `stop` or the end of the context."""
        while len(prompt) <= self.room:
            logits = self.feed(prompt)
            if not np.isfinite(logits.max()):
                raise RunError(f"the logits at position {len(self.text):,} are not finite", hint="verify the model")
            prompt = [sampled_token(logits, temperature, random)]
            yield prompt[0]
            if prompt[0] in stop:
                return

    def skip_to(self, length: int) -> None:
        """Lengthens the text and the KV cache by repeating their positions, with no call."""
        written = len(self.text)
        for name, cache in self._caches.items():
            array = as_array(cache)
            for axis in sorted(range(array.ndim), key=lambda axis: axis != array.ndim - 2):
                is_growing = self._grows(name, axis)
                if is_growing or array.shape[axis] > length:
                    positions = repeating_positions(length if is_growing else array.shape[axis], written)
                    self._caches[name] = array.take(positions, axis)
                    break
        self.text = [self.text[position] for position in repeating_positions(length, written)]

    def _grows(self, cache: str, axis: int) -> bool:
        return False

    def _calls(self, tokens: Sequence[int]) -> Iterator[Array]:
        while tokens:
            count, logits = self._call(tokens)
            self.text += tokens[:count]
            tokens = tokens[count:]
            yield logits


def repeating_positions(size: int, written: int) -> Array:
    """Those that fill a KV cache from its first `written`. The very first stays alone: attention treats it apart."""
    return np.concatenate([[0], 1 + np.arange(size - 1) % max(written - 1, 1)])


class DecoderConversation(Conversation):
    """With a model that has its source's inputs."""

    def __init__(self, decoder: Decoder, run: Run) -> None:
        super().__init__(decoder.vocabulary, decoder.context, decoder.zero_caches())
        self._decoder, self._run = decoder, run
        self._widths = _widths(decoder)
        self.least_width = min(self._widths, default=1)

    @property
    def predicts_every_position(self) -> bool:
        return self._decoder.predicts_every_position

    def _grows(self, cache: str, axis: int) -> bool:
        return any(port.name == cache and port.type.shape[axis] is None for port in self._decoder.caches)

    def _call(self, tokens: Sequence[int]) -> tuple[int, Array]:
        decoder, seen = self._decoder, len(self.text)
        start, width = self._span(len(tokens))
        count = min(len(tokens), start + width - seen)
        given = [*self.text[start:], *tokens[:count]]
        inputs = decoder.inputs(given + [0] * (width - len(given)), start, unpadded=seen + count)
        outputs, states = self._run(inputs | self._caches)
        self._caches = states | {name: outputs[result] for name, result in decoder.pasts.items()}
        logits = decoder.token_logits(outputs)
        return count, logits[seen - start : len(given)] if self.predicts_every_position else logits

    def _span(self, count: int) -> tuple[int, int]:
        """The start and the width of the next call. It may take earlier tokens again, and padding after the new."""
        decoder, seen = self._decoder, len(self.text)
        if not decoder.remembers:
            spans = [(0, width) for width in self._widths if width >= seen + count][:1]
        else:
            spans = [(seen, width) for width in reversed(self._widths) if width <= count]
            if self._overwrites_padding():
                last = self.context or seen + WIDEST_CALL
                spans += [(min(seen, last - width), width) for width in self._widths if width > count]
        for start, width in spans:
            is_padded = start + width > seen + count
            if decoder.takes(width, start) and (self.predicts_every_position or not is_padded):
                return start, width
        problem = f"the model's shapes allow no call with {count:,} tokens after {seen:,}"
        raise UnsupportedError(problem, hint="call predict() yourself, or export it with flexible sizes from 0 or 1")

    def _overwrites_padding(self) -> bool:
        """Whether a call says where in the KV cache its tokens go, so that a later one can take their place."""
        decoder = self._decoder
        has_places = Part.ATTENTION_MASK in decoder.parts.values()
        return has_places and all(port.type.is_static for port in decoder.caches)


def _widths(decoder: Decoder) -> Sequence[int]:
    """The counts of tokens that a call may have, rising."""
    port = decoder.tokens
    if port.type.shape[-1] is not None:
        return [port.type.shape[-1]]
    if port.feature.enumerated:
        return sorted({shape[-1] for shape in port.feature.enumerated})
    least, most = port.feature.ranges[-1] if port.feature.ranges else (1, None)
    widest = max(WIDEST_CALL, least) if decoder.remembers else decoder.context or _LONGEST_UNCACHED
    return range(max(least, 1), min(widest, most or widest) + 1)


def checked_tokens(tokens: Sequence[int], vocabulary: int) -> list[int]:
    array = np.asarray(tokens, object)
    if array.ndim != 1 or not array.size or not all(isinstance(token, Integral) for token in array):
        raise UsageError("a prompt must be a list of one or more token ids", hint="encode its text with the tokeniser")
    if strays := [token for token in array if not 0 <= token < vocabulary]:
        problem = f"the prompt has the token {strays[0]}, and the model's are from 0 to {vocabulary - 1:,}"
        raise UsageError(problem, hint="use the tokeniser of the checkpoint that the model was exported from")
    return [int(token) for token in array]


def sampled_token(logits: Array, temperature: float, random: np.random.Generator) -> int:
    """The largest logit after Gumbel noise is a draw from their softmax. At a temperature of 0 it is greedy."""
    return int(np.argmax(logits + temperature * random.gumbel(size=logits.size) if temperature else logits))
