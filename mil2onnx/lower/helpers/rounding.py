"""Rounding to a narrow float, by arithmetic in fp32.

Runtimes remove a pair of Casts, and few have a Cast to bf16 or fp8 at all.
"""

import math

from ...mil.types import NARROW_FLOATS
from ..graph import Graph, Tensor

_FP32_DIGITS = 24
_HEADROOM = 2.0**32  # bf16 has fp32's range, so its large numbers are scaled down while they are split


def rounded(g: Graph, x: Tensor, dtype: str) -> Tensor:
    """The nearest number of the type, or the even one of two. Beyond its range: infinity, or NaN if it has none."""
    form = NARROW_FLOATS[dtype]
    with g.in_fp32():
        size = g.Abs(x)
        if form.largest > _HEADROOM:
            scale = g.Where(g.Greater(size, g.like(x, 1)), g.like(x, _HEADROOM), g.like(x, 1))
            nearest = g.Mul(_leading_digits(g, g.Div(x, scale), form.digits), scale)
        else:
            spacing = form.smallest_normal * 2.0 ** (1 - form.digits)
            subnormal = g.Mul(g.Round(g.Mul(x, g.like(x, 1 / spacing))), g.like(x, spacing))
            is_subnormal = g.Less(size, g.like(x, form.smallest_normal))
            nearest = g.Where(is_subnormal, subnormal, _leading_digits(g, x, form.digits))
        beyond = g.Mul(x, g.like(x, math.inf if form.has_infinity else math.nan))
        return g.Where(g.LessOrEqual(g.Abs(nearest), g.like(x, form.largest)), nearest, beyond)


def _leading_digits(g: Graph, x: Tensor, digits: int) -> Tensor:
    """Veltkamp's splitting. Its one product is exact, so a provider that fuses it with the sum changes nothing."""
    widened = g.Add(g.Mul(x, g.like(x, 2.0 ** (_FP32_DIGITS - digits))), x)
    return g.Sub(widened, g.Sub(widened, x))
