"""Runs a function in the interpreter, with some layers' operands rounded as integer kernels round them."""

import collections

import numpy as np

from ..lower.weights.plan import Care, Form, Plan
from ..mil.constants import Constant
from ..mil.ir import Op
from ..mil.types import Array
from ..weights import blocks, integers
from .measures import Measure

_SAMPLED_ROWS = 64
_LEVELS = 127


class Simulator:
    def __init__(self, plan: Plan, layers: dict[Op, Constant], measure: Measure) -> None:
        self._plan, self._layers, self._measure = plan, layers, measure
        gauge = _Gauge(plan, layers)
        self._exact = measure.run(gauge)
        self.own_errors = gauge.errors

    def errors(self, care: Care) -> Array:
        """Each is a share of its limit."""
        layers = {op: weight for op, weight in self._layers.items() if weight not in care.exact}
        tap = _Rounding(self._plan, layers, care.longest_block)
        pairs = (
            pair for pair in zip(self._measure.run(tap), self._exact, strict=True) if pair[0].shape == pair[1].shape
        )
        return np.array([0.0, *(error for pair in pairs for error in self._measure.errors(*pair))])


class _Rounding:
    """Rounds the operands of these layers as their kernels would."""

    def __init__(self, plan: Plan, layers: dict[Op, Constant], longest_block: int) -> None:
        self._plan, self._layers, self._longest = plan, layers, longest_block
        self._start = 0  # the row at which the next part of the weight starts

    def operand(self, op: Op, parameter: str, array: Array) -> Array:
        weight = self._layers.get(op)
        if weight is None or parameter == "bias":
            return array
        width, by_rows = weight.type.dims[1], self._plan.form(weight) is Form.ROUNDED_ROWS
        if parameter == "weight":
            start, self._start = self._start, (self._start + len(array)) % weight.type.dims[0]
            return integers.after_rounding(weight, start, array, self._longest, by_rows=by_rows)
        size = (
            width
            if by_rows
            else blocks.exact_block_size(weight, self._longest) or blocks.block_size(width, self._longest)
        )
        values = array.reshape(-1, size or width)
        steps = np.abs(values).max(axis=1, keepdims=True) / _LEVELS
        return np.asarray(np.rint(values / np.where(steps > 0, steps, 1)) * steps).reshape(array.shape)

    def result(self, op: Op, array: Array) -> Array:
        return array


class _Gauge:
    """Changes nothing. It measures the square of the error that rounding would make in each layer's own result."""

    def __init__(self, plan: Plan, layers: dict[Op, Constant]) -> None:
        self._layers, self._rounding = layers, _Rounding(plan, layers, plan.care.longest_block)
        self.errors: dict[Constant, float] = collections.defaultdict(float)
        self._rows: Array | None = None
        self._weight_parts: list[Array] = []
        self._differences: list[Array] = []

    def operand(self, op: Op, parameter: str, array: Array) -> Array:
        if op in self._layers and parameter == "x":
            rows = array.reshape(-1, array.shape[-1])
            self._rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
        elif op in self._layers and parameter == "weight":
            self._weight_parts.append(array)
        while self._rows is not None and self._weight_parts:
            part, rounded = self._weight_parts.pop(0), self._rounding.operand
            product = rounded(op, "x", self._rows) @ rounded(op, "weight", part).T
            self._differences.append(product - self._rows @ part.T)
        return array

    def result(self, op: Op, array: Array) -> Array:
        if op in self._layers and array.size:
            # Against the median, since outliers in the result would hide what the other elements lose.
            typical = np.median(np.abs(array)) or np.abs(array).max() or 1
            error = np.mean(np.square(np.concatenate(self._differences, axis=1) / typical))
            self.errors[self._layers[op]] += float(np.nan_to_num(error, posinf=0))
        self._rows, self._differences = None, []
        return array
