"""Keeps verification in proportion: what a run costs, and which of its values are worth their memory."""

import heapq
import math
from typing import Generic, TypeVar

from ..mil.ir import Op, Value
from ..mil.types import Array
from .slices import Flow

CHEAP = 2e8  # work that the reference does in about half a second
BUDGET = 256 << 20  # bytes of inner values from one run
_MAX_KEPT = 2048
_OP_WORK = 30_000  # what starting one op costs
_GOLDEN = 0.6180339887  # its multiples spread evenly over any stretch of ops

Item = TypeVar("Item")


class Meter:
    """A `Tap` that counts work in elements touched. Unlike a clock, it leads to the same trials on every machine."""

    def __init__(self) -> None:
        self.work = 0
        self.growing = 0  # the part that grows with the inputs, as weights and fixed caches do not

    def operand(self, op: Op, parameter: str, array: Array) -> Array:
        self.work += array.size
        return array

    def result(self, op: Op, array: Array) -> Array:
        weight = op.get("weight") if op.kind in ("linear", "conv", "conv_transpose") else None
        terms = math.prod(size or 1 for size in weight.shape[1:]) if weight else 64 * (op.kind == "matmul")
        self.work += _OP_WORK + array.size * (1 + terms // 32)
        if not all(value.tensor.is_static for value in op.outputs):
            self.growing += array.size * (2 + terms // 32)
        return array


class Sample(Generic[Item]):
    """Keeps values from the whole depth of a run within the budget, small ones and shared ones first."""

    def __init__(self, flow: Flow) -> None:
        self._flow, self._free = flow, BUDGET
        self._heap: list[tuple[float, int, int, Value]] = []
        self._count = 0
        self.kept: dict[Value, Item] = {}

    def offer(self, value: Value, nbytes: int, item: Item) -> None:
        self._count += 1
        cost = max(nbytes, BUDGET // _MAX_KEPT)
        # A value with several users, such as a residual stream, separates what is before it from what is after.
        weight = 8 if len(self._flow.users.get(value, ())) > 1 else 1
        heapq.heappush(self._heap, (-(self._count * _GOLDEN % 1) * cost / weight, self._count, cost, value))
        self.kept[value] = item
        self._free -= cost
        while self._free < 0 and len(self._heap) > 1:
            _, _, freed, dropped = heapq.heappop(self._heap)
            self._free += freed
            del self.kept[dropped]
