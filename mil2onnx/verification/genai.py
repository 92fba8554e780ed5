"""Compares a model in genai's form with its source, on the calls that genai makes."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from .. import reference
from ..genai.conversation import GenaiConversation
from ..genai.files import context_length
from ..genai.matching import decoder_of
from ..inputs import bounds
from ..mil.ir import Function
from ..mil.traits import Trait
from ..runtime.conversation import DecoderConversation
from ..runtime.providers import Provider
from ..runtime.record import open_model
from ..runtime.session import Session
from . import budgets, limits
from .judge.passages import with_passages
from .probe.passages import Passage, Reading, end_of_context, in_pieces, read, read_for_task, text_count
from .result import Coverage, Result

_MOST_MARKED_TOKENS = 8


def verify_folder(
    function: Function,
    path: Path,
    provider: Provider,
    progress: Callable[[str], None],
    *,
    prompt: Sequence[int],
    seed: int,
    limit: float | None,
) -> Result:
    """`function` is the source, and `path` the folder's model. `limit` is the user's own for an output."""
    _, record = open_model(path)
    tolerance = limits.tolerance(record.options, provider, limit or record.tolerance)
    decoder, context = decoder_of(function), context_length(path.parent)
    new_model = functools.partial(GenaiConversation, Session(path, provider), record.signature, context)
    # The source's KV cache is not rounded between calls, as genai's is not.
    new_source = functools.partial(
        DecoderConversation, decoder, functools.partial(reference.run, function, rounded=False)
    )

    progress("comparing on a whole text")
    if tolerance.is_lossy:
        reading = read_for_task(new_model, new_source, prompt, seed, text_count(function, decoder))
    else:
        reading = read(new_model(), new_source(), prompt, bounds.TEXT_TOKENS, seed)
    padded = new_model()
    padded.mask_width = context if record.takes_padded_mask else 0
    passages = [reading.whole, in_pieces(reading, padded)]
    if record.signature.inputs[0].type.shape[0] is None:  # one of format 2 takes a single text
        passages.append(_in_a_batch(reading, new_model(texts=2)))
    if not tolerance.is_lossy:  # the limits for the others are for natural text
        marked = _marked_text(function, decoder.vocabulary)[:context]
        passages.append(
            Passage("the tokens that the source singles out", new_model().logits(marked), new_source().logits(marked))
        )
    progress("comparing at the end of the context")
    passages += end_of_context(reading, budgets.LOSSY_FAR_PIECES if tolerance.is_lossy else budgets.FAR_PIECES)
    nothing_yet = Result(provider.name, tolerance, None, Coverage(0, genai_context=context))
    return with_passages(nothing_yet, decoder.logits, passages, tolerance)


def _in_a_batch(reading: Reading, model: GenaiConversation) -> Passage:
    """Two starts of the text, of which the first is padded. Then each goes on, a token at a time."""
    text = np.array(reading.text)
    longer = min(budgets.BATCH_PROMPT, (len(text) + 1) // 2)
    totals = np.array([(longer + 1) // 2, longer])
    got = [model.call(np.where(np.arange(longer) < totals[:, None], text[:longer], -1), totals.tolist())]
    for step in range(longer - 1):
        got.append(model.call(text[totals + step, None], (totals + step + 1).tolist()))
    positions = np.add.outer(np.arange(longer), totals - 1).ravel()
    return Passage("a batch of two texts", np.concatenate(got), reading.whole.want[positions])


def _marked_text(function: Function, vocabulary: int) -> list[int]:
    """Each number that the source compares something with, twice over and between its neighbours.

    A model may treat such a token apart, as when the tokens of a picture see each other. Its own text rarely has one.
    """
    comparisons = (op for op in function.body.walk() if op.has(Trait.COMPARES))
    constants = (value.constant for op in comparisons for value in op.operands() if value.constant is not None)
    few = (constant.array() for constant in constants if constant.type.size <= _MOST_MARKED_TOKENS)
    numbers = [int(number) for array in few for number in array.ravel().tolist() if 0 <= number < vocabulary]
    marked = list(dict.fromkeys([*numbers, 0, vocabulary - 1]))[:_MOST_MARKED_TOKENS]
    return [(token + step) % vocabulary for token in marked for step in (-1, 0, 0, 1, 1)]
