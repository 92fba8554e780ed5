"""Holds the `attention` ops of an optimised function to what genai's kernel takes, and finds their KV caches."""

from dataclasses import dataclass

from ..analysis.decoder import find_decoder
from ..batching.analysis import Analysis
from ..errors import UnsupportedError
from ..mil.ir import Function, Op, Value
from ..mil.match import Matcher
from ..mil.trace import producer, source_of, steps_back
from ..mil.traits import Trait
from ..passes.attention.spelled_out import SPELLED_OUT
from ..passes.core.patterns import integers
from ..runtime.decoder import Decoder, Part

_WIDTH_UNIT = 8  # GroupQueryAttention's


@dataclass(frozen=True)
class Cache:
    """Where the source keeps one layer's keys or values, and what a call adds to them."""

    name: str  # of a state or an input
    layer: tuple[int, ...]  # its place in one that is stacked
    context: int | None  # None for one that grows
    entries: Value  # [1, groups, tokens, width], before the op's RoPE
    positions: Value | None  # None where they are joined on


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
    from_text: set[Value]  # all that depends on the tokens, or on what earlier ones left in the KV cache


def refusal(problem: str, where: str | None = None) -> UnsupportedError:
    hint = 'leave out `format="genai"`, and run the model with mil2onnx.load or ONNX Runtime'
    return UnsupportedError(f"this is not a decoder that onnxruntime-genai can run: {problem}", where=where, hint=hint)


def decoder_of(source: Function) -> Decoder:
    """What can be told from the source's inputs and outputs, before any work is done."""
    decoder = find_decoder(source)
    if decoder is None:
        raise refusal("it does not turn tokens, with masks or positions alone, into a score for each token it knows")
    if not decoder.remembers:
        raise refusal("it keeps no KV cache, in a state or in an input that it gives back")
    if not decoder.gives_only_logits:
        raise refusal(f"it has other outputs than its KV cache and the logits, '{decoder.logits}'")
    if not decoder.writes_text:
        raise refusal("its shapes allow no first call, with an empty KV cache")
    return decoder


def match(decoder: Decoder, function: Function) -> Match:
    """`function` is the decoder's source, optimised for genai."""
    for op in function.body.ops:
        if op.kind == "matmul" and (softmax := producer(source_of(op["x"], Trait.RESHAPES), "softmax")):
            matcher = Matcher()
            reason = "see its heads and its caches" if matcher.first(SPELLED_OUT, op.output) else matcher.miss
            problem = f"'{softmax.name}' is not attention over a KV cache, with only a scale and a mask"
            raise refusal(f"{problem}: {reason}", softmax.where)
    layers = [_layer(decoder, op) for op in function.body.ops if op.kind == "attention"]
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
    places = [(cache.name, cache.layer) for layer in layers for cache in (layer.keys, layer.values)]
    if len(set(places)) < len(places):
        raise refusal("some of its layers share a cache")
    contexts = list(filter(None, [context, decoder.context]))
    if not contexts:
        raise refusal("none of its shapes bounds the length of a text")
    said = [value for value in function.body.inputs if decoder.parts.get(value.name, Part.TOKENS) is Part.TOKENS]
    return Match(decoder, layers, heads, groups, width, min(contexts), Analysis(function.body, said).varying)


def _layer(decoder: Decoder, op: Op) -> Layer:
    if "past_keys" not in op.inputs:
        raise refusal(f"the keys and values of '{op.name}' are not a KV cache's, with the new ones put in", op.where)
    if "mask" not in op.inputs or op.output.shape[:2] != (1, op["query"].shape[1]):
        raise refusal(f"'{op.name}' has no mask added to scores of [1, heads, tokens, positions]", op.where)
    return Layer(op, _cache(decoder, op, "key"), _cache(decoder, op, "value"))


def _cache(decoder: Decoder, op: Op, role: str) -> Cache:
    """A layer's part of a stack is taken along its leading axes, and from its first position on."""
    problem = f"the past {role}s of '{op.name}' are not a KV cache, or one layer of a stack of them"
    entries, layer = op[f"{role}s"], list[int]()
    *parts, whole = steps_back(op[f"past_{role}s"], Trait.RESHAPES, Trait.SLICES, "split")
    name = read["input"].name if (read := producer(whole, "read_state")) else whole.name
    if name not in (port.name for port in decoder.caches) or whole.shape[-1] != entries.shape[-1]:
        raise refusal(problem, op.where)
    for part in reversed(parts):
        if split := producer(part, "split"):
            layer.append(split.outputs.index(part))
        elif cut := producer(part, Trait.SLICES):
            begins = integers(cut["begin"])
            if begins is None or any(begins[-2:]):
                raise refusal(problem, op.where)
            layer += begins[:-2]
    return Cache(name, tuple(layer), whole.outline[-2], entries, op.get(f"{role}_positions"))
