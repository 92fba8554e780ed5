"""Makes sure that a causal kernel with its own cache can stand in for the attention layers that were matched.

First the dataflow must show that the masks and the positions follow from the sizes of a call alone, whatever its
tokens are. Then they are computed, for calls that between them set each token against each position.
"""

from dataclasses import replace

import numpy as np

from .. import reference
from ..analysis.decoder import Part
from ..batching.analysis import Analysis
from ..errors import Error
from ..mil.dataflow import has_effect, remove_dead
from ..mil.ir import Block, Function, Op, Value
from ..mil.trace import steps_back
from ..mil.traits import Role, Trait
from ..mil.types import NUMPY, Array, TensorType
from ..passes.attention.filled_part import HIDDEN
from ..passes.canonical.shapes import propagated
from .matching import Cache, Match, refusal

_MOST_MASK_ELEMENTS = 1 << 24  # in one call
_MOST_WIDE_CALLS = 32
_GROWTH = 4  # from each further count or position that is tried to the next
_WRITES_ENTRIES = ("update_cache", "scatter_along_axis")


def check_causal(function: Function, found: Match) -> None:
    """`function` is the one that was matched."""
    decoder = found.decoder
    said = [value for value in function.body.inputs if decoder.parts.get(value.name, Part.TOKENS) is Part.TOKENS]
    from_text = Analysis(function.body, said).varying  # the states count too, as they hold the earlier text
    for layer in found.layers:
        if layer.op["mask"] in from_text:
            problem = f"the mask '{layer.op['mask'].name}' depends on the text itself, so it is not always causal"
            raise refusal(problem, layer.op.where)
        if layer.keys.positions in from_text or layer.values.positions in from_text:
            raise refusal("the text itself decides where its cache is written", layer.op.where)
    _check_writes(function, found, from_text)
    _check_calls(function, found)


def _caches(found: Match) -> list[Cache]:
    return [cache for layer in found.layers for cache in (layer.keys, layer.values)]


def _check_writes(function: Function, found: Match, from_text: set[Value]) -> None:
    """A cache must get what it held and the new keys or values, with their elements moved and never changed."""
    states = {cache.state for cache in _caches(found)}
    writes = [op for op in function.body.walk() if op.kind == "write_state" and op["input"].name in states]
    seen = {source for new in _new_entries(function, found) for source in steps_back(new, Trait.RESHAPES, "transpose")}
    pending = [op["data"] for op in writes]
    while pending:
        value = pending.pop()
        if value in seen or value not in from_text or value.op is None or value.op.kind == "read_state":
            continue
        seen.add(value)
        data = value.op.operands(Role.DATA)
        steering = (operand for operand in value.op.operands() if operand not in data)
        if not _only_moves(value.op) or not from_text.isdisjoint(steering):
            raise refusal(f"its cache is changed by the {value.op.kind} '{value.name}'", value.op.where)
        pending += data


def _new_entries(function: Function, found: Match) -> list[Value]:
    """The keys and values as attention takes them, which is after any RoPE."""
    rotations = [op for op in function.body.ops if op.kind == "rotary"]
    turned = {(op["x"], op["cos"], op["sin"], op.settings["interleaved"]): op.output for op in rotations}
    new: list[Value | None] = []
    for op in (layer.op for layer in found.layers):
        has_rope = "cos" in op.inputs
        keys = turned.get((op["keys"], op["cos"], op["sin"], op.settings["interleaved"])) if has_rope else op["keys"]
        new += [keys, op["values"]]
    return list(filter(None, new))


def _only_moves(op: Op) -> bool:
    return op.has(Trait.MOVES) or (op.kind in _WRITES_ENTRIES and op.settings.get("mode", "update") == "update")


def _check_calls(function: Function, found: Match) -> None:
    masks = list(dict.fromkeys(layer.op["mask"] for layer in found.layers))
    places = list(dict.fromkeys(cache.positions for cache in _caches(found)))
    body = Block(function.body.inputs, [op for op in function.body.ops if not has_effect(op)], masks + places)
    remove_dead(body)
    part = replace(function, body=body, output_names=[str(index) for index in range(len(body.outputs))])
    for count, start in _calls(found):
        call = f"with {count:,} tokens after {start:,}"
        try:
            results = _run(part, found, count, start)
        except Error as error:
            raise refusal(f"{call}, it cannot run: {error.message}", error.where) from error
        positions = np.arange(start, start + count)
        if not all(_is_at(written, positions) for written in results[len(masks) :]):
            raise refusal(f"{call}, it writes other positions of its cache than the next ones")
        for mask in results[: len(masks)]:
            is_seen = np.arange(mask.shape[-1]) <= positions[:, None]
            if mask.shape[-1] <= positions[-1] or np.any(is_seen & (mask != 0)):
                raise refusal(f"{call}, a token does not attend alike to all before it, as under a sliding window")
            if not np.all(is_seen | (mask <= -HIDDEN)):
                raise refusal(f"{call}, a token attends to later positions")


def _is_at(written: Array, positions: Array) -> bool:
    """`written` has a position for each token, or an index for each element of [..., tokens, width]."""
    wanted = positions if written.ndim < 2 else positions[:, None]
    return written.shape[-wanted.ndim :][:1] == positions.shape and bool(np.all(written == wanted))


def _calls(found: Match) -> list[tuple[int, int]]:
    """The count of tokens in each, and its start. Wide ones cover the context, and others try each order of size."""
    context, takes = found.context, found.decoder.takes
    most = max(min(context, _MOST_MASK_ELEMENTS // context), 3)
    widest = next(count for count in range(most, 0, -1) if takes(count))
    wide_calls = min(-(-context // widest), _MOST_WIDE_CALLS)
    calls = [(3, 0), (3, 2), (1, context - 1), (2, context - 2)]
    calls += [(widest, int(start)) for start in np.linspace(0, context - widest, wide_calls)]
    size = 1
    while size < context:
        calls += [(1, size), (min(size, widest), 0)]
        size *= _GROWTH
    return [call for call in dict.fromkeys(calls) if takes(*call)]


def _run(part: Function, found: Match, count: int, start: int) -> list[Array]:
    """A mask is often cut to the size of a layer's keys. With the sizes fixed first, no layer has to run."""
    inputs = found.decoder.inputs([0] * count, start)
    sized = part.copy()
    for value in sized.body.inputs:
        if value.name in inputs:
            value.type = TensorType(value.dtype, inputs[value.name].shape)
    ports = found.decoder.signature.states
    states = {port.name: np.zeros(port.default_shape, NUMPY[port.type.dtype]) for port in ports}
    outputs, _ = reference.run(propagated(sized), inputs | states, rounded=False)
    return list(outputs.values())
