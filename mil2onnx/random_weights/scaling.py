"""Follows the rough size of every activation through a function, and wishes for weights that keep it near 1.

The estimates need not be good. One that is too large only makes the next weight smaller.
"""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..mil.constants import Constant, Immediate
from ..mil.ir import Block, Function, Op, Value
from ..mil.ops import SCHEMAS
from ..mil.types import Array, is_float
from .decoding import AFFINE, MOVES
from .draws import Wish


class Estimate(NamedTuple):
    mean: float = 0.0
    std: float = 1.0
    weights: frozenset[Value] = frozenset()  # those that it is in proportion to
    are_shares: bool = False  # they add up to 1, so a product with them is an average

    @property
    def size(self) -> float:
        return math.hypot(self.mean, self.std)


_GAIN, _SHIFT, _TABLE = Wish(1, 0.1), Wish(0, 0.1), Wish(0, 1)
_GAINS = {"gamma", "variance", "quant_scale"}
_NEED_POSITIVE = {"inverse", "log", "mul", "pow", "real_div", "rsqrt", "sqrt", "floor_div", "mod"}
_PRODUCTS = {"conv", "conv_transpose", "linear", "matmul", "einsum"}
_PIXELS = Estimate(128, 74)
_MASKED = 100  # a constant this large hides elements rather than shifts them
_SHARPEST = 1.5  # the spread of scores past which attention amplifies rounding from layer to layer
# Near 1, gelu and silu shrink a small input more than a large one, so an error in size compounds from layer to layer.
# Around this size they scale as relu does.
_RECTIFIED = 3
_BRANCH = 0.4  # of a residual sum: at full size, many branches drown the input
_NORMAL = np.array([NormalDist().inv_cdf((index + 0.5) / 32) for index in range(32)])
_CURVES: dict[str, Callable[[Array], Array]] = {
    **dict.fromkeys(("relu", "leaky_relu", "prelu", "elu", "softplus"), lambda x: np.maximum(x, 0)),
    **dict.fromkeys(("gelu", "silu"), lambda x: 0.98 * np.maximum(x, 0)),
    **dict.fromkeys(("sigmoid", "sigmoid_hard"), lambda x: 0.5 + 0.5 * np.tanh(x / 2)),
    **dict.fromkeys(("tanh", "erf", "softsign", "sin", "cos"), np.tanh),
    "relu6": lambda x: np.clip(x, 0, 6),
    "abs": np.abs,
    "square": np.square,
    "exp": lambda x: np.exp(np.minimum(x, 10)),
    "log": lambda x: np.log(np.abs(x) + 1e-3),
}
_ROOTS = {"sqrt": 0.5, "rsqrt": -0.5, "inverse": -1.0}


