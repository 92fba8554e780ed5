"""Spelled-out norms become single ops, which then absorb the scale and shift that follow them."""

import numpy as np

from ...mil.ir import Op, Value
from ...mil.match import Name, Number, P, node
from ...mil.sizes import product
from ...mil.traits import Trait
from ...mil.types import Array, is_float
from ..core.axes import axes_of
from ..core.driver import Rewriter, Rules
from ..core.patterns import along, slice_bounds, small

rules = Rules()
run = rules.apply

X = Name("x")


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


@rules.on(P.reduce_sum(X).named("total") / Number("divisor"))
def mean_from_sum(b: Rewriter, op: Op, x: Value, total: Op, divisor: float) -> Value | None:
    """How a NeuralNetwork's layer norm writes its variance."""
    count = product(x.shape[axis] for axis in axes_of(total))
    is_mean = is_float(total.output.dtype) and count and divisor == count
    return b.op("reduce_mean", x=x, **total.settings) if is_mean else None


_SQUARES = (X * X).shared() | P.square(X).shared()
_MEAN_SQUARE = P.reduce_mean(_SQUARES, keep_dims=True).shared().named("mean")
_VARIANCE = (_MEAN_SQUARE + Number("epsilon")).shared() | _MEAN_SQUARE
_CENTRED = (X - P.reduce_mean(X, keep_dims=True).shared().named("mean")).shared()


@rules.on(X * P.rsqrt(_VARIANCE, epsilon=Name("own_epsilon")) | X / P.sqrt(_VARIANCE))
def fuse_norm(b: Rewriter, op: Op, x: Value, mean: Op, epsilon: float = 0.0, own_epsilon: float = 0.0) -> Value | None:
    """->  rms_norm(x), or layer_norm(y) where x is y - mean(y)"""
    axes, epsilon = axes_of(mean), float(own_epsilon + epsilon)
    if not is_float(x.dtype) or not 0 <= epsilon < np.inf or not axes or not all(x.shape[axis] for axis in axes):
        return None
    centred = b.match(_CENTRED, x)
    if centred and axes_of(centred["mean"]) == axes:
        return b.op("layer_norm", x=centred["x"], axes=axes, epsilon=epsilon)
    return b.op("rms_norm", x=x, axis=axes[0], epsilon=epsilon) if len(axes) == 1 else None


def _vector(norm: Op, name: str, size: int, default: float) -> Array | None:
    values = small(norm[name]) if name in norm.inputs else np.full(size, default, np.float32)
    return None if values is None else values.reshape(-1)


_OTHER = Name("other")


@rules.on(node(["layer_norm", "rms_norm"]).named("norm") * _OTHER | P.layer_norm().named("norm") + _OTHER)
def absorb_affine(b: Rewriter, op: Op, norm: Op, other: Value) -> Value | None:
    """norm(x) * a + c  ->  norm(x, gamma * a, beta * a + c)"""
    axes, x = axes_of(norm), norm.output
    if len(axes) != 1 or not (size := x.shape[axes[0]]):
        return None
    factor, gamma, beta = along(other, axes[0], x), _vector(norm, "gamma", size, 1), _vector(norm, "beta", size, 0)
    if factor is None or gamma is None or beta is None:
        return None
    if op.kind == "add":
        return b.again(norm, beta=beta + factor)
    shifted = {"beta": beta * factor} if "beta" in norm.inputs else {}
    return b.again(norm, gamma=gamma * factor, **shifted)


_MIRRORED = P.concat(X, (X * -1).shared(), interleave=False).shared().named("joined")


@rules.on(node(Trait.SLICES, P.layer_norm(_MIRRORED, gamma=None, beta=None).named("norm")))
def mirrored_norm(b: Rewriter, op: Op, x: Value, joined: Op, norm: Op) -> Value | None:
    """The first half of it is rms_norm(x): how that is written for the Neural Engine."""
    axis = joined.settings["axis"] % x.rank
    if len(joined.many("values")) != 2 or axes_of(norm) != (axis,) or op.output.shape != x.shape:
        return None
    if slice_bounds(op) != [range(size or 0) for size in x.shape]:
        return None
    return b.op("rms_norm", x=x, axis=axis, epsilon=norm.settings["epsilon"])


_EXPONENTIAL = P.exp(X - P.reduce_max(X, keep_dims=True).named("largest"))


@rules.on(_EXPONENTIAL / P.reduce_sum(_EXPONENTIAL, keep_dims=True).named("total"))
def fuse_softmax(b: Rewriter, op: Op, x: Value, largest: Op, total: Op) -> Value | None:
    axes = axes_of(total)
    return b.op("softmax", x=x, axis=axes[0]) if len(axes) == 1 and axes_of(largest) == axes else None
