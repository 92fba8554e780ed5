"""Inputs like those that a model will meet, for callers that measure it."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace

from .. import reference
from ..analysis.decoder import find_decoder
from ..errors import RunError
from ..mil.cost import multiplications
from ..mil.ir import Function
from ..mil.signature import Signature
from ..mil.types import NUMPY, Array, holds_nan
from ..runtime.decoder import Decoder
from . import bounds
from .guard import Guard, steered_loops
from .maker import InputMaker
from .patterns import NamedArrays
from .sizes import Shapes, longest_axis, longest_flexible, shapes_to_try
from .styles import STYLES
from .text import Writer, affordable_calls, predicting, prompt_length, step_count
from .work import OP_WORK, TERMS_PER_ELEMENT


def typical_inputs(function: Function, seed: int) -> list[dict[str, Array]]:
    """Sets of every input and state, of their declared types. Empty if the source refuses all that are made.

    The cheaper the function, the more sets. A language model gets a text that it writes itself in the reference
    interpreter, and as many random tokens.
    """
    signature = Signature.of(function)
    maker = InputMaker(function, signature, seed)
    decoder = find_decoder(function)
    if decoder and (text := _own_text(function, decoder, seed)):
        name = decoder.tokens.name
        random_tokens = maker.random.integers(decoder.vocabulary, size=text[name].shape).astype(text[name].dtype)
        return [text, text | {name: random_tokens}]
    return list(_affordable(_valid_inputs(function, maker)))


def _affordable(runs: Iterator[tuple[dict[str, Array], int]]) -> Iterator[dict[str, Array]]:
    total = 0
    for inputs, work in itertools.islice(runs, bounds.MOST_TYPICAL_SETS):
        yield inputs
        total += work
        if total > bounds.TYPICAL_WORK:
            return


def _own_text(function: Function, decoder: Decoder, seed: int) -> dict[str, Array] | None:
    """A prompt. For a function that takes one token at a time: the last of several calls."""
    writer = Writer(decoder, predicting(function), seed)
    length = prompt_length(decoder, bounds.TEXT_TOKENS)
    if length and decoder.predicts_every_position:
        text = writer.by_passes(length, affordable_calls(function, length))
        return decoder.inputs(text.tokens) | decoder.zero_caches() if text.written else None
    steps = step_count(decoder, min(bounds.TYPICAL_TOKENS, affordable_calls(function, 1)))
    if steps < 2 or not writer.by_steps(steps + 1).written:
        return None
    last = writer.last_inputs
    return last | {port.name: last[port.name].astype(NUMPY[port.type.dtype]) for port in decoder.caches}


def _typical_shapes(maker: InputMaker) -> list[Shapes]:
    """In the order of verification, but a default of an element or two is rarely what a model is used on."""
    ports = list(maker.ports.values())
    return sorted(
        shapes_to_try(ports, {}), key=lambda shapes: longest_flexible(ports, shapes) < bounds.LEAST_TYPICAL_SIZE
    )


def _valid_inputs(function: Function, maker: InputMaker) -> Iterator[tuple[dict[str, Array], int]]:
    """Each with the work of a run. All have the first shapes that the source takes."""
    loops = steered_loops(function)
    is_surely_valid = not (maker.has_counts or maker.flexible or loops)
    styles = [replace(style, has_history=False) for style in STYLES if not style.is_extreme]
    for shapes in _typical_shapes(maker):
        has_run = False
        for number, style in enumerate(itertools.islice(itertools.cycle(styles), bounds.MOST_TYPICAL_SETS)):
            if number == len(styles) and not has_run:
                break
            inputs = dict(NamedArrays(maker.make(maker.ports.values(), shapes, style, fixed={})))
            guard = Guard(loops, bounds.MOST_TRIPS + longest_axis(shapes))
            if is_surely_valid or _runs(function, inputs, guard):
                has_run = True
                yield inputs, guard.work or _declared_work(function)
        if has_run:
            return


def _declared_work(function: Function) -> int:
    return sum(OP_WORK + multiplications(op) // TERMS_PER_ELEMENT for op in function.body.walk())


def _runs(function: Function, inputs: Mapping[str, Array], guard: Guard) -> bool:
    try:
        outputs, _ = reference.run(function, inputs, tap=guard, rounded=False)
    except RunError:
        return False
    return not any(map(holds_nan, outputs.values()))
