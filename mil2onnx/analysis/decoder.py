"""Recognises a language model by what it does with its inputs."""

import math
from collections.abc import Container, Sequence

from ..errors import UsageError
from ..mil.ir import Function, Value
from ..mil.signature import Port, Signature
from ..mil.trace import producer, source_of
from ..mil.traits import Role, Trait
from ..mil.types import StateType, is_float, is_integer
from ..runtime.conversation import checked_tokens
from ..runtime.decoder import Decoder, Part
from .paths import Readers, find_readers, other_operand, trace
from .tasks import Task, find_tasks, looked_up_table
from .uses import COUNTING, Purpose, Use, find_uses

_LEAST_CACHE_RANK = 3
_COUNTS = ("cumsum", "reduce_sum")  # by which positions are made from a mask
_ATTENTION = ("softmax", "exp", "scaled_dot_product_attention")


def find_decoder(function: Function) -> Decoder | None:
    """A function that looks tokens up in a table, scores each of its entries, and needs only masks and positions."""
    signature, tasks = Signature.of(function), find_tasks(function)
    outputs = {port.name: port for port in signature.outputs}
    scored = {outputs[name].type.shape[found.axis]: name for name, found in tasks.items() if found.task is Task.LOGITS}
    # A state that is only read holds something other than the text, such as an encoder's keys.
    written = {op["input"].name for op in function.body.walk() if op.kind == "write_state"}
    if not scored or function.unbatched or any(port.name not in written for port in signature.states):
        return None
    readers, uses, pasts = find_readers(function), find_uses(function), _pasts(function)
    values = {value.name: value for value in function.body.inputs}
    ports = [port for port in signature.inputs if port.name not in pasts]
    vocabularies = {
        port.name: table.tensor.dims[0]
        for port in ports
        for op, parameter, _ in trace(values[port.name], readers)
        if parameter == "indices" and (table := looked_up_table(op)) and table.outline[0] in scored
    }
    parts = {}
    for port in ports:
        value = values[port.name]
        if port.name in vocabularies:
            part = Part.TOKENS if value.rank and math.prod(port.default_shape[:-1]) == 1 else None
        elif _blends_into_cache(value, readers, pasts):
            part = Part.UPDATE_MASK
        else:
            part = _part(port, uses[port.name], _reached_kinds(value, readers))
        if part is None:
            return None
        parts[port.name] = part
    kinds = list(parts.values())
    # Beside an attention mask, a second one may say where to write in a way that cannot be told from padding.
    if kinds.count(Part.TOKENS) != 1 or {Part.ATTENTION_MASK, Part.PADDING_MASK} <= set(kinds):
        return None

    vocabulary = next(vocabularies[name] for name, part in parts.items() if part is Part.TOKENS)
    logits = scored[vocabulary]
    remembers = bool(signature.states or pasts)
    limits = [_position_limit(port, parts[port.name], uses[port.name], remembers) for port in ports]
    context = min(filter(None, limits), default=None)
    return Decoder(signature, parts, pasts, logits, tasks[logits].axis, vocabulary, context)


def fitted_prompt(tokens: Sequence[int], function: Function) -> list[int]:
    """As much of the user's prompt as the function's context holds."""
    decoder = find_decoder(function) if tokens else None
    if tokens and decoder is None:
        raise UsageError(f"'{function.name}' is not known to be a language model", hint="leave out `prompt`")
    return [] if decoder is None else checked_tokens(tokens, decoder.vocabulary)[: decoder.context]


def _pasts(function: Function) -> dict[str, str]:
    """The inputs that come back as an output, with entries joined on or put in."""
    pasts = {}
    for name, output in zip(function.output_names, function.body.outputs, strict=True):
        if is_float(output.dtype) and output.rank >= _LEAST_CACHE_RANK:
            match [value for value in _carried_inputs(output) if _may_become(value, output)]:
                case [past]:
                    pasts[past.name] = name
    return pasts


def _carried_inputs(output: Value) -> set[Value]:
    """Those whose elements reach it by moves and masks alone."""
    seen, pending = {output}, [output]
    while pending:
        op = pending.pop().op
        if op is not None and (op.has(Trait.MOVES | Trait.SCATTERS) or op.kind in ("cast", "add", "mul", "select")):
            pending += set(op.operands(Role.DATA)) - seen
            seen.update(op.operands(Role.DATA))
    return {value for value in seen if value.op is None and value.constant is None}


def _may_become(past: Value, present: Value) -> bool:
    if not is_float(past.dtype) or past.rank != present.rank or past.outline.count(None) > 1:
        return False
    return all(new is None or old == new for old, new in zip(past.outline, present.outline, strict=True))


def _blends_into_cache(mask: Value, readers: Readers, pasts: Container[str]) -> bool:
    """Whether it is a vector of a fixed length, and a KV cache is multiplied by one minus it."""

    def is_cache(value: Value) -> bool:
        source = source_of(value, Trait.MOVES, "cast")
        state = read["input"] if (read := producer(source, "read_state")) else source
        return isinstance(state.type, StateType) or state.name in pasts

    if not mask.tensor.is_static or sum(size != 1 for size in mask.shape) != 1:
        return False
    return any(
        op.kind == "mul" and (path.scale, path.least, path.most) == (-1, 1, 1) and is_cache(other_operand(op, name))
        for op, name, path in trace(mask, readers)
    )


def _reached_kinds(start: Value, readers: Readers) -> set[str]:
    """Of the ops that its numbers reach, up to the first layer, softmax or attention, or to a count of them."""
    kinds, seen, pending = set(), {start}, [start]
    while pending:
        for op, _ in readers.get(pending.pop(), ()):
            kinds.add(op.kind)
            if op.kind not in (*_ATTENTION, *_COUNTS) and "weight" not in op.inputs and not op.has(Trait.SIZES_ONLY):
                pending += set(op.outputs) - seen
                seen.update(op.outputs)
    return kinds


def _part(port: Port, use: Use, reached: set[str]) -> Part | None:
    """For an input that holds no tokens. A wrong guess would go unseen, as both engines would be called alike."""
    rank, dtype = port.type.rank, port.type.dtype
    if rank and Purpose.BIAS in use.purposes and not is_integer(dtype) and Purpose.MASK not in use.purposes:
        return Part.ATTENTION_MASK
    is_vector = is_integer(dtype) and math.prod(port.default_shape[:-1]) == 1
    if Purpose.MASK not in use.purposes:
        if is_vector and (use.purposes & COUNTING or not reached.isdisjoint(("sin", "cos"))):
            return Part.POSITIONS
        if not is_vector or reached.isdisjoint(_ATTENTION) or "linear" in reached:
            return None
    if rank > 2 and not is_float(dtype):
        return Part.ATTENTION_MASK
    return Part.PADDING_MASK if rank else None


def _position_limit(port: Port, part: Part, use: Use, remembers: bool) -> int | None:
    if part is Part.TOKENS and remembers:
        return None
    if part is Part.UPDATE_MASK:
        return math.prod(port.default_shape)
    if part is Part.POSITIONS:
        return math.floor(use.bound) + 1 if math.isfinite(use.bound) else None
    if port.feature.enumerated:
        return max(shape[-1] for shape in port.feature.enumerated)
    return port.feature.ranges[-1][1] if port.feature.ranges else port.type.shape[-1]
