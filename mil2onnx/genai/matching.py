"""Holds the `attention` ops of an optimised function to what genai's kernel takes, and finds their states."""

import math
from dataclasses import dataclass

from ..analysis.decoder import Decoder
from ..errors import UnsupportedError
from ..inputs.typical import recognised_decoder
from ..mil.ir import Function, Op, Value
from ..mil.match import Matcher, Name, P
from ..mil.trace import producer, source_of
from ..mil.traits import Trait
from ..passes.attention.recognise import SPELLED_OUT
from ..passes.core.patterns import integers

_WIDTH_UNIT = 8  # GroupQueryAttention's
_STATE = P.read_state().named("read")
_PART_OF_A_STATE = (_STATE | P.slice_by_index(_STATE, begin=Name("begin"))).after(Trait.RESHAPES)


@dataclass(frozen=True)
class Cache:
    """Where the source keeps one layer's keys or values, and what a call adds to them."""

    state: str
    layer: int  # along the first axis of a stacked state, and otherwise 0
    context: int
    entries: Value  # [1, groups, tokens, width], before the op's RoPE
    positions: Value


@dataclass(frozen=True)
class Layer:
    op: Op
    keys: Cache
    values: Cache


@dataclass(frozen=True)
class Match:
    decoder: Decoder
    layers: list[Layer]
    heads: int
    groups: int  # of heads that share keys and values
    width: int  # of a head
    context: int


def refusal(problem: str, where: str | None = None) -> UnsupportedError:
    hint = 'leave out `format="genai"`, and run the model with mil2onnx.load or ONNX Runtime'
    return UnsupportedError(f"this is not a decoder that onnxruntime-genai can run: {problem}", where=where, hint=hint)


def find_decoder(source: Function) -> Decoder:
    """What can be told from the source's inputs and outputs, before any work is done."""
    decoder = recognised_decoder(source)
    if decoder is None:
        raise refusal("it does not turn tokens, with masks or positions alone, into a score for each token it knows")
    if not decoder.remembers:
        raise refusal("it keeps no cache in a state")
    if len(decoder.signature.outputs) > 1:
        raise refusal(f"it has other outputs than the logits, '{decoder.logits}'")
    (logits,) = decoder.signature.outputs
    if logits.type.rank != 3 or decoder.logits_axis % 3 != 2:
        raise refusal(f"its logits are {logits.type}, not [1, tokens, vocabulary]")
    if not (decoder.takes(1, 2) and decoder.takes(2) and decoder.takes(3, 2)):
        raise refusal("it takes a fixed number of tokens, and one function must take both a prompt and a single token")
    return decoder


def match(decoder: Decoder, function: Function) -> Match:
    """`function` is the decoder's source, optimised for genai."""
    for op in function.body.ops:
        if op.kind == "matmul" and (softmax := producer(source_of(op["x"], Trait.RESHAPES), "softmax")):
            matcher = Matcher()
            reason = "see its heads and its caches" if matcher.first(SPELLED_OUT, op.output) else matcher.miss
            problem = f"'{softmax.name}' is not attention over a KV cache, with only a scale and a mask"
            raise refusal(f"{problem}: {reason}", softmax.where)
    layers = [_layer(op) for op in function.body.ops if op.kind == "attention"]
    if not layers:
        raise refusal("it has no softmax between a product with keys and one with values")
    sizes = {
        (layer.op["query"].shape[1] or 0, cache.entries.shape[1] or 0, cache.entries.shape[-1] or 0, cache.context)
        for layer in layers
        for cache in (layer.keys, layer.values)
    }
    if len(sizes) > 1:
        raise refusal("its layers differ in their heads, or in the width or the length of their caches")
    ((heads, groups, width, context),) = sizes
    if width % _WIDTH_UNIT:
        raise refusal(f"its heads are {width} wide, which is no multiple of {_WIDTH_UNIT}")
    places = [(cache.state, cache.layer) for layer in layers for cache in (layer.keys, layer.values)]
    if len(set(places)) < len(places):
        raise refusal("some of its layers share a cache")
    return Match(decoder, layers, heads, groups, width, min(context, decoder.context or context))


def _layer(op: Op) -> Layer:
    if "past_keys" not in op.inputs:
        raise refusal(f"the keys and values of '{op.name}' are not a state's, with the new ones put in", op.where)
    if "mask" not in op.inputs or op.output.shape[:2] != (1, op["query"].shape[1]):
        raise refusal(f"'{op.name}' has no mask added to scores of [1, heads, tokens, positions]", op.where)
    return Layer(op, _cache(op, "key"), _cache(op, "value"))


def _cache(op: Op, role: str) -> Cache:
    problem = f"the past {role}s of '{op.name}' are not a state, or one layer of a state"
    matcher = Matcher()
    found = matcher.first(_PART_OF_A_STATE, op[f"past_{role}s"])
    if found is None:
        raise refusal(f"{problem}: {matcher.miss}", op.where)
    entries, state = op[f"{role}s"], found["read"].output.tensor
    begins = integers(found["begin"]) if "begin" in found else [0]
    context = state.dims[-2]
    one_layer = context * math.prod(filter(None, entries.outline))
    if not begins or any(begins[1:]) or state.size not in (one_layer, one_layer * state.dims[0]):
        raise refusal(problem, op.where)
    return Cache(found["read"]["input"].name, begins[0], context, entries, op[f"{role}_positions"])
