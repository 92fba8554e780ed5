"""The circular and hyperbolic functions that some providers lack, from ops that all have.

Each is right to a few units in the last place of fp32, near 0 too.
"""

import math
from collections.abc import Callable, Sequence

from ..graph import Graph, Tensor
from .arithmetic import scaled, shifted

# atan(x) / x as a polynomial in x * x, interpolated at Chebyshev's points for x up to 1. Its error is below 2e-8.
_ATAN = (
    1,
    -0.333330367,
    0.19991872,
    -0.141977978,
    0.106183706,
    -0.0745685481,
    0.0421376235,
    -0.015731249,
    0.00276628348,
)
# Taylor's series, for where the logarithm's argument would round away the digits of x.
_ATANH, _ATANH_UP_TO = [1 / power for power in range(1, 13, 2)], 0.25


def _odd_polynomial(g: Graph, x: Tensor, coefficients: Sequence[float]) -> Tensor:
    square, total = g.Mul(x, x), g.like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = shifted(g, g.Mul(square, total), coefficient)
    return g.Mul(x, total)


def _atan(g: Graph, x: Tensor) -> Tensor:
    is_steep = g.Greater(g.Abs(x), g.like(x, 1))
    angle = _odd_polynomial(g, g.Where(is_steep, g.Reciprocal(x), x), _ATAN)
    return g.Where(is_steep, g.Sub(scaled(g, g.Sign(x), math.pi / 2), angle), angle)


def _asin(g: Graph, x: Tensor) -> Tensor:
    one = g.like(x, 1)
    return _atan(g, g.Div(x, g.Sqrt(g.Mul(g.Sub(one, x), g.Add(one, x)))))


def _acos(g: Graph, x: Tensor) -> Tensor:
    one = g.like(x, 1)
    return scaled(g, _atan(g, g.Sqrt(g.Div(g.Sub(one, x), g.Add(one, x)))), 2)


def _tan(g: Graph, x: Tensor) -> Tensor:
    return g.Div(g.Sin(x), g.Cos(x))


def _cosh(g: Graph, x: Tensor) -> Tensor:
    """Through the root of exp(x), which itself overflows a little before the result does."""
    root = g.Exp(scaled(g, g.Abs(x), 0.5))
    half = g.Div(root, g.Div(g.like(x, 2), root))
    return g.Add(half, g.Div(g.like(x, 0.25), half))


def _sinh(g: Graph, x: Tensor) -> Tensor:
    return g.Mul(g.Tanh(x), _cosh(g, x))


def _atanh(g: Graph, x: Tensor) -> Tensor:
    one = g.like(x, 1)
    far = scaled(g, g.Log(g.Div(g.Add(one, x), g.Sub(one, x))), 0.5)
    return g.Where(g.Less(g.Abs(x), g.like(x, _ATANH_UP_TO)), _odd_polynomial(g, x, _ATANH), far)


SPELLED_OUT: dict[str, Callable[[Graph, Tensor], Tensor]] = {
    "acos": _acos,
    "asin": _asin,
    "atan": _atan,
    "atanh": _atanh,
    "cosh": _cosh,
    "sinh": _sinh,
    "tan": _tan,
}
