"""Follows the rough size of every activation through a function, and chooses weights that keep it near 1."""

import math
from dataclasses import replace

import numpy as np

from ..mil.constants import Constant, Immediate
from ..mil.ir import Block, Function, Op, Value
from ..mil.traits import Domain, Trait
from ..mil.types import is_float
from .distribution import UNIFORM_HALF_WIDTH, Distribution, element_count
from .estimates import TINY, Estimate, estimate_result
from .parts import is_decoding
from .products import FAN_IN, factors, target_sizes

_GAIN, _BIAS, _LOOKUP_TABLE = Distribution(1, 0.1), Distribution(0, 0.1), Distribution(0, 1)
_BY_PARAMETER = {"gamma": _GAIN, "quant_scale": _GAIN, "alpha": Distribution(0.25, 0.05)}
_BY_OP = {"mul": _GAIN, "pow": _GAIN, "scaled_dot_product_attention": _LOOKUP_TABLE}
_PIXELS = Estimate(128, 74)
_LOOP_GAIN = 0.5  # a recurrence must forget
_MAX_SCORE_SPREAD = 1.5  # past this, attention amplifies rounding from layer to layer
_MIN_DAMPING = 0.02
_SAMPLED_ELEMENTS = 4096


class Scaler:
    """Making one does the work, and leaves two results.

    `missing` has the missing constants and the values decoded from them. `distributions` is for those that ops use.
    """

    def __init__(self, function: Function, missing_constants: set[Constant]) -> None:
        self.missing = {value for value in function.constants() if value.constant in missing_constants}
        self.distributions: dict[Value, Distribution] = {}
        self._estimates: dict[Value, Estimate] = {}
        self._damping: dict[Value, float] = {}
        self._target_sizes = target_sizes(function)
        for value in function.body.inputs:
            feature = function.input_features.get(value.name)
            if feature and feature.image:
                self._estimates[value] = _PIXELS
        self._visit(function.body, gain=1.0)
        for weight, factor in self._damping.items():
            distribution = self.distributions[weight]
            self.distributions[weight] = replace(distribution, std=distribution.std * factor)

    def _visit(self, block: Block, gain: float) -> None:
        for op in block.ops:
            for nested in op.blocks:
                self._visit(nested, _LOOP_GAIN if op.kind == "while_loop" else gain)
            if op.kind == "gather":
                self._choose_indices(op)
            if is_decoding(op, self.missing):
                self.missing.update(op.outputs)
            elif op.is_known:
                estimate = self._visit_product(op, gain) if op.kind in FAN_IN else self._visit_other(op)
                if not TINY < estimate.rms < 1e12:
                    estimate = Estimate()
                self._estimates.update(dict.fromkeys(op.outputs, estimate))

    def _choose(self, value: Value, distribution: Distribution) -> None:
        if value in self.missing:
            distribution = distribution.reconciled(self.distributions.get(value))
            self.distributions[value] = distribution
            self._estimates[value] = Estimate(distribution.mean, distribution.std)

    def _choose_indices(self, gather: Op) -> None:
        x, axis = gather["x"], gather.settings["axis"]
        if 0 <= axis < x.rank:
            middle = ((x.shape[axis] or 1) - 1) / 2
            self._choose(gather["indices"], Distribution(middle, middle / UNIFORM_HALF_WIDTH))

    def _estimate(self, value: Value) -> Estimate:
        if value not in self._estimates:
            self._estimates[value] = _measured(value)
        return self._estimates[value]

    def _visit_product(self, op: Op, gain: float) -> Estimate:
        x, y = factors(op)
        growth = math.sqrt(FAN_IN[op.kind](op))
        target_size = gain * self._target_sizes.get(op.output, 1)
        bias_std = 0.0
        if bias := op.get("bias"):
            self._choose(bias, _BIAS)
            bias_std = _BIAS.std
        for weight, other in ((y, x), (x, y)):
            if weight in self.missing:
                self._choose(weight, Distribution(0, target_size / (_clamped(self._estimate(other).rms) * growth)))
                rms = self._estimate(weight).rms * self._estimate(other).rms * growth
                return Estimate(0, math.hypot(rms, bias_std), frozenset([weight]))
        left, right = self._estimate(x), self._estimate(y)
        if left.sums_to_one:
            return right
        if right.sums_to_one:
            return left
        return Estimate(0, left.rms * right.rms * growth, left.weights or right.weights)

    def _visit_other(self, op: Op) -> Estimate:
        for parameter in op.inputs:
            for value in op.many(parameter):
                if value in self.missing and is_float(value.dtype):
                    self._choose(value, self._distribution_for(op, parameter, value))
        if op.kind == "scaled_dot_product_attention":
            query = self._estimate(op["query"])
            self._limit_scores(query.weights, query.rms * self._estimate(op["key"]).rms)
            return Estimate(0, self._estimate(op["value"]).rms)
        operands = [self._estimate(value) for value in op.operands() if is_float(value.dtype)]
        if op.kind == "softmax" and operands:
            scores = operands[0]
            self._limit_scores(scores.weights, scores.std)
        return estimate_result(op, operands)

    def _distribution_for(self, op: Op, parameter: str, value: Value) -> Distribution:
        if parameter.startswith("weight"):
            reads_hidden_state = parameter.startswith("weight_hh")
            input_rms = 1 if reads_hidden_state else self._estimate(op["x"]).rms / 2
            return Distribution(0, 0.5 / (_clamped(input_rms) * math.sqrt(element_count(value.shape[1:]))))
        if parameter == "variance":
            variance = min(_clamped(self._estimate(op["x"]).rms), 100) ** 2
            return Distribution(variance, variance / 10)
        must_be_positive = op.has(Trait.ELEMENTWISE) and op.schema.parameters[parameter].domain is Domain.POSITIVE
        if must_be_positive or op.has(Trait.DIVIDES):
            return _GAIN
        if op.has(Trait.GATHERS):
            return _LOOKUP_TABLE
        return _BY_PARAMETER.get(parameter) or _BY_OP.get(op.kind, _BIAS)

    def _limit_scores(self, weights: frozenset[Value], spread: float) -> None:
        """Exporters fold the scale of attention scores into the query's weight, so that is what is made smaller."""
        if spread > _MAX_SCORE_SPREAD:
            factor = max(_MAX_SCORE_SPREAD / spread, _MIN_DAMPING)
            for weight in weights:
                self._damping[weight] = min(self._damping.get(weight, 1.0), factor)


def _measured(value: Value) -> Estimate:
    """From the first elements of a float constant that the program spells out. Anything else is taken to be near 1."""
    if not isinstance(value.constant, Immediate) or not is_float(value.dtype) or not value.tensor.size:
        return Estimate()
    sample = value.constant.values.ravel()[:_SAMPLED_ELEMENTS].astype(np.float64)
    sample = np.clip(np.nan_to_num(sample), -1e9, 1e9)
    return Estimate(float(sample.mean()), float(sample.std()))


def _clamped(rms: float) -> float:
    """So that a poor estimate cannot make a weight vanish or overflow."""
    return min(max(rms, 0.1), 1e3)