class Scaler:
    """`unknown` holds the missing constants and what is decoded from them. `wishes` is for those that ops use."""

    def __init__(self, function: Function, missing: set[Constant]) -> None:
        self.unknown = {value for value in function.constants() if value.constant in missing}
        self.wishes: dict[Value, Wish] = {}
        self._estimates: dict[Value, Estimate] = {}
        self._damping: dict[Value, float] = {}
        for value in function.body.inputs:
            if (feature := function.input_features.get(value.name)) and feature.image:
                self._estimates[value] = _PIXELS
        self._sizes = _wanted_sizes(function)
        self._block(function.body, 1.0)
        for weight, factor in self._damping.items():
            self.wishes[weight] = self.wishes[weight]._replace(std=self.wishes[weight].std * factor)

    def _block(self, block: Block, gain: float) -> None:
        for op in block.ops:
            for inner in op.blocks:
                self._block(inner, 0.5 if op.kind == "while_loop" else gain)  # a recurrence must forget
            if self._decodes(op):
                self.unknown.update(op.outputs)
            elif op.kind in SCHEMAS:
                estimate = self._op(op, gain)
                if not 1e-12 < estimate.size < 1e12:
                    estimate = Estimate()
                self._estimates.update(dict.fromkeys(op.outputs, estimate))

    def _decodes(self, op: Op) -> bool:
        if op.kind in MOVES:
            self._wish_for_indices(op)
            return op[MOVES[op.kind]] in self.unknown and (op.kind != "gather" or not is_float(op["x"].dtype))
        if op.kind in AFFINE or (op.kind.startswith("constexpr_") and op.kind in SCHEMAS):
            return not self.unknown.isdisjoint(op.operands())
        return False

    def _wish_for_indices(self, op: Op) -> None:
        if op.kind == "gather" and isinstance(axis := op.settings["axis"], int) and axis in range(op["x"].rank):
            middle = ((op["x"].shape[axis] or 1) - 1) / 2
            self._wish(op["indices"], Wish(middle, middle / math.sqrt(3)))

    def _wish(self, value: Value, wish: Wish) -> None:
        if value in self.unknown:
            wish = self.wishes[value] = wish.reconciled(self.wishes.get(value))
            self._estimates[value] = Estimate(wish.mean, wish.std)

    def _of(self, value: Value) -> Estimate:
        if value not in self._estimates:
            self._estimates[value] = Estimate()
            if isinstance(value.constant, Immediate) and is_float(value.dtype) and value.tensor.size:
                values = np.clip(np.nan_to_num(value.constant.values.ravel()[:4096].astype(np.float64)), -1e9, 1e9)
                self._estimates[value] = Estimate(float(values.mean()), float(values.std()))
        return self._estimates[value]

    def _op(self, op: Op, gain: float) -> Estimate:
        family = SCHEMAS[op.kind].family
        if op.kind in _PRODUCTS:
            return self._product(op, gain * self._sizes.get(op.output, 1))
        for parameter in op.inputs:
            for value in op.many(parameter):
                if value in self.unknown and is_float(value.dtype):
                    self._wish(value, self._role(op, parameter, value))
        if op.kind == "scaled_dot_product_attention":
            query = self._of(op["query"])
            self._soften(query.weights, query.size * self._of(op["key"]).size)
            return Estimate(0, self._of(op["value"]).size)
        if family in ("normalization", "recurrent"):
            return Estimate(0, 0.4 if family == "recurrent" else 1)
        floats = [self._of(value) for value in op.operands() if is_float(value.dtype)]
        if not floats:
            return Estimate()
        x = floats[0]
        if op.kind in _CURVES:
            samples = _CURVES[op.kind](x.mean + x.std * _NORMAL)
            return Estimate(float(samples.mean()), float(samples.std()))
        if op.kind in _ROOTS:
            return Estimate(max(x.size, 1e-12) ** _ROOTS[op.kind], 0)
        if op.kind == "softmax":
            self._soften(x.weights, x.std)
            count = op["x"].shape[op.settings["axis"]] if op["x"].rank else 1
            return Estimate(1 / (count or 64), 1 / (count or 64), are_shares=True)
        if family == "reduction":
            return _reduced(op, x)
        if op.kind in ("add", "sub", "mul", "real_div", "pow") and len(floats) == 2:
            return _arithmetic(op.kind, *floats)
        if op.kind == "concat":
            floats = [_mixed(floats)]
        # Whatever else an op does, it leaves its largest operand about as large as it was.
        return max((each for each in floats if not _is_mask(each)), key=lambda each: each.size, default=x)

    def _role(self, op: Op, parameter: str, value: Value) -> Wish:
        if parameter.startswith("weight"):
            size = 1 if "hh" in parameter else self._of(op["x"]).size / 2
            return Wish(0, 0.5 / (_bounded(size) * math.sqrt(_count(value.shape[1:]))))
        if parameter == "variance":
            variance = min(_bounded(self._of(op["x"]).size), 100) ** 2
            return Wish(variance, variance / 10)
        if parameter in _GAINS or op.kind in _NEED_POSITIVE:
            return _GAIN
        if parameter == "alpha":
            return Wish(0.25, 0.05)
        return _TABLE if op.kind.startswith(("gather", "scaled_dot")) else _SHIFT

    def _product(self, op: Op, gain: float) -> Estimate:
        operands = op.many("values") or (op["x"], op.get("weight") or op["y"])
        x, y = operands[0], operands[-1]
        terms = _terms(op, x, y)
        if bias := op.get("bias"):
            self._wish(bias, _SHIFT)
        for weight, other in ((y, x), (x, y)):
            if weight in self.unknown:
                self._wish(weight, Wish(0, gain / (_bounded(self._of(other).size) * math.sqrt(terms))))
                size = self._of(weight).size * self._of(other).size * math.sqrt(terms)
                return Estimate(0, math.hypot(size, 0.1 * bool(bias)), frozenset([weight]))
        left, right = self._of(x), self._of(y)
        for shares, averaged in ((left, right), (right, left)):
            if shares.are_shares:
                return averaged
        return Estimate(0, left.size * right.size * math.sqrt(terms), left.weights or right.weights)

    def _soften(self, weights: frozenset[Value], spread: float) -> None:
        # Exporters fold the scale of attention scores into the query's weight.
        for weight in weights if spread > _SHARPEST else ():
            self._damping[weight] = min(self._damping.get(weight, 1.0), max(_SHARPEST / spread, 0.02))


