"""Spelled-out norms become single ops, which then absorb the scale and shift that follow them."""

import numpy as np

from ..mil.ir import Op, Value
from ..mil.sizes import product
from ..mil.traits import Trait
from ..mil.types import Array, is_float
from .core.axes import axes_of
from .core.driver import Rewriter, Rules
from .core.patterns import along, operand_orders, producer, scalar, slice_bounds, small

rules = Rules()
run = rules.apply


@rules("batch_norm")
def scale_and_shift(b: Rewriter, op: Op) -> Value | None:
    """batch_norm(x)  ->  x * a + c, for a norm or a weight before it to absorb"""
    x = op["x"]
    statistics = {name: small(op[name]) for name in op.inputs if name != "x"}
    numbers = {name: values.astype(np.float64) for name, values in statistics.items() if values is not None}
    if len(numbers) != len(statistics) or not b.sole(x, "layer_norm", "rms_norm", "conv", "linear"):
        return None
    with np.errstate(all="ignore"):
        scale = numbers.get("gamma", 1.0) / np.sqrt(numbers["variance"] + op.settings["epsilon"])
        shift = numbers.get("beta", 0.0) - numbers["mean"] * scale
    if not (np.isfinite(scale).all() and np.isfinite(shift).all()):
        return None
    shape = (-1, *(1,) * (x.rank - 2))
    return b.binary("add", b.binary("mul", x, scale.reshape(shape)), shift.reshape(shape))


@rules("real_div")
def mean_from_sum(b: Rewriter, op: Op) -> Value | None:
    """sum(x) / count  ->  mean(x): how a NeuralNetwork's layer norm writes its variance"""
    total, divisor = b.sole(op["x"], "reduce_sum"), op["y"]
    if total is None or not is_float(op["x"].dtype) or divisor.rank > op["x"].rank:
        return None
    count = product(total["x"].shape[axis] for axis in axes_of(total))
    return b.op("reduce_mean", x=total["x"], **total.settings) if count and scalar(divisor) == count else None


def _mean_of(value: Value) -> tuple[Value, tuple[int, ...]] | None:
    op = value.op
    return (op["x"], axes_of(op)) if op and op.kind == "reduce_mean" and op.settings["keep_dims"] else None


def _root_mean_square(root: Op, x: Value) -> tuple[tuple[int, ...], float] | None:
    """The axes and the epsilon, if `root` takes mean(x * x) + epsilon."""
    inner, epsilon = root["x"], root.settings.get("epsilon", 0.0)
    if inner.op is not None and inner.op.kind == "add":
        for term, other in operand_orders(inner.op):
            if (number := scalar(other)) is not None and other.rank <= term.rank:
                inner, epsilon = term, epsilon + number
                break
    if (mean := _mean_of(inner)) is None or not 0 <= epsilon < np.inf:
        return None
    averaged, axes = mean
    squares = producer(averaged, "mul") or producer(averaged, "square")
    return (axes, float(epsilon)) if squares and all(value is x for value in squares.operands()) else None


@rules("mul", "real_div")
def fuse_norm(b: Rewriter, op: Op) -> Value | None:
    """x / sqrt(mean(x * x) + e)  ->  rms_norm(x), or layer_norm(y) where x is y - mean(y)"""
    for x, divisor in operand_orders(op):
        root = b.sole(divisor, "rsqrt" if op.kind == "mul" else "sqrt")
        match = _root_mean_square(root, x) if root and is_float(x.dtype) else None
        if match is None:
            continue
        axes, epsilon = match
        if not axes or not all(x.shape[axis] for axis in axes):
            continue
        centred = b.local(x, "sub")
        if centred and _mean_of(centred["y"]) == (centred["x"], axes):
            return b.op("layer_norm", x=centred["x"], axes=axes, epsilon=epsilon)
        if len(axes) == 1:
            return b.op("rms_norm", x=x, axis=axes[0], epsilon=epsilon)
    return None


def _vector(norm: Op, name: str, size: int, default: float) -> Array | None:
    values = small(norm[name]) if name in norm.inputs else np.full(size, default, np.float32)
    return None if values is None else values.reshape(-1)


@rules("mul", "add")
def absorb_affine(b: Rewriter, op: Op) -> Value | None:
    """norm(x) * a + c  ->  norm(x, gamma * a, beta * a + c)"""
    for x, other in operand_orders(op):
        norm = b.sole(x, "layer_norm", "rms_norm") if op.kind == "mul" else b.sole(x, "layer_norm")
        if norm is None or len(axes := axes_of(norm)) != 1 or not (size := x.shape[axes[0]]):
            continue
        factor, gamma, beta = along(other, axes[0], x), _vector(norm, "gamma", size, 1), _vector(norm, "beta", size, 0)
        if factor is None or gamma is None or beta is None:
            continue
        if op.kind == "add":
            return b.again(norm, beta=beta + factor)
        shifted = {"beta": beta * factor} if "beta" in norm.inputs else {}
        return b.again(norm, gamma=gamma * factor, **shifted)
    return None


@rules(Trait.SLICES)
def mirrored_norm(b: Rewriter, op: Op) -> Value | None:
    """layer_norm(concat(x, -x))[:half]  ->  rms_norm(x): how RMS norm is written for the Neural Engine"""
    norm = b.sole(op["x"], "layer_norm")
    joined = norm and b.local(norm["x"], "concat")
    if not norm or not joined or len(norm.inputs) > 1 or len(joined.many("values")) != 2:
        return None
    x, mirror = joined.many("values")
    axis, negated = joined.settings["axis"] % x.rank, b.local(mirror, "mul")
    if not negated or not any(term is x and scalar(factor) == -1 for term, factor in operand_orders(negated)):
        return None
    if joined.settings["interleave"] or axes_of(norm) != (axis,) or op.output.shape != x.shape:
        return None
    if slice_bounds(op) != [range(size or 0) for size in x.shape]:
        return None
    return b.op("rms_norm", x=x, axis=axis, epsilon=norm.settings["epsilon"])


def _reduced(b: Rewriter, value: Value, kind: str, x: Value) -> tuple[int, ...] | None:
    """The axes, if the value is that reduction of x, with its axes kept."""
    op = b.sole(value, kind)
    return axes_of(op) if op and op["x"] is x and op.settings["keep_dims"] else None


@rules("real_div")
def fuse_softmax(b: Rewriter, op: Op) -> Value | None:
    """e / sum(e), where e = exp(x - max(x))  ->  softmax(x)"""
    exponential = b.local(op["x"], "exp")
    shifted = exponential and b.sole(exponential["x"], "sub")
    axes = _reduced(b, op["y"], "reduce_sum", op["x"])
    if not shifted or not axes or len(axes) > 1 or b.uses[op["x"]] > 2:
        return None
    x = shifted["x"]
    return b.op("softmax", x=x, axis=axes[0]) if _reduced(b, shifted["y"], "reduce_max", x) == axes else None
