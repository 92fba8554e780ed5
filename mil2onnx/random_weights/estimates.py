"""The rough size of an op's result, from those of its float operands.

The estimates need not be good. One that is too large only makes the next weight smaller.
"""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..mil.ir import Op, Value
from ..mil.traits import Trait
from ..mil.types import Array
from .distribution import element_count

TINY = 1e-12
_MASKING = 100  # a constant this large hides elements rather than shifts them
_PADDING_RMS = 0.1  # a part of a concat that is no larger is mostly padding
_NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((index + 0.5) / 32) for index in range(32)])


class Estimate(NamedTuple):
    mean: float = 0.0
    std: float = 1.0
    weights: frozenset[Value] = frozenset()  # the missing weights that it is in proportion to
    sums_to_one: bool = False  # so a product with it is an average

    @property
    def rms(self) -> float:
        return math.hypot(self.mean, self.std)


Rule = Callable[[Op, list[Estimate]], Estimate]


def estimate_result(op: Op, operands: list[Estimate]) -> Estimate:
    if op.has(Trait.RECURRENT):
        return Estimate(0, 0.4)
    if op.has(Trait.NORMALIZES) or op.kind == "batch_norm":
        return Estimate(0, 1)
    if not operands:
        return Estimate()
    if op.has(Trait.REDUCES):
        return _reduction(op, operands[0])
    if op.kind in _BINARY_RULES and len(operands) == 2:
        return _BINARY_RULES[op.kind](*operands)
    return _RULES.get(op.kind, _largest_operand)(op, operands)


def _largest_operand(op: Op, operands: list[Estimate]) -> Estimate:
    """An op without a rule is taken to leave its largest operand about as large as it was."""
    unmasked = [operand for operand in operands if not _is_mask(operand)]
    return max(unmasked, key=lambda operand: operand.rms, default=operands[0])


def _is_mask(estimate: Estimate) -> bool:
    return estimate.mean < -_MASKING


def _curve(function: Callable[[Array], Array]) -> Rule:
    """The rule for an elementwise op that is roughly this function, of a normally distributed operand."""

    def rule(op: Op, operands: list[Estimate]) -> Estimate:
        x = operands[0]
        samples = function(x.mean + x.std * _NORMAL_QUANTILES)
        return Estimate(float(samples.mean()), float(samples.std()))

    return rule


def _power(exponent: float) -> Rule:
    return lambda op, operands: _pow(operands[0], Estimate(exponent, 0))


def _softmax(op: Op, operands: list[Estimate]) -> Estimate:
    x = op["x"]
    length = x.shape[op.settings["axis"]] if x.rank else 1
    share = 1 / (length or 64)  # a guess, for an unknown length
    return Estimate(share, share, sums_to_one=True)


def _concat(op: Op, operands: list[Estimate]) -> Estimate:
    parts = [part for part in operands if part.rms > _PADDING_RMS] or operands
    mean = sum(part.mean for part in parts) / len(parts)
    mean_square = sum(part.rms**2 for part in parts) / len(parts)
    weights = frozenset(weight for part in parts for weight in part.weights)
    mixture = Estimate(mean, math.sqrt(max(mean_square - mean**2, 0)), weights)
    return operands[0] if _is_mask(mixture) else mixture


def _reduction(op: Op, x: Estimate) -> Estimate:
    count = max(element_count(op["x"].shape) / element_count(op.output.shape), 1)
    match op.kind:
        case "reduce_sum":
            return Estimate(x.mean * count, x.std * math.sqrt(count))
        case "reduce_l1_norm":
            return Estimate(x.rms * count, 0)
        case "reduce_l2_norm":
            return Estimate(x.rms * math.sqrt(count), 0)
        case "reduce_sum_square":
            return Estimate(x.rms * (count * x.rms), 0)
    return x


def _sum(x: Estimate, y: Estimate, sign: int = 1) -> Estimate:
    for term, other in ((x, y), (y, x)):
        if _is_mask(other) or other.rms > 10 * _MASKING > term.rms:
            return term
    return Estimate(x.mean + sign * y.mean, math.hypot(x.std, y.std), x.weights | y.weights)


def _mul(x: Estimate, y: Estimate) -> Estimate:
    if x is y:  # a square
        return Estimate(x.rms**2, 0)
    mean = x.mean * y.mean
    return Estimate(mean, math.sqrt(max((x.rms * y.rms) ** 2 - mean**2, 0)), x.weights or y.weights)


def _pow(x: Estimate, y: Estimate) -> Estimate:
    exponent = min(max(y.mean, -4), 4)
    return Estimate(max(x.rms, TINY) ** exponent, 0)


_BINARY_RULES: dict[str, Callable[[Estimate, Estimate], Estimate]] = {
    "add": _sum,
    "sub": lambda x, y: _sum(x, y, sign=-1),
    "mul": _mul,
    "real_div": lambda x, y: _mul(x, Estimate(1 / max(y.rms, TINY), 0)),
    "pow": _pow,
}

_LIKE_RELU = _curve(lambda x: np.maximum(x, 0))
_LIKE_GELU = _curve(lambda x: 0.98 * np.maximum(x, 0))
_LIKE_SIGMOID = _curve(lambda x: 0.5 + 0.5 * np.tanh(x / 2))
_LIKE_TANH = _curve(np.tanh)
_RULES: dict[str, Rule] = {
    "abs": _curve(np.abs),
    "concat": _concat,
    "cos": _LIKE_TANH,
    "elu": _LIKE_RELU,
    "erf": _LIKE_TANH,
    "exp": _curve(lambda x: np.exp(np.minimum(x, 10))),
    "gelu": _LIKE_GELU,
    "inverse": _power(-1.0),
    "leaky_relu": _LIKE_RELU,
    "log": _curve(lambda x: np.log(np.abs(x) + 1e-3)),
    "prelu": _LIKE_RELU,
    "relu": _LIKE_RELU,
    "relu6": _curve(lambda x: np.clip(x, 0, 6)),
    "rsqrt": _power(-0.5),
    "sigmoid": _LIKE_SIGMOID,
    "sigmoid_hard": _LIKE_SIGMOID,
    "silu": _LIKE_GELU,
    "sin": _LIKE_TANH,
    "softmax": _softmax,
    "softplus": _LIKE_RELU,
    "softsign": _LIKE_TANH,
    "sqrt": _power(0.5),
    "square": _curve(np.square),
    "tanh": _LIKE_TANH,
}
