"""Gives matrix products one spelling, merges parallel ones, and folds scales and biases into their weights."""

import numpy as np

from ...mil.constants import Constant
from ...mil.einsum import as_matmul
from ...mil.ir import Op, Value
from ...mil.match import Name, Node, Pattern, node
from ...mil.types import Array, is_float
from ...weights import algebra
from ...weights.recipes import Product, Sparse
from ..core.driver import Rewriter, Rules
from ..core.patterns import along, small

rules = Rules()
run = rules.apply

X = Name("x")

# In one merged weight. Each term deepens its recipe, and is held in memory while the model loads.
_MOST_TERMS = 16


@rules("einsum")
def einsum_to_matmul(b: Rewriter, op: Op) -> Value | None:
    """A batch of matrix products, written as an einsum  ->  transposes and a matmul"""
    operands, _, result = op.settings["equation"].replace(" ", "").partition("->")
    terms, values = operands.split(","), op.many("values")
    if len(terms) != 2 or len(values) != 2:
        return None
    (left, right), (x, y) = terms, values
    orders = as_matmul(left, right, result, (x.rank, y.rank))
    return orders and b.transpose(b.matmul(b.transpose(x, orders.x), b.transpose(y, orders.y)), orders.result)


@rules("matmul")
def matmul_to_linear(b: Rewriter, op: Op) -> Value | None:
    """matmul(x, constant matrix)  ->  linear"""
    x, y = op["x"], op["y"]
    if y.constant is None or y.rank != 2 or x.rank < 2 or not (is_float(x.dtype) and is_float(y.dtype)):
        return None
    rows = b.swapped(x) if op.settings["transpose_x"] else x
    return b.linear(rows, y if op.settings["transpose_y"] else b.swapped(y))


def is_pointwise(op: Op) -> bool:
    """Whether an op applies one matrix to the channels at each position."""
    if op.kind == "linear":
        return True
    settings = op.settings
    unpadded = settings["pad_type"] != "custom" or not any(settings["pad"] or ())
    plain = settings["groups"] == 1 and set(settings["strides"] or ()) <= {1}
    return unpadded and plain and set(op["weight"].shape[2:]) == {1}


def _channel_axis(layer: Op) -> int:
    return -1 if layer.kind == "linear" else 1


def _layer(name: str, x: Pattern | None = None) -> Node:
    return node(["linear", "conv"], *([x] if x else [])).named(name)


def _are_constant(*layers: Op) -> bool:
    """Whether they work on floats, with a constant weight and bias."""
    return all(
        is_float(layer.output.dtype)
        and layer["weight"].constant is not None
        and ("bias" not in layer.inputs or small(layer["bias"]) is not None)
        for layer in layers
    )


def _weight(layer: Op) -> Constant:
    weight = layer["weight"].constant
    assert weight is not None
    return weight


def _bias(layer: Op) -> Array:
    bias = small(layer.get("bias"))
    return np.zeros(_weight(layer).type.dims[0], np.float32) if bias is None else bias.reshape(-1)


def _reweighted(b: Rewriter, layer: Op, weight: Constant, bias: Array) -> Value:
    same = weight is layer["weight"].constant
    value = layer["weight"] if same else b.const(weight, layer["weight"].name)
    return b.again(layer, weight=value, bias=bias if bias.any() else None)


def _matrix(layer: Op) -> Constant:
    return algebra.reshape(_weight(layer), _weight(layer).type.dims[:2])


def _keeps_integers(b: Rewriter, weight: Constant) -> bool:
    """Whether a sum would lose an integer kernel that the options ask for."""
    mode = b.options.mode
    wants_kernel = mode.uses_qdq or (b.options.runtime.has_block_kernels and mode.keeps_encoding)
    return wants_kernel and algebra.is_quantized(weight)


@rules.on(_layer("left", X) + _layer("right", X))
def merge_parallel(b: Rewriter, op: Op, x: Value, left: Op, right: Op) -> Value | None:
    """linear(x, A) + linear(x, B)  ->  linear(x, A + B)"""
    if not _are_constant(left, right) or left is right or left.kind != right.kind:
        return None
    if left.settings != right.settings or left["weight"].shape != right["weight"].shape:
        return None
    if any(_keeps_integers(b, _weight(layer)) for layer in (left, right)):
        return None
    if algebra.terms(_weight(left)) + algebra.terms(_weight(right)) > _MOST_TERMS:
        return None
    if isinstance(_weight(left), Sparse):
        left, right = right, left
    return _reweighted(b, left, algebra.add(_weight(left), _weight(right)), _bias(left) + _bias(right))


def _is_cheap_apart(b: Rewriter, base: Op) -> bool:
    """On one token an adapter costs next to nothing. Merged, it is slow to load, and a palette loses its few levels."""
    outputs, inputs = _weight(base).type.dims[:2]
    is_one_token = base.output.tensor.is_static and base.output.tensor.size == outputs
    return b.options.mode.keeps_encoding and is_one_token and outputs * inputs >= algebra.LARGE


@rules.on(_layer("base", X) + _layer("up", _layer("down", X)))
def merge_adapter(b: Rewriter, op: Op, x: Value, base: Op, up: Op, down: Op) -> Value | None:
    """linear(x, W) + linear(linear(x, A), B)  ->  linear(x, W + B A)"""
    if not _are_constant(base, up, down) or not base.kind == up.kind == down.kind:
        return None
    if not all(map(is_pointwise, (base, up, down))) or base.output.shape != up.output.shape:
        return None
    if _keeps_integers(b, _weight(base)) or _is_cheap_apart(b, base) or algebra.terms(_weight(base)) >= _MOST_TERMS:
        return None
    bias = _bias(base) + _bias(up)
    if _bias(down).any():
        bias = bias + algebra.numbers(_matrix(up)) @ _bias(down)
    weight = algebra.add(_matrix(base), Product(_matrix(up), _matrix(down)))
    return _reweighted(b, base, algebra.reshape(weight, _weight(base).type.dims), bias)


@rules.on(node(["add", "sub", "mul", "real_div"], _layer("layer"), Name("other")))
def fold_into_layer(b: Rewriter, op: Op, layer: Op, other: Value) -> Value | None:
    """linear(x, W, c) * a + d  ->  linear(x, a W, a c + d)"""
    numbers = along(other, _channel_axis(layer), layer.output) if _are_constant(layer) else None
    if numbers is None:
        return None
    if op.kind in ("add", "sub"):
        return _reweighted(b, layer, _weight(layer), _bias(layer) + (numbers if op.kind == "add" else -numbers))
    with np.errstate(all="ignore"):
        factor = numbers if op.kind == "mul" else 1 / numbers
    weight = algebra.try_scale(_weight(layer), factor) if np.isfinite(factor).all() else None
    return None if weight is None else _reweighted(b, layer, weight, _bias(layer) * factor)


@rules("linear", "conv")
def drop_zero_bias(b: Rewriter, op: Op) -> Value | None:
    """coremltools writes zeros for a layer that has no bias."""
    bias = small(op.get("bias"))
    return None if bias is None or bias.any() else b.again(op, bias=None)
