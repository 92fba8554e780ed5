"""Compares a model in genai's form with its source, on the calls that genai makes: a prompt, more text, and steps."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from .. import reference
from ..analysis.decoder import Decoder
from ..analysis.tasks import Task, Vectors
from ..genai.files import context_length
from ..genai.matching import find_decoder
from ..genai.rewriting import LOGITS, MASK, PAST, PRESENT, TOKENS
from ..inputs import bounds
from ..inputs.text import repeating_positions, sampled_token
from ..mil.ir import Function
from ..mil.signature import Signature
from ..mil.traits import Trait
from ..mil.types import Array
from ..runtime.providers import Provider
from ..runtime.record import open_model
from ..runtime.session import Session
from . import limits
from .compare.measure import unmasked_difference
from .compare.scores import combined, score
from .judge.conclusion import judge_outputs
from .result import Coverage, Result, TaskResult

_CALLS_AFTER_PROMPT = (3, 1, 1)  # tokens in each
_MOST_MARKED_TOKENS = 8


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

    def logits(self, tokens: Array, start: int, mask_width: int = 0) -> Array:
        """The mask is padded with zeros to `mask_width`."""
        total = start + len(tokens)
        mask = np.arange(max(total, mask_width)) < total
        feeds = {TOKENS: tokens[None].astype(np.int64), MASK: mask[None].astype(np.int64)}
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
        return self._decoder.token_logits(outputs)


def verify_folder(
    function: Function, path: Path, provider: Provider, progress: Callable[[str], None], seed: int, limit: float | None
) -> Result:
    """`function` is the source, and `path` the folder's model. `limit` is the user's own for an output."""
    _, record = open_model(path)
    tolerance = limits.tolerance(record.options, provider, limit or record.tolerance)
    decoder, context = find_decoder(function), context_length(path.parent)
    model, source = _Model(path, provider, record.signature, context), _Source(function, decoder)
    progress("letting the model write a text")
    length = min(bounds.TEXT_TOKENS, context)
    text = _written(model, decoder.vocabulary, length, np.random.default_rng(seed % 2**64))
    stops = list(itertools.accumulate(_CALLS_AFTER_PROMPT, initial=length - sum(_CALLS_AFTER_PROMPT)))
    differences, scores = {}, []
    if not record.options.mode.multiplies_integers:  # the limit for that is one for natural text
        label, marked = "the tokens that the source singles out", _marked_text(function, decoder.vocabulary)[:length]
        progress(f"comparing on {label}")
        differences[label] = unmasked_difference(model.logits(marked, 0), source.logits(marked, 0))
    mask_widths = itertools.cycle([0, context if record.takes_padded_mask else 0])
    for start, stop in itertools.pairwise([0, *(stop for stop in stops if stop > 0)]):
        label = f"its own text, tokens {start + 1} to {stop}"
        progress(f"comparing on {label}")
        got = model.logits(text[start:stop], start, next(mask_widths))
        want = source.logits(text[start:stop], start)
        differences[label] = unmasked_difference(got, want)
        scores.append(score(got, want, Vectors(Task.LOGITS, -1)))
    if context > length:
        label = "the end of the context"
        progress(f"comparing at {label}")
        for caches in (model.caches, source.states):
            for name, cache in caches.items():
                caches[name] = cache.take(repeating_positions(cache.shape[-2], length), axis=-2)
        calls = [(text[1:3], context - 3), (text[3:4], context - 1)]  # the second reads what the first has written
        got, want = (np.concatenate([engine.logits(*call) for call in calls]) for engine in (model, source))
        differences[label] = unmasked_difference(got, want)
    total = combined(list(filter(None, scores)))
    tasks = (TaskResult(LOGITS, Task.LOGITS, total, is_on_own_text=True),) if total else ()
    coverage = Coverage(len(differences), own_tokens=length, genai_context=context)
    return replace(judge_outputs(LOGITS, differences, provider, tolerance, coverage), tasks=tasks)


def _marked_text(function: Function, vocabulary: int) -> Array:
    """Each number that the source compares something with, twice over and between its neighbours.

    A model may treat such a token apart, as when the tokens of a picture see each other. Its own text rarely has one.
    """
    comparisons = (op for op in function.body.walk() if op.has(Trait.COMPARES))
    constants = (value.constant for op in comparisons for value in op.operands() if value.constant is not None)
    few = (constant.array() for constant in constants if constant.type.size <= _MOST_MARKED_TOKENS)
    numbers = [int(number) for array in few for number in array.ravel().tolist() if 0 <= number < vocabulary]
    marked = list(dict.fromkeys([*numbers, 0, vocabulary - 1]))[:_MOST_MARKED_TOKENS]
    return np.add.outer(marked, [-1, 0, 0, 1, 1]).ravel() % vocabulary


def _written(model: _Model, vocabulary: int, length: int, random: np.random.Generator) -> Array:
    text = random.integers(vocabulary, size=length)
    for position in range(length - 1):
        text[position + 1] = sampled_token(model.logits(text[position : position + 1], position)[-1], random)
    return text
