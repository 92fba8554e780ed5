"""Finds each attention layer of an optimised function, with its mask and its caches."""

import math
from dataclasses import dataclass

from ..analysis.decoder import Decoder
from ..errors import UnsupportedError
from ..inputs.typical import recognised_decoder
from ..mil.ir import Function, Op, Value
from ..mil.match import Matcher, Name, P
from ..mil.trace import operand_orders, producer, scalar, source_of
from ..mil.traits import Trait
from ..passes.core.axes import perm_of, swapped_order
from ..passes.core.patterns import integers

# The passes that would take attention apart in other ways.
LEFT_OUT = ("reassociate", "masked_cache", "flatten_batch", "reassociate_late", "filled_part")
_WIDTH_UNIT = 8  # GroupQueryAttention's

_STATE, _ENTRIES, _POSITIONS, _AXIS = P.read_state().named("read"), Name("entries"), Name("positions"), Name("axis")
_OLD = (_STATE | P.slice_by_index(_STATE, begin=Name("begin"))).after(Trait.RESHAPES)
_UPDATED_STATE = (
    P.update_cache(_OLD, entries=_ENTRIES, positions=_POSITIONS, axis=_AXIS)
    | P.scatter_along_axis(_OLD, updates=_ENTRIES, indices=_POSITIONS, axis=_AXIS)
).after(Trait.RESHAPES)


@dataclass(frozen=True)
class Cache:
    """Where the source keeps one layer's keys or values, and what a call adds to them."""

    state: str
    layer: int  # along the first axis of a stacked state, and otherwise 0
    context: int
    entries: Value  # [..., groups, tokens, width]
    positions: Value


@dataclass(frozen=True)
class Layer:
    query: Value  # the heads in order, each with a row for each token
    keys: Cache
    values: Cache
    mask: Value
    scale: float
    heads: int
    product: Op  # of the probabilities and the values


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
    """`function` is the decoder's source, after the passes that are not `LEFT_OUT`."""
    products = [op for op in function.body.ops if op.kind == "matmul" and producer(_unviewed(op["x"]), "softmax")]
    layers = [_layer(product) for product in products]
    if not layers:
        raise refusal("it has no softmax between a product with keys and one with values")
    sizes = {
        (layer.heads, (1, *cache.entries.shape)[-3] or 0, cache.entries.shape[-1] or 0, cache.context)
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


def _unviewed(value: Value) -> Value:
    return source_of(value, Trait.RESHAPES)


def _layer(product: Op) -> Layer:
    softmax = _unviewed(product["x"]).op
    assert softmax is not None
    scores, scale, masked = softmax["x"], 1.0, None
    while (op := _unviewed(scores).op) is not None and op.kind in ("mul", "real_div", "add"):
        scores, other = next(((x, y) for x, y in operand_orders(op) if _is_scores(x)), (op["x"], op["y"]))
        number = scalar(other)
        if op.kind == "add" and masked is None:
            masked, mask = op.output, other
        elif op.kind != "add" and number and number > 0:
            scale *= number if op.kind == "mul" else 1 / number
        else:
            break
    if op is None or op.kind != "matmul":
        step = f"a {op.kind} that is no scale or mask" if op else "no product"
        raise refusal(f"the scores of '{softmax.name}' come from {step}", softmax.where)
    if masked is None or masked.rank != 4 or masked.shape[0] != 1 or not masked.shape[1]:
        raise refusal(f"'{softmax.name}' has no mask added to scores of [1, heads, tokens, positions]", softmax.where)
    if softmax.settings["axis"] not in (-1, softmax.output.rank - 1) or op.settings["transpose_x"]:
        raise refusal(f"'{softmax.name}' does not run along the positions", softmax.where)
    keys, values = _cache(op, "keys", wants_transpose=True), _cache(product, "values", wants_transpose=False)
    return Layer(op["x"], keys, values, mask, scale, masked.shape[1], product)


def _is_scores(value: Value) -> bool:
    op = _unviewed(value).op
    if op is not None and op.has(Trait.ARITHMETIC):
        return any(_is_scores(operand) for operand in op.operands() if operand.outline == op.output.outline)
    return op is not None and op.kind == "matmul" and op.output.rank > 2


def _cache(product: Op, role: str, *, wants_transpose: bool) -> Cache:
    operand, is_transposed = product["y"], product.settings["transpose_y"]
    if (transpose := producer(operand, "transpose")) and perm_of(transpose) == swapped_order(operand.rank):
        operand, is_transposed = transpose["x"], not is_transposed
    problem = f"the {role} of '{product.name}' are not a state's contents, with the new ones put in"
    matcher = Matcher()
    found = matcher.first(_UPDATED_STATE, operand)
    if found is None:
        raise refusal(f"{problem}: {matcher.miss}", product.where)
    read, entries = found["read"], found["entries"]
    begins = integers(found["begin"]) if "begin" in found else [0]
    if is_transposed != wants_transpose or not begins or any(begins[1:]) or found["axis"] != entries.rank - 2:
        raise refusal(problem, product.where)
    state = read.output.tensor
    context, one_position = state.dims[-2], math.prod(filter(None, entries.outline))
    if math.prod(filter(None, entries.outline[:-3])) != 1 or state.size not in (
        context * one_position,
        context * one_position * state.dims[0],
    ):
        raise refusal(problem, product.where)
    return Cache(read["input"].name, begins[0], context, entries, found["positions"])
