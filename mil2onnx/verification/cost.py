"""Keeps verification in proportion: what a run costs, and which of its values are worth their memory."""

import heapq
import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..mil.ir import Op, Value
from ..mil.traits import Trait
from ..mil.types import Array
from . import policy
from .slices import Flow

_GOLDEN_RATIO = 0.6180339887  # the fractions of its multiples spread evenly over any stretch of ops

Item = TypeVar("Item")


class Meter:
    """A `Tap` that counts the work of a run, as `Trial` records it."""

    def __init__(self) -> None:
        self.work = 0
        self.growing_work = 0
        self.growing_bytes: dict[int, int] = {}
        self._finished: set[Op] = set()
        self._op: Op | None = None
        self._operands: dict[str, Array] = {}

    def operands_of(self, op: Op) -> dict[str, Array]:
        """Of the op that is running, by parameter. Only the last of several is there."""
        return self._operands if op is self._op else {}

    def operand(self, op: Op, parameter: str, array: Array) -> Array:
        if op is not self._op:
            self._op, self._operands = op, {}
        self._operands[parameter] = array
        if not op.has(Trait.MOVES | Trait.STATEFUL | Trait.SIZES_ONLY):
            self.work += array.size
        return array

    def result(self, op: Op, array: Array) -> Array:
        is_view = op.has(Trait.STATEFUL) or any(np.may_share_memory(array, x) for x in self.operands_of(op).values())
        written = 0 if is_view else array.size
        product_work = written * (_terms_per_element(op) // policy.TERMS_PER_ELEMENT)
        self.work += policy.OP_WORK + written + product_work
        if op.kind == "suppress_detections" and op not in self._finished:
            candidates = self.operands_of(op)["coordinates"].size // 4
            self.work += policy.PAIR_WORK * candidates * len(array)
        is_static = all(value.tensor.is_static for value in op.outputs)
        is_repeated = op in self._finished and len(op.outputs) == 1
        if is_repeated:  # a loop may take a trip for each element of an input
            self.growing_work += policy.OP_WORK
        if is_repeated or not is_static:
            self.growing_work += 2 * written + product_work  # written once, and read once
        if not is_static:
            sizes = zip(array.shape, op.output.outline, strict=False)
            degree = min(2, sum(declared is None and size > 1 for size, declared in sizes)) or 1
            self.growing_bytes[degree] = max(self.growing_bytes.get(degree, 0), written * array.itemsize)
        self._finished.add(op)
        return array


def _terms_per_element(op: Op) -> int:
    if op.has(Trait.MULTIPLIES) and (weight := op.get("weight")):
        return math.prod(size or 1 for size in weight.shape[1:])
    return policy.MATMUL_TERMS if op.kind == "matmul" else 0


class _Entry(NamedTuple):
    priority: float  # the lowest is dropped first
    number: int
    nbytes: int
    value: Value


class Sample(Generic[Item]):
    """Keeps values from the whole depth of a run within the budget, small ones and shared ones first."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._free_bytes = policy.TRIAL_BYTES
        self._heap: list[_Entry] = []
        self._offers = 0
        self.kept: dict[Value, Item] = {}

    def offer(self, value: Value, nbytes: int, item: Item) -> None:
        self._offers += 1
        nbytes = max(nbytes, policy.TRIAL_BYTES // policy.MOST_INNER_VALUES)
        burden = (self._offers * _GOLDEN_RATIO % 1) * nbytes
        if len(self._flow.users.get(value, ())) > 1:
            burden /= policy.SHARED_VALUE_PRIORITY
        heapq.heappush(self._heap, _Entry(-burden, self._offers, nbytes, value))
        self.kept[value] = item
        self._free_bytes -= nbytes
        while self._free_bytes < 0 and len(self._heap) > 1:
            dropped = heapq.heappop(self._heap)
            self._free_bytes += dropped.nbytes
            del self.kept[dropped.value]
