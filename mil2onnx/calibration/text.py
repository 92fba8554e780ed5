"""Texts to calibrate a language model on, which it writes itself in the reference interpreter."""

import contextlib
import functools
import itertools

import numpy as np

from .. import reference
from ..errors import RunError
from ..inputs import bounds
from ..inputs.text import Writer, affordable_calls, predicting
from ..mil.constants import Immediate
from ..mil.ir import Function, Value
from ..options.modes import TASK_POSITIONS
from ..runtime.conversation import DecoderConversation
from ..runtime.decoder import Decoder
from ..weights import algebra

# The error differs more between texts than within one, so there are several short ones.
_TEXTS, _LENGTH = 6, 48
_MOST_HELD = 1 << 28  # weights that are kept in fp32 while a model writes. Decoding them takes most of a call


def own_texts(function: Function, decoder: Decoder, seed: int) -> list[list[int]]:
    """There are none if the function refuses its calls. A large one cannot write by steps, and revises a draft."""
    context = decoder.context or TASK_POSITIONS
    count, length = _TEXTS, min(_LENGTH, context)
    is_large = sum(value.tensor.size for value in function.constants()) > _MOST_HELD
    if not (decoder.takes(2) and decoder.predicts_every_position):  # each simulation takes a call for each token
        calls = max(affordable_calls(function, 1), bounds.TYPICAL_TOKENS)
        count, length = min(count, max(calls // length, 1)), min(length, calls)
    elif is_large and decoder.takes(longest := min(TASK_POSITIONS, context)):
        draft = Writer(decoder, predicting(function), seed).by_passes(longest, bounds.LEAST_MODEL_PASSES)
        return [draft.tokens.tolist()] if draft.written else []
    run = functools.partial(reference.run, function if is_large else _with_weights_held(function), rounded=False)
    random, texts = np.random.default_rng(seed), []
    with contextlib.suppress(RunError):
        for start in random.integers(decoder.vocabulary, size=(count, 1)).tolist():
            rest = DecoderConversation(decoder, run).continued(start, bounds.TASK_TEMPERATURE, random)
            texts.append([*start, *itertools.islice(rest, length - 1)])
    return texts


def _with_weights_held(function: Function) -> Function:
    held = {}
    for value in function.constants():
        if value.constant is not None and value.tensor.size > algebra.SMALL:
            constant = Immediate(algebra.numbers(value.constant))
            held[value] = Value(value.name, constant.type, constant)
    function = function.copy()
    for op in function.body.walk():
        op.substitute(held)
    return function
