"""Follows an input through the ops that only move, shift or scale it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ..mil.cost import elements
from ..mil.ir import Function, Op, Value
from ..mil.traits import Role, Trait
from ..mil.types import Array

# To bound its time, tracing the uses of an input stops at this many values, and reads no larger constant.
_MOST_TRACED_VALUES = 2000
_MOST_TRACED_ELEMENTS = 1 << 20

# Each op that reads a value, and the parameter in which it does.
Readers: TypeAlias = Mapping[Value, list[tuple[Op, str]]]


@dataclass(frozen=True)
class Path:
    """A value on the path is `scale` times the input, plus something from `least` to `most`."""

    scale: float = 1.0
    least: float = 0.0
    most: float = 0.0
    is_certain: bool = True  # false once an unknown amount was added
    element: int | None = None  # its place in a vector that was joined from single numbers

    def plus(self, least: float, most: float) -> "Path":
        return Path(self.scale, self.least + least, self.most + most, self.is_certain)

    def times(self, factor: float) -> "Path":
        least, most = sorted((self.least * factor, self.most * factor))
        return Path(self.scale * factor, least, most, self.is_certain)


def find_readers(function: Function) -> Readers:
    readers: dict[Value, list[tuple[Op, str]]] = {}
    for op in function.body.walk():
        for parameter in op.inputs:
            for value in dict.fromkeys(op.many(parameter)):
                readers.setdefault(value, []).append((op, parameter))
    return readers


def trace(start: Value, readers: Readers) -> Iterator[tuple[Op, str, Path]]:
    """Each op that reads something made from `start`, the parameter, and the path that leads there."""
    seen, waiting = {start}, [(start, Path())]
    for value, path in waiting:  # breadth first, so that the plainest path to a value is the one that counts
        for op, parameter in readers.get(value, ()):
            yield op, parameter, path
            for result, onward in _follow(op, parameter, value, path):
                if result not in seen and len(seen) < _MOST_TRACED_VALUES:
                    seen.add(result)
                    waiting.append((result, onward))


def passes_on(op: Op, parameter: str) -> bool:
    """Whether the results have about the values of this operand."""
    keeps_values = op.has(Trait.MOVES | Trait.KEEPS_RANGE) or op.kind == "round_to"
    return keeps_values and op.schema.parameters[parameter].role is Role.DATA


def other_operand(op: Op, parameter: str) -> Value:
    """Of an op on `x` and `y`."""
    return op["y" if parameter == "x" else "x"]


def constant_elements(value: Value) -> Array | None:
    """The numbers in a small constant that the value is, apart from its type and shape. None unless all are finite."""
    while value.op is not None and (value.op.kind == "cast" or _rearranges(value.op)):
        (value,) = value.op.operands(Role.DATA)
    if value.constant is None or value.dtype == "string" or not 0 < value.tensor.size <= _MOST_TRACED_ELEMENTS:
        return None
    numbers = value.constant.array().astype(np.float64)
    return numbers if np.isfinite(numbers).all() else None


def _rearranges(op: Op) -> bool:
    """Whether it moves the elements of one operand, and no index or bound chooses among them."""
    return op.has(Trait.MOVES) and not op.has(Trait.GATHERS | Trait.SLICES) and len(op.operands(Role.DATA)) == 1


def _follow(op: Op, parameter: str, value: Value, path: Path) -> list[tuple[Value, Path]]:
    """The values that `op` makes from `value`, each with its path."""
    operands = op.many(parameter)
    if op.kind == "while_loop":
        places = [place for place, operand in enumerate(operands) if operand is value]
        return [(block.inputs[place], path) for block in op.blocks for place in places if place < len(block.inputs)]
    if op.has(Trait.JOINS) and op.output.rank == 1:
        earlier = operands[: operands.index(value)]
        return [(op.output, replace(path, element=sum(elements(operand.shape) or 1 for operand in earlier)))]
    if passes_on(op, parameter):
        return [(result, path) for result in op.outputs]
    if op.has(Trait.ARITHMETIC) or op.kind == "floor_div":
        onward = _through_arithmetic(op, parameter, path)
        return [(op.output, onward)] if onward else []
    return []


def _through_arithmetic(op: Op, parameter: str, path: Path) -> Path | None:
    constant = constant_elements(other_operand(op, parameter))
    if constant is None:
        is_added = op.kind == "add" or (op.kind == "sub" and parameter == "x")
        return replace(path, is_certain=False, element=None) if is_added else None
    low, high = float(constant.min()), float(constant.max())
    if op.kind == "add":
        return path.plus(low, high)
    if op.kind == "sub":
        return path.plus(-high, -low) if parameter == "x" else path.times(-1).plus(low, high)
    if low != high or low == 0:
        return None
    if op.kind == "mul":
        return path.times(low)
    return path.times(1 / low) if parameter == "x" else None