def _wanted_sizes(function: Function) -> dict[Value, float]:
    """The values that are better at a size other than 1."""
    sizes: dict[Value, float] = {}
    for op in reversed(list(function.body.walk())):
        if op.kind in ("gelu", "silu"):
            sizes[op["x"]] = _RECTIFIED
        elif op.kind in ("add", "identity", "reshape", "transpose") and op.output in sizes:
            sizes.update(dict.fromkeys(op.operands(), sizes[op.output]))
        elif op.kind == "add" and not any(value.constant for value in op.operands()):
            sizes.update(dict.fromkeys(op.operands(), _BRANCH))
    return sizes


def _bounded(size: float) -> float:
    return min(max(size, 0.1), 1e3)


def _count(shape: tuple[int | None, ...]) -> int:
    return math.prod(size or 1 for size in shape)


def _terms(op: Op, x: Value, y: Value) -> float:
    """How many products each element of the result adds up."""
    if op.kind == "conv_transpose":
        taps = _count(y.shape[2:]) / _count(op.settings["strides"] or ())
        return max(_count(y.shape[:1]) / max(int(op.settings["groups"]), 1) * max(taps, 1), 1)
    if op.kind == "matmul":
        return _count(x.shape[-2:-1] if op.settings["transpose_x"] else x.shape[-1:])
    if op.kind == "einsum":
        given, _, kept = op.settings["equation"].partition("->")
        labels = zip(given.partition(",")[0], x.shape, strict=False)
        return _count(tuple(size for label, size in labels if label not in kept))
    return _count(y.shape[1:])


def _is_mask(x: Estimate) -> bool:
    return x.mean < -_MASKED


def _arithmetic(kind: str, x: Estimate, y: Estimate) -> Estimate:
    if kind == "pow":
        return Estimate(max(x.size, 1e-12) ** min(max(y.mean, -4), 4), 0)
    if kind == "real_div":
        y = Estimate(1 / max(y.size, 1e-12), 0)
    if kind in ("mul", "real_div"):
        if x is y:
            return Estimate(x.size**2, 0)
        mean = x.mean * y.mean
        return Estimate(mean, math.sqrt(max((x.size * y.size) ** 2 - mean**2, 0)), x.weights or y.weights)
    for kept, mask in ((x, y), (y, x)):
        if _is_mask(mask) or mask.size > _MASKED * 10 > kept.size:
            return kept
    return Estimate(x.mean + (y.mean if kind == "add" else -y.mean), math.hypot(x.std, y.std), x.weights | y.weights)


def _mixed(parts: list[Estimate]) -> Estimate:
    parts = [part for part in parts if part.size > _SHIFT.std] or parts  # the others are mostly padding
    mean = sum(part.mean for part in parts) / len(parts)
    power = sum(part.size**2 for part in parts) / len(parts)
    return Estimate(mean, math.sqrt(max(power - mean**2, 0)), frozenset().union(*(part.weights for part in parts)))


def _reduced(op: Op, x: Estimate) -> Estimate:
    count = max(_count(op["x"].shape) / _count(op.output.shape), 1)
    if op.kind == "reduce_sum":
        return Estimate(x.mean * count, x.std * math.sqrt(count))
    factors = {"reduce_l2_norm": math.sqrt(count), "reduce_l1_norm": count, "reduce_sum_square": count * x.size}
    return Estimate(x.size * factors[op.kind], 0) if op.kind in factors else x
