"""Ops that work on each element, with broadcasting."""

import math

from ...mil.ir import Op
from ...mil.types import is_float
from .. import workarounds
from ..graph import Graph, Tensor
from ..helpers.arithmetic import promoted, shifted
from ..helpers.trigonometry import SPELLED_OUT
from ..registry import lowers

_SAME_NAME = "abs ceil cos erf exp floor round sign sin sqrt tanh".split()
_UNARY = {kind: kind.title() for kind in _SAME_NAME} | {"logical_not": "Not"}
_BINARY = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "maximum": "Max",
    "minimum": "Min",
    "equal": "Equal",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "logical_and": "And",
    "logical_or": "Or",
    "logical_xor": "Xor",
}


def _for_division(g: Graph, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """In int32, dividing the lowest number by -1 traps, and ONNX Runtime turns (1 / x) * y into y / x."""
    x, y = promoted(g, x, y)
    return (x, y) if is_float(x.dtype) else (g.cast(x, "int64"), g.cast(y, "int64"))


def _single_number(x: Tensor) -> float | None:
    values = x.values() if all(size == 1 for size in x.sizes) else None
    return None if values is None else float(values.item())


@lowers(*_UNARY)
def unary(g: Graph, op: Op, x: Tensor) -> Tensor:
    return g.node(_UNARY[op.kind], [x], [x.dtype])[0]


@lowers(*SPELLED_OUT)
def trigonometric(g: Graph, op: Op, x: Tensor) -> Tensor:
    return workarounds.spelled_out(g, op.kind, x)


@lowers(*_BINARY)
def binary(g: Graph, op: Op, x: Tensor, y: Tensor) -> Tensor:
    x, y = promoted(g, x, y)
    if op.kind in ("greater", "greater_equal") and is_float(x.dtype):
        return workarounds.greater(g, x, y, or_equal=op.kind == "greater_equal")
    result: Tensor = getattr(g, _BINARY[op.kind])(x, y)
    return result


@lowers("cast")
def cast(g: Graph, x: Tensor, dtype: str) -> Tensor:
    """The driver casts every result to its declared type."""
    return x


@lowers("clip")
def clip(g: Graph, x: Tensor, alpha: float, beta: float) -> Tensor:
    if alpha > beta:
        return g.Min(g.Max(x, g.like(x, alpha)), g.like(x, beta))
    # Infinite bounds are given too: one that is left out is the largest finite number.
    return g.Clip(x, g.like(x, alpha), g.like(x, beta))


@lowers("exp2")
def exp2(g: Graph, x: Tensor) -> Tensor:
    return g.Pow(g.like(x, 2), x)


@lowers("floor_div")
def floor_div(g: Graph, x: Tensor, y: Tensor) -> Tensor:
    x, y = _for_division(g, x, y)
    if not is_float(x.dtype):
        return g.Div(g.Sub(x, g.Mod(x, y)), y)
    rough = g.Floor(g.Div(x, y))
    divisor = _single_number(y)
    if divisor is not None and abs(math.frexp(divisor)[0]) == 0.5:
        return rough
    # A rounded quotient can reach the next whole number: 1 // 0.1 is 9.
    exact = g.Round(g.Div(g.Sub(x, _floored_remainder(g, x, y)), y))
    return g.Where(g.IsNaN(exact), rough, exact)


@lowers("inverse")
def inverse(g: Graph, x: Tensor, epsilon: float) -> Tensor:
    return g.Reciprocal(shifted(g, x, epsilon))


@lowers("log")
def log(g: Graph, x: Tensor, epsilon: float) -> Tensor:
    return g.Log(shifted(g, x, epsilon))


@lowers("mod")
def mod(g: Graph, x: Tensor, y: Tensor) -> Tensor:
    return g.Mod(*_for_division(g, x, y), fmod=1)


def _floored_remainder(g: Graph, x: Tensor, y: Tensor) -> Tensor:
    """With the sign of the divisor, which ONNX has only for integers."""
    remainder = g.Mod(x, y, fmod=1)
    opposed = g.Less(g.Mul(remainder, g.Sign(y)), g.like(x, 0))
    return g.Where(opposed, g.Add(remainder, y), remainder)


@lowers("not_equal")
def not_equal(g: Graph, x: Tensor, y: Tensor) -> Tensor:
    return g.Not(g.Equal(*promoted(g, x, y)))


@lowers("pow")
def power(g: Graph, x: Tensor, y: Tensor) -> Tensor:
    exponent = _single_number(y) if y.rank <= x.rank else None
    x, y = promoted(g, x, y)
    if exponent == 1:
        return x
    if exponent == 2:
        return square(g, x)
    if exponent == 0.5:
        return g.Sqrt(x)
    if x.dtype == "int32":
        # Pow goes through doubles, and a result beyond its type does not wrap.
        return g.Pow(g.cast(x, "int64"), g.cast(y, "int64"))
    return g.Pow(x, y)


@lowers("real_div")
def real_div(g: Graph, x: Tensor, y: Tensor) -> Tensor:
    return g.Div(*_for_division(g, x, y))


@lowers("rsqrt")
def rsqrt(g: Graph, x: Tensor, epsilon: float) -> Tensor:
    return g.Reciprocal(g.Sqrt(shifted(g, x, epsilon)))


@lowers("select")
def select(g: Graph, cond: Tensor, a: Tensor, b: Tensor) -> Tensor:
    cond = g.cast(cond, "bool")
    a, b = promoted(g, a, b)
    if a.dtype == "bool":
        # ONNX Runtime has no Where for booleans.
        return g.Or(g.And(cond, a), g.And(g.Not(cond), b))
    return g.Where(cond, a, b)


@lowers("square")
def square(g: Graph, x: Tensor) -> Tensor:
    return g.Mul(x, x)


@lowers("threshold")
def threshold(g: Graph, x: Tensor, alpha: float) -> Tensor:
    return g.Max(x, g.like(x, alpha))
