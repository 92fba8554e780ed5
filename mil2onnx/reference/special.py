"""The error function, which NumPy lacks."""

import functools
import math

import numpy as np

from ..mil.types import Array

_SATURATED = 4.5  # from here on, erf is 1 in float32
_DEGREE = 8
_CHUNK = 1 << 15  # elements that stay in the processor's cache through all the passes


@functools.cache
def _coefficients() -> Array:
    """The polynomial P, highest power first, with erf(x) = tanh(x * P(x * x)) to float32's precision."""
    x = np.linspace(1e-3, _SATURATED, 2000)
    tail = np.array([math.erfc(point) for point in x])
    exact = 0.5 * np.log((2 - tail) / tail) / x
    # Weighted by how far an error in P moves erf, with a floor that keeps the tail rising.
    weight = x * tail * (2 - tail) / (1 - tail) + 1e-6
    fitted = np.polynomial.Polynomial.fit(x * x, exact, _DEGREE, w=weight)
    return np.asarray(fitted.convert().coef[::-1], np.float32)


def erf(x: Array) -> Array:
    if x.dtype == np.float64:
        return np.asarray(np.vectorize(math.erf, otypes=[np.float64])(x))
    flat = np.ravel(x)
    result = np.empty(flat.size, np.float32)
    highest, *others = _coefficients()
    for start in range(0, flat.size, _CHUNK):
        part = np.clip(flat[start : start + _CHUNK], -_SATURATED, _SATURATED)
        square = part * part
        total = np.full_like(square, highest)
        for coefficient in others:
            total *= square
            total += coefficient
        np.tanh(total * part, out=result[start : start + _CHUNK])
    return result.reshape(np.shape(x))
