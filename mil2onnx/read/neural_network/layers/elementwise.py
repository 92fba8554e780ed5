"""Layers that work on each element. A comparison gives 1 or 0, and any number but 0 counts as true."""

import functools
from collections.abc import Sequence
from typing import Any

from ....mil.ir import Value
from ..builder import LayerBuilder
from ..problems import chosen, need
from ..registry import translates, translates_each
from ..weights import weight

_SAME_NAME = "acos asin atan atanh ceil cos cosh erf exp2 floor round sign sin sinh tan tanh".split()
_BROADCASTING = {
    "addBroadcastable": "add",
    "subtractBroadcastable": "sub",
    "multiplyBroadcastable": "mul",
    "divideBroadcastable": "real_div",
    "floorDivBroadcastable": "floor_div",
    "modBroadcastable": "mod",
    "powBroadcastable": "pow",
    "maxBroadcastable": "maximum",
    "minBroadcastable": "minimum",
}
_COMPARISONS = {
    "equal": "equal",
    "notEqual": "not_equal",
    "lessThan": "less",
    "lessEqual": "less_equal",
    "greaterThan": "greater",
    "greaterEqual": "greater_equal",
}
_LOGICAL = {"logicalAnd": "logical_and", "logicalOr": "logical_or", "logicalXor": "logical_xor"}


def function(kind: str, b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op(kind, x=x)


def arithmetic(kind: str, b: LayerBuilder, p: Any, x: Value, y: Value) -> Value:
    return b.binary(kind, x, y)


def comparison(kind: str, b: LayerBuilder, p: Any, x: Value, y: Value | None = None) -> Value:
    return b.binary(kind, x, y or p.alpha)


def logical(kind: str, b: LayerBuilder, p: Any, x: Value, y: Value) -> Value:
    return b.binary(kind, b.booleans(x), b.booleans(y))


def accumulation(kind: str, b: LayerBuilder, p: Any, x: Value, *others: Value) -> Value:
    if not others and kind in ("add", "mul"):
        return b.binary(kind, x, p.alpha)
    return functools.reduce(functools.partial(b.binary, kind), others, x)


translates_each({kind: kind for kind in _SAME_NAME}, function)
translates_each(_BROADCASTING, arithmetic)
translates_each(_COMPARISONS, comparison)
translates_each(_LOGICAL, logical)
translates_each({"add": "add", "multiply": "mul", "max": "maximum", "min": "minimum"}, accumulation)


@translates("average")
def average(b: LayerBuilder, p: Any, x: Value, *others: Value) -> Value:
    total = functools.reduce(functools.partial(b.binary, "add"), others, x)
    return b.binary("real_div", total, float(1 + len(others)))


@translates("logicalNot")
def logical_not(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op("logical_not", x=b.booleans(x))


@translates("whereBroadcastable")
def where(b: LayerBuilder, p: Any, condition: Value, if_true: Value, if_false: Value) -> Value:
    return b.op("select", cond=b.booleans(condition), a=if_true, b=if_false)


@translates("clip")
def clip(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op("clip", x=x, alpha=p.minVal, beta=p.maxVal)


@translates("unary")
def unary(b: LayerBuilder, p: Any, x: Value) -> Value:
    kind = chosen(p.type, ["sqrt", "rsqrt", "inverse", "pow", "exp", "log", "abs", "threshold"], "function")
    if p.scale not in (0, 1) or p.shift:
        x = b.op("linear_activation", x=x, alpha=p.scale or 1.0, beta=p.shift)
    match kind:
        # The specification gives the logarithm no epsilon, but Apple's tests of it expect one.
        case "rsqrt" | "inverse" | "log":
            return b.op(kind, x=x, epsilon=p.epsilon or 1e-6)
        case "pow":
            return b.binary(kind, x, p.alpha)
        case "threshold":
            return b.op(kind, x=x, alpha=p.alpha)
    return b.op(kind, x=x)


@translates("asinh")
def asinh(b: LayerBuilder, p: Any, x: Value) -> Value:
    """Worked out for |x|, as the sum in the logarithm cancels for a negative x."""
    root = b.op("sqrt", x=b.binary("add", b.op("square", x=x), 1.0))
    magnitude = b.op("log", x=b.binary("add", b.op("abs", x=x), root), epsilon=0.0)
    return b.binary("mul", b.op("sign", x=x), magnitude)


@translates("acosh")
def acosh(b: LayerBuilder, p: Any, x: Value) -> Value:
    below, above = (b.op("sqrt", x=b.binary(kind, x, 1.0)) for kind in ("sub", "add"))
    return b.op("log", x=b.binary("add", x, b.binary("mul", below, above)), epsilon=0.0)


@translates("scale")
def scale(b: LayerBuilder, p: Any, x: Value) -> Value:
    scaled = b.binary("mul", x, _planes(b, p.scale, p.shapeScale, "scale"))
    return b.binary("add", scaled, _planes(b, p.bias, p.shapeBias, "bias")) if p.hasBias else scaled


@translates("bias")
def bias(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.binary("add", x, _planes(b, p.bias, p.shape, "bias"))


def _planes(b: LayerBuilder, message: Any, shape: Sequence[int], name: str) -> Value:
    """A weight that broadcasts against [channels, height, width]. A vector runs along the channels."""
    need(len(shape) in (1, 3), f"the {name} needs a shape of rank 1 or 3, not {list(shape)}")
    if len(shape) == 1 and shape[0] != 1:
        shape = [shape[0], 1, 1]
    return weight(b, message, shape, name=name)
