"""Compares a model in genai's form with its source, on the calls that genai makes: a prompt, more text, and steps."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import reference
from ..mil.ir import Function
from ..mil.signature import Signature
from ..mil.types import Array
from ..runtime.providers import Provider
from ..runtime.session import Session
from ..verification import Decoder, Difference, Score, Task, Vectors, combined, policy, score, unmasked_difference
from .files import context_length
from .matching import find_decoder
from .rewriting import LOGITS, MASK, PAST, PRESENT, TOKENS

_CALLS_AFTER_PROMPT = (3, 1, 1)  # tokens in each


@dataclass(frozen=True)
class Comparison:
    differences: dict[str, Difference]  # of the logits, by the label of the call
    score: Score | None  # on the model's own text
    own_tokens: int
    context: int


class _Model:
    """Its caches are updated in place, as genai has them."""

    def __init__(self, path: Path, provider: Provider, signature: Signature, context: int) -> None:
        self._session = Session(path, provider)
        pasts = [port for port in signature.inputs if port.name not in (TOKENS, MASK)]
        names = [(role, number) for number in range(len(pasts) // len(PAST)) for role in PAST]
        self._in_place = {PAST[role] % number: PRESENT[role] % number for role, number in names}
        self.caches: dict[str, Array] = {
            port.name: np.zeros([size or context for size in port.type.shape], np.float32) for port in pasts
        }

    def logits(self, tokens: Array, start: int) -> Array:
        feeds = {TOKENS: tokens[None].astype(np.int64), MASK: np.ones((1, start + len(tokens)), np.int64)}
        outputs = self._session.step(feeds | self.caches, list(self._in_place.values()), self._in_place)
        return np.asarray(outputs[LOGITS][0])


class _Source:
    """Its states are not rounded between calls, since genai's cache is fp32."""

    def __init__(self, function: Function, decoder: Decoder) -> None:
        self._function, self._decoder = function, decoder
        self.states: dict[str, Array] = {
            port.name: np.zeros(port.default_shape, np.float32) for port in decoder.signature.states
        }

    def logits(self, tokens: Array, start: int) -> Array:
        inputs = self._decoder.inputs(tokens, start) | self.states
        outputs, self.states = reference.run(self._function, inputs, rounded=False)
        return self._decoder.rows(outputs)


def compare(
    function: Function, path: Path, signature: Signature, provider: Provider, seed: int, progress: Callable[[str], None]
) -> Comparison:
    """`function` is the source, and `signature` the model's."""
    decoder, context = find_decoder(function), context_length(path.parent)
    model, source = _Model(path, provider, signature, context), _Source(function, decoder)
    progress("letting the model write a text")
    length = min(policy.TEXT_TOKENS, context)
    text = _written(model, decoder.vocabulary, length, np.random.default_rng(seed % 2**64))
    stops = list(itertools.accumulate(_CALLS_AFTER_PROMPT, initial=length - sum(_CALLS_AFTER_PROMPT)))
    differences, scores = {}, []
    for start, stop in itertools.pairwise([0, *(stop for stop in stops if stop > 0)]):
        label = f"its own text, tokens {start + 1} to {stop}"
        progress(f"comparing on {label}")
        got, want = (engine.logits(text[start:stop], start) for engine in (model, source))
        differences[label] = unmasked_difference(got, want)
        scores.append(score(got, want, Vectors(Task.LOGITS, -1)))
    if context > length:
        label, start = "the end of the context", context - 2
        progress(f"comparing at {label}")
        for caches in (model.caches, source.states):
            for name, cache in caches.items():
                caches[name] = _filled(cache, length)
        differences[label] = unmasked_difference(model.logits(text[1:3], start), source.logits(text[1:3], start))
    return Comparison(differences, combined(list(filter(None, scores))), length, context)


def _written(model: _Model, vocabulary: int, length: int, random: np.random.Generator) -> Array:
    """The largest logit after Gumbel noise is a draw from their softmax."""
    text = random.integers(vocabulary, size=length)
    for position in range(length - 1):
        logits = model.logits(text[position : position + 1], position)[-1]
        text[position + 1] = np.argmax(logits / policy.TEXT_TEMPERATURE + random.gumbel(size=logits.size))
    return text


def _filled(cache: Array, written: int) -> Array:
    """With its rows repeated to its end. The first stays alone: attention treats it apart."""
    rows = np.concatenate([[0], 1 + np.arange(cache.shape[-2] - 1) % (written - 1)])
    return cache.take(rows, axis=-2)
