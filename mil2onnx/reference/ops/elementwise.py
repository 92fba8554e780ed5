"""Unary and binary ops, with NumPy's broadcasting."""

from collections.abc import Callable

import numpy as np

from ...errors import RunError
from ...mil.ir import Op
from ...mil.types import Array
from ..registry import evaluates
from ..special import erf

_UNARY: dict[str, Callable[[Array], Array]] = {
    "abs": np.abs,
    "ceil": np.ceil,
    "floor": np.floor,
    "round": np.round,
    "sign": np.sign,
    "acos": np.arccos,
    "asin": np.arcsin,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "cos": np.cos,
    "cosh": np.cosh,
    "sin": np.sin,
    "sinh": np.sinh,
    "tan": np.tan,
    "tanh": np.tanh,
    "erf": erf,
    "exp": np.exp,
    "exp2": np.exp2,
    "sqrt": np.sqrt,
    "square": np.square,
    "logical_not": np.logical_not,
}
_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
    # An integer quotient is truncated when it is cast to its declared type.
    "real_div": np.true_divide,
    # A device gives the sign of the dividend, though coremltools folds constants with that of the divisor.
    "mod": np.fmod,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
}


@evaluates(*_UNARY)
def unary(op: Op, x: Array) -> Array:
    return _UNARY[op.kind](x)


@evaluates(*_BINARY)
def binary(op: Op, x: Array, y: Array) -> Array:
    if op.kind in ("real_div", "mod"):
        _check_divisor(x, y)
    return _BINARY[op.kind](x, y)


def _check_divisor(x: Array, y: Array) -> None:
    if "f" not in (x.dtype.kind, y.dtype.kind) and x.size and not y.all():
        raise RunError("divides an integer by zero")


@evaluates("floor_div")
def floor_div(x: Array, y: Array) -> Array:
    _check_divisor(x, y)
    # The floor of the true quotient, as in PyTorch and coremltools: 1 // 0.1 is 9, though 1 / 0.1 rounds to 10.
    return np.where(np.isinf(x) | np.isinf(y), np.floor(x / y), x // y)


@evaluates("pow")
def power(x: Array, y: Array) -> Array:
    if x.dtype.kind == "f" or y.dtype.kind == "f":
        return x * x if y.shape == () and y == 2 else np.power(x, y)
    # NumPy refuses negative integer exponents. Truncated, they leave 0 for every base but 1 and -1.
    magnitude = np.power(x.astype(np.int64), np.abs(y.astype(np.int64)))
    return np.where((y < 0) & (np.abs(x) != 1), 0, magnitude)


@evaluates("cast")
def cast(x: Array) -> Array:
    return x  # the declared type of the result does the work


@evaluates("clip")
def clip(x: Array, alpha: float, beta: float) -> Array:
    return np.minimum(np.maximum(x, alpha), beta)


@evaluates("threshold")
def threshold(x: Array, alpha: float) -> Array:
    return np.maximum(x, alpha)


@evaluates("inverse")
def inverse(x: Array, epsilon: float) -> Array:
    return 1 / (x + np.float32(epsilon))


@evaluates("log")
def log(x: Array, epsilon: float) -> Array:
    return np.log(x + np.float32(epsilon))


@evaluates("rsqrt")
def rsqrt(x: Array, epsilon: float) -> Array:
    return 1 / np.sqrt(x + np.float32(epsilon))


@evaluates("select")
def select(cond: Array, a: Array, b: Array) -> Array:
    return np.where(cond, a, b)
