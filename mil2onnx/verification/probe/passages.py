"""Has a language model and its source read one text, each with its own KV cache, in the calls that users make."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import RunError
from ...inputs import bounds
from ...inputs.text import affordable_calls
from ...mil.ir import Function
from ...mil.types import Array
from ...options.modes import TASK_POSITIONS
from ...runtime.conversation import Conversation, sampled_token
from ...runtime.decoder import Decoder
from .. import budgets

PROMPT = "your prompt"  # the label of a text that starts with one


@dataclass(frozen=True)
class Passage:
    """Logits, of [positions, vocabulary]."""

    label: str
    got: Array
    want: Array


@dataclass(frozen=True)
class Reading:
    """What `read` leaves: both engines at the end of the text."""

    model: Conversation
    source: Conversation
    text: list[int]
    whole: Passage  # it starts with the positions of `text`


def read(model: Conversation, source: Conversation, prompt: Sequence[int], length: int, seed: int) -> Reading:
    """The model takes a token at a time, and writes on from the prompt until the text has this length."""
    random = np.random.default_rng(seed % 2**64)
    text, got = list(prompt) or [int(random.integers(model.vocabulary))], list[Array]()
    crash = None
    try:
        for position in range(int(min(max(length, len(prompt)), model.room))):
            if position == len(text):
                text.append(sampled_token(got[-1], bounds.TASK_TEMPERATURE, random))
            got.append(model.feed([text[position]]))
    except RunError as error:
        crash = error
    read, unread = text[: len(got)], text[len(got) :]
    want = source.logits(read) if read else None
    # A KV cache may be shorter than the shapes say. The source then stops at the same place.
    if crash and (want is None or _source_logits(source, unread[:1]) is not None):
        raise crash
    assert want is not None
    return Reading(model, source, read, Passage(PROMPT if prompt else "its own text", np.stack(got), want))


def _source_logits(source: Conversation, tokens: list[int]) -> Array | None:
    try:
        return source.logits(tokens)
    except RunError:
        return None


def read_for_task(
    new_model: Callable[[], Conversation],
    new_source: Callable[[], Conversation],
    prompt: Sequence[int],
    seed: int,
    count: int,
) -> Reading:
    """The last of several texts, whose `whole` has them all.

    A trained model is chaotic at a rare position, and one such can outweigh all the others of a single text.
    """
    wholes = []
    for number in range(1 if prompt else count):
        reading = read(new_model(), new_source(), prompt, TASK_POSITIONS, seed * count + number)
        wholes.append(reading.whole)
    got, want = zip(*((whole.got, whole.want) for whole in reversed(wholes)), strict=True)
    return replace(reading, whole=replace(reading.whole, got=np.concatenate(got), want=np.concatenate(want)))


def text_count(source: Function, decoder: Decoder) -> int:
    """One, if the reference would take too long over more."""
    calls = (
        1
        if decoder.takes(2) and decoder.predicts_every_position
        else min(decoder.context or TASK_POSITIONS, TASK_POSITIONS)
    )
    return budgets.TASK_TEXTS if calls <= affordable_calls(source, 1) else 1


def in_pieces(reading: Reading, model: Conversation) -> Passage:
    """The start of the same text, to a new conversation, as prompts and single tokens in turn."""
    stops, got = _last_logits(model, reading.text, budgets.PIECES)
    return Passage("prompts and single tokens in turn", got, reading.whole.want[stops])


def end_of_context(reading: Reading, pieces: Sequence[int]) -> Iterator[Passage]:
    """The start of the text again, after a KV cache that is filled by repeating its positions. It uses `reading` up."""
    count, context = sum(pieces), reading.model.context
    needed = count + reading.source.least_width - 1  # the last call may be padded
    if context is None or reading.model.room < needed or len(reading.text) <= count:
        return
    for conversation in (reading.model, reading.source):
        conversation.skip_to(context - needed)
    tokens = reading.text[1 : count + 1]
    if (want := _source_logits(reading.source, tokens)) is not None:
        stops, got = _last_logits(reading.model, tokens, pieces)
        yield Passage("the end of the context", got, want[stops])


def _last_logits(model: Conversation, text: list[int], pieces: Sequence[int]) -> tuple[list[int], Array]:
    """The last position of each piece, and its logits."""
    ends = [end for end in itertools.accumulate(pieces) if end < len(text)] + [min(sum(pieces), len(text))]
    spans = itertools.pairwise([0, *ends])
    got = [model.feed(text[start:stop]) for start, stop in spans if start < stop]
    return [end - 1 for end in dict.fromkeys(ends)], np.stack(got)
