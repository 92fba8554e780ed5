"""Stops the reference on made-up inputs that the source was not meant to take, though it would give some answer."""

import collections
from collections.abc import Callable, Mapping

import numpy as np

from ..errors import RunError
from ..mil.dataflow import passed_between_blocks
from ..mil.ir import Function, Op, Value
from ..mil.traits import Trait
from ..mil.types import Array
from . import bounds
from .work import Meter

_WITHOUT_WRAPPING: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "pow": np.power,
    "square": np.square,
    "cast": np.abs,
}


class Guard(Meter):
    """Raises RunError when a loop that the inputs steer goes on and on, or an integer power overflows.

    With `most_work`, the inputs are a probe of the far end: it also stops there, and at any overflow of an integer.
    """

    def __init__(self, steered_loops: Mapping[Op, Op], most_trips: int, most_work: float | None = None) -> None:
        super().__init__()
        self._steered_loops, self._most_trips, self._most_work = steered_loops, most_trips, most_work
        self._trips: collections.Counter[Op] = collections.Counter()

    def result(self, op: Op, array: Array) -> Array:
        if array.dtype.kind in "iu" and op.has(Trait.WRAPS) and self._overflows(op, array):
            raise RunError(f"overflows {op.output.dtype}")
        super().result(op, array)
        if self._most_work is not None and self.work > self._most_work:
            raise RunError("costs too much")
        self._trips.pop(op, None)
        if loop := self._steered_loops.get(op):
            self._trips[loop] += 1
            if self._trips[loop] > self._most_trips * len(op.outputs):
                raise RunError(f"has not ended after {self._most_trips:,} trips", where=f"{loop.where}: {loop!r}")
        return array

    def _overflows(self, op: Op, result: Array) -> bool:
        if self._most_work is None and op.kind != "pow":
            return False
        operands = [array.astype(np.float64) for _, array in sorted(self.operands_of(op).items())]
        if op.kind in _WITHOUT_WRAPPING:
            return bool((np.abs(_WITHOUT_WRAPPING[op.kind](*operands)) > np.iinfo(result.dtype).max).any())
        sums_or_multiplies = op.has(Trait.REDUCES | Trait.MULTIPLIES | Trait.ALONG_AXIS)
        return sums_or_multiplies and any((np.abs(array) > bounds.LARGEST_INTEGER).any() for array in operands)


def steered_loops(function: Function) -> dict[Op, Op]:
    """An op that runs once a trip -> its loop, for each loop whose end depends on the values of the inputs."""
    loops = [op for op in function.body.walk() if op.kind == "while_loop"]
    passed_in = passed_between_blocks(function.body) if loops else {}
    counted = {}
    for loop in loops:
        test, body = loop.blocks
        if not _sources(test.outputs[0], passed_in).isdisjoint(function.body.inputs):
            computing = [op for op in test.ops + body.ops if op.outputs and not op.has(Trait.DECOMPRESSES)]
            counted.update(dict.fromkeys(computing[:1], loop))
    return counted


def _sources(value: Value, passed_in: Mapping[Value, list[Value]]) -> set[Value]:
    """Every value whose elements go into this one."""
    reached, waiting = set(), [value]
    while waiting:
        value = waiting.pop()
        if value not in reached:
            reached.add(value)
            waiting += passed_in.get(value, ())
            if value.op is not None and value.op.kind != "while_loop" and not value.op.has(Trait.SIZES_ONLY):
                waiting += value.op.operands()
    return reached
