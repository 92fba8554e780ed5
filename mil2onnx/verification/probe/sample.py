"""Which of a run's values are worth their memory."""

import heapq
from typing import Generic, NamedTuple, TypeVar

from ...analysis.slices import Flow
from ...mil.ir import Value
from .. import budgets

_GOLDEN_RATIO = 0.6180339887  # the fractions of its multiples spread evenly over any stretch of ops

Item = TypeVar("Item")


class _Entry(NamedTuple):
    priority: float  # the lowest is dropped first
    number: int
    nbytes: int
    value: Value


class Sample(Generic[Item]):
    """Keeps values from the whole depth of a run within the budget, small ones and shared ones first."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._free_bytes = budgets.TRIAL_BYTES
        self._heap: list[_Entry] = []
        self._offers = 0
        self.kept: dict[Value, Item] = {}

    def offer(self, value: Value, nbytes: int, item: Item) -> None:
        self._offers += 1
        nbytes = max(nbytes, budgets.TRIAL_BYTES // budgets.MOST_INNER_VALUES)
        burden = (self._offers * _GOLDEN_RATIO % 1) * nbytes
        if len(self._flow.users.get(value, ())) > 1:
            burden /= budgets.SHARED_VALUE_PRIORITY
        heapq.heappush(self._heap, _Entry(-burden, self._offers, nbytes, value))
        self.kept[value] = item
        self._free_bytes -= nbytes
        while self._free_bytes < 0 and len(self._heap) > 1:
            dropped = heapq.heappop(self._heap)
            self._free_bytes += dropped.nbytes
            del self.kept[dropped.value]
