"""Makes sure that a causal kernel with its own cache can stand in for the attention layers that were matched.

First the dataflow must show that the masks and the positions follow from the sizes of a call alone, whatever its
tokens are. Then they are computed, for calls that between them set each token against each position.
"""

from dataclasses import replace

import numpy as np

from .. import reference
from ..errors import Error
from ..mil.dataflow import has_effect, remove_dead
from ..mil.ir import Block, Function, Op, Value
from ..mil.trace import steps_back
from ..mil.traits import Role, Trait
from ..mil.types import Array, with_shape
from ..passes.attention.filled_part import HIDDEN
from ..passes.canonical.shapes import propagated
from .matching import Cache, Match, refusal

_MOST_MASK_ELEMENTS = 1 << 24  # in one call
_MOST_WIDE_CALLS = 32
_GROWTH = 4  # from each further count or position that is tried to the next
_WRITES_ENTRIES = ("update_cache", "scatter_along_axis")


def sliding_windows(function: Function, found: Match) -> list[int | None]:
    """For each layer, how many positions a token sees, itself included. None if it sees all before it.

    `function` is the one that was matched.
    """
    from_text = found.from_text
    for layer in found.layers:
        if layer.op["mask"] in from_text:
            problem = f"the mask '{layer.op['mask'].name}' depends on the text itself, so it is not always causal"
            raise refusal(problem, layer.op.where)
        if layer.keys.positions in from_text or layer.values.positions in from_text:
            raise refusal("the text itself decides where its cache is written", layer.op.where)
    _check_writes(function, found)
    return _check_calls(function, found)


def _caches(found: Match) -> list[Cache]:
    return [cache for layer in found.layers for cache in (layer.keys, layer.values)]


def _check_writes(function: Function, found: Match) -> None:
    """A cache must get what it held and the new keys or values, with their elements moved and never changed."""
    from_text, outputs = found.from_text, dict(zip(function.output_names, function.body.outputs, strict=True))
    seen = {source for new in _new_entries(function, found) for source in steps_back(new, Trait.RESHAPES, "transpose")}
    pending = [op["data"] for op in function.body.walk() if op.kind == "write_state"]
    pending += [outputs[name] for name in found.decoder.pasts.values()]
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


def _check_calls(function: Function, found: Match) -> list[int | None]:
    masks = list(dict.fromkeys(layer.op["mask"] for layer in found.layers))
    places = list(dict.fromkeys(cache.positions for cache in _caches(found) if cache.positions))
    windows: dict[Value, int] = {}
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
        for value, mask in zip(masks, results, strict=False):
            # The first call ends the context, so its last token shows any window.
            window = windows.setdefault(value, int(np.count_nonzero(mask.reshape(-1, mask.shape[-1])[-1] == 0)))
            ages = positions[:, None] - np.arange(mask.shape[-1])
            is_seen = (ages >= 0) & (ages < window)
            if not np.all((ages >= 0) | (mask <= -HIDDEN)):
                raise refusal(f"{call}, a token attends to later positions")
            if (
                not window
                or mask.shape[-1] <= positions[-1]
                or not np.all(np.where(is_seen, mask == 0, mask <= -HIDDEN))
            ):
                raise refusal(f"{call}, a token does not attend alike to all before it, or to a window of them")
    by_layer = (windows[layer.op["mask"]] for layer in found.layers)
    return [window if window < found.context else None for window in by_layer]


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
    calls = [(1, context - 1), (widest, context - widest), (3, 0), (3, 2), (2, context - 2)]
    calls += [(widest, int(start)) for start in np.linspace(0, context - widest, wide_calls)]
    size = 1
    while size < context:
        calls += [(1, size), (min(size, widest), 0)]
        size *= _GROWTH
    return [call for call in dict.fromkeys(calls) if takes(*call)]


def _run(part: Function, found: Match, count: int, start: int) -> list[Array]:
    """A mask is often cut to the size of a layer's keys. With the sizes fixed first, no layer has to run."""
    inputs = found.decoder.inputs([0] * count, start) | found.decoder.zero_caches(start)
    sized = part.copy()
    for value in sized.body.inputs:
        value.type = with_shape(value.type, inputs[value.name].shape)
    outputs, _ = reference.run(propagated(sized), inputs, rounded=False)
    return list(outputs.values())
