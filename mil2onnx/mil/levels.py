"""The values whose elements can be only a few known numbers, as a mask's are."""

import itertools
import operator
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .constants import Immediate
from .ir import Block, Op, Value
from .traits import Role, Trait
from .types import TensorType, is_float, is_integer

_Numbers: TypeAlias = frozenset[float]

_FLAGS: _Numbers = frozenset({0.0, 1.0})
_MOST_LEVELS = 8
_MOST_ELEMENTS = 1 << 12  # of a constant that is looked at
_BINARY: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "real_div": lambda x, y: x / y if y else np.nan,
    "maximum": max,
    "minimum": min,
}


def rearranges(op: Op) -> bool:
    """Whether each element of its result is one of its operands', perhaps in another type."""
    return op.has(Trait.MOVES) or op.kind == "cast"


class Levels:
    """For one function, with no rounding. Integers that are taken from 1 count as a mask's zeros and ones."""

    def __init__(self, body: Block) -> None:
        self._levels: dict[Value, _Numbers | None] = {}
        self._whole: set[Value] = set()  # floats that were integers
        for op in body.walk():
            if op.is_known and len(op.outputs) == 1 and isinstance(op.output.type, TensorType):
                self._note(op)

    def of(self, value: Value) -> _Numbers | None:
        """The numbers that an element can be, and perhaps more. None if they are many, or unknown."""
        if value not in self._levels:
            self._levels[value] = _FLAGS if value.dtype == "bool" else _stored(value)
        return self._levels[value]

    def number(self, value: Value) -> float | None:
        """The one number that fills a value."""
        levels = self.of(value)
        return min(levels) if levels is not None and len(levels) == 1 else None

    def complemented(self, op: Op) -> Value | None:
        """The x of 1 - x, x - 1 or x + -1."""
        if op.kind not in ("sub", "add"):
            return None
        one = 1 if op.kind == "sub" else -1
        for constant, other in ((op["x"], op["y"]), (op["y"], op["x"])):
            if self.number(constant) == one:
                return other
        return None

    def _is_whole(self, value: Value) -> bool:
        return is_integer(value.dtype) or value in self._whole

    def _note(self, op: Op) -> None:
        if rearranges(op) and "x" in op.inputs and self._is_whole(op["x"]):
            self._whole.add(op.output)
        levels = self._computed(op) if op.output.dtype != "bool" else None
        if levels is None or len(levels) > _MOST_LEVELS or not np.isfinite(list(levels)).all():
            return
        if is_float(op.output.dtype) or all(level % 1 == 0 for level in levels):
            self._levels[op.output] = levels

    def _computed(self, op: Op) -> _Numbers | None:
        if op.has(Trait.SIZES_ONLY) and "value" in op.settings:
            return frozenset({float(op.settings["value"])})
        if op.kind not in _BINARY and not rearranges(op):
            return None
        flags = self.complemented(op)
        operands = []
        for value in op.operands(Role.DATA):
            levels = self.of(value)
            if levels is None and value is flags and self._is_whole(value):
                levels = _FLAGS
            if levels is None:
                return None
            operands.append(levels)
        if op.kind in _BINARY:
            return frozenset(itertools.starmap(_BINARY[op.kind], itertools.product(*operands)))
        if op.kind == "band_part" or op.settings.get("mode") == "constant":
            operands.append(frozenset({float(op.settings.get("constant_val", 0))}))
        return frozenset[float]().union(*operands)


def _stored(value: Value) -> _Numbers | None:
    if not isinstance(value.constant, Immediate) or value.dtype == "string" or value.tensor.size > _MOST_ELEMENTS:
        return None
    levels = frozenset(value.constant.values.astype(np.float64).ravel().tolist())
    return levels if 0 < len(levels) <= _MOST_LEVELS else None
