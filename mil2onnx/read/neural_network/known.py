"""What is known, while reading, of the elements of small tensors.

A NeuralNetwork declares no inner shapes, and computes many of them with layers. The ranks and sizes that follow depend
on those results. An element that is unknown until run time is NaN.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...mil.constants import Immediate
from ...mil.folding import FOLDED
from ...mil.ir import Op, Value
from ...mil.traits import Trait
from ...mil.types import Array, is_float

LONGEST = 64  # elements: enough for any shape

_ELEMENTWISE = FOLDED | {"floor_div": np.floor_divide, "real_div": np.divide}
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "reduce_max": np.max,
    "reduce_min": np.min,
    "reduce_prod": np.prod,
    "reduce_sum": np.sum,
}


def is_short(value: Value) -> bool:
    return value.tensor.is_static and value.tensor.size <= LONGEST


class Known:
    def __init__(self) -> None:
        self._elements: dict[Value, Array] = {}

    def partly(self, value: Value) -> Array:
        """The elements of a short tensor."""
        if isinstance(value.constant, Immediate):
            return value.constant.array().astype(np.float64)
        return self._elements.get(value, np.full(value.tensor.dims, np.nan))

    def fully(self, value: Value) -> Array | None:
        """The elements of a short tensor, if all are known."""
        elements = self.partly(value) if is_short(value) else None
        return None if elements is None or np.isnan(elements).any() else elements

    def note(self, op: Op) -> None:
        """Call it on each new op with one result."""
        if not is_short(op.output):
            return
        with np.errstate(all="ignore"):
            elements = self._evaluated(op)
            if elements is not None:
                self._elements[op.output] = _as_type(elements, op.output.dtype).reshape(op.output.tensor.dims)

    def _evaluated(self, op: Op) -> Array | None:
        if op.kind == "shape":
            return np.array([np.nan if size is None else size for size in op["x"].outline], np.float64)
        if op.kind == "fill":
            return np.full(op.output.tensor.dims, op.settings["value"], np.float64)
        if not all(map(is_short, op.operands())):
            return None
        operands = [self.partly(value) for value in op.operands()]
        if op.kind in _ELEMENTWISE:
            is_unknown = functools.reduce(np.logical_or, map(np.isnan, operands))
            return np.where(is_unknown, np.nan, _ELEMENTWISE[op.kind](*operands))
        if op.kind == "linear_activation":
            return _as_type(operands[0] * op.settings["alpha"], "fp32") + float(op.settings["beta"])
        if op.has(Trait.RESHAPES):
            return operands[0]
        if op.has(Trait.JOINS) and not op.settings.get("interleave"):
            join = np.stack if op.kind == "stack" else np.concatenate
            return np.asarray(join(operands, op.settings["axis"]))
        if op.kind in _REDUCTIONS and operands[0].size:
            return np.asarray(_REDUCTIONS[op.kind](operands[0], op.settings["axes"]))
        if op.kind == "range_1d":
            return self.partly(op["start"]) + self.partly(op["step"]) * np.arange(op.output.tensor.size)
        if op.kind == "gather":
            return _gathered(operands[0], operands[1], op.settings["axis"])
        if op.kind == "slice_by_index" and op["x"].rank == 1:
            return _sliced(op, *operands)
        return None


def _as_type(elements: Array, dtype: str) -> Array:
    if is_float(dtype):
        return np.asarray(elements, np.float32).astype(np.float64)
    if dtype == "bool":
        return np.where(np.isnan(elements), np.nan, elements != 0)
    return np.asarray(np.trunc(elements))


def _gathered(x: Array, indices: Array, axis: int) -> Array | None:
    size = x.shape[axis]
    are_valid = ((indices >= -size) & (indices < size)).all()
    return x.take(indices.astype(np.int64), axis) if are_valid else None


def _sliced(op: Op, x: Array, begin: Array, end: Array) -> Array | None:
    if np.isnan(begin[0]) or np.isnan(end[0]):
        return None
    start = None if op.settings["begin_mask"][0] else int(begin[0])
    stop = None if op.settings["end_mask"][0] else int(end[0])
    if op.settings["squeeze_mask"][0]:
        return _gathered(x, np.array(start or 0), 0)
    return x[start : stop : op.settings["stride"][0]]
