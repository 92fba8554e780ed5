"""The least and the most that each integer of a function can be."""

import numpy as np

from ....mil.constants import Immediate
from ....mil.ir import Block, Op, Value
from ....mil.sizes import high, low
from ....mil.traits import Role, Trait
from ....mil.types import integer_range, is_integer


class Ranges:
    def __init__(self, body: Block) -> None:
        self._ranges: dict[Value, tuple[int, int]] = {}
        for op in body.walk():
            if op.is_known and op.outputs and is_integer(op.outputs[-1].dtype):
                result, found = op.outputs[-1], self._found(op)
                if found is not None and fits(*found, result.dtype):
                    self._ranges[result] = found

    def of(self, value: Value) -> tuple[int, int]:
        """A float counts as the int32 that it is cast to."""
        if value in self._ranges:
            return self._ranges[value]
        if value.dtype == "bool":
            return 0, 1
        if not is_integer(value.dtype):
            return integer_range("int32")
        if isinstance(value.constant, Immediate) and value.tensor.size:
            return int(np.min(value.constant.values)), int(np.max(value.constant.values))
        return integer_range(value.dtype)

    def _found(self, op: Op) -> tuple[int, int] | None:
        """Of its last result."""
        if op.has(Trait.RANKS) and op.settings.get("return_indices", True) and op["x"].rank:
            return 0, high(op["x"].shape[op.settings["axis"]]) - 1
        if entries := op.outputs[-1].entries:
            least, most = min(map(low, entries)), max(map(high, entries))
            if (least, most) != integer_range(op.outputs[-1].dtype):
                return least, most
        if op.kind == "range_1d":
            ends = [*self.of(op["start"]), *self.of(op["end"])]
            return min(ends), max(ends)
        if op.kind == "cast" or (op.has(Trait.MOVES) and "constant_val" not in op.settings):
            ends = [0, *(end for value in op.operands(Role.DATA) for end in self.of(value))]
            return min(ends), max(ends)
        return None


def fits(least: int, most: int, dtype: str) -> bool:
    lowest, highest = integer_range(dtype)
    return lowest <= least and most <= highest
