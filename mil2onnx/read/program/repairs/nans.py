"""What becomes of a NaN in each value of a function: whether the program drops it, tests for it or is spoilt by it."""

import functools

from ....mil.dataflow import leading_to
from ....mil.ir import Block, Op, Value
from ....mil.levels import Levels, rearranges
from ....mil.traits import Role, Trait
from ....mil.types import is_float

_MASKING = -1e3  # a score this low gets no weight


class NanPaths:
    def __init__(self, body: Block, levels: Levels) -> None:
        self._body, self._levels = body, levels
        self._ops = [op for op in body.walk() if op.is_known]
        self._sources: dict[Value, Value] = {}
        for op in self._ops:
            if rearranges(op) and "x" in op.inputs and len(op.outputs) == 1:
                self._sources[op.output] = self.source(op["x"])

    def source(self, value: Value) -> Value:
        """What it is, before any casts, reshapes and other moves of one tensor."""
        return self._sources.get(value, value)

    @functools.cached_property
    def spoiling(self) -> set[Value]:
        """A NaN in these reaches an output, a state, or an op that mixes it with other elements."""
        mixers = [op for op in self._ops if not _keeps_apart(op) and not op.has(Trait.BRANCHES | Trait.SIZES_ONLY)]
        ends = [value for op in mixers for value in op.operands()]
        return leading_to(self._body, [*ends, *self._body.outputs], self.carried)

    @functools.cached_property
    def tested(self) -> set[Value]:
        """The program looks for a NaN of these while it still marks single elements."""
        return leading_to(self._body, self._test_operands(), lambda op: _floats(op) if _keeps_apart(op) else [])

    @functools.cached_property
    def tested_at_all(self) -> set[Value]:
        return leading_to(self._body, self._test_operands(), _floats)

    def carried(self, op: Op) -> list[Value]:
        """The operands whose NaN is sure to be in the result."""
        if not _keeps_apart(op) or not is_float(op.output.dtype):
            return []
        if op.kind != "select":
            return _floats(op)
        return [choice for choice, other in ((op["a"], op["b"]), (op["b"], op["a"])) if self._stays(op, choice, other)]

    def _stays(self, select: Op, choice: Value, other: Value) -> bool:
        """Any other select may be there to drop the NaNs."""
        test = self.source(select["cond"]).op
        if test is not None and test.has(Trait.COMPARES) and self.source(choice) in map(self.source, test.operands()):
            return choice is select["a" if test.kind == "not_equal" else "b"]
        others = self._levels.of(self.source(other))
        masks_more = others is not None and max(others) <= _MASKING
        return masks_more or all(size == 1 for size in select["cond"].shape)

    def _test_operands(self) -> list[Value]:
        """Only a NaN differs from itself."""
        comparisons = [op for op in self._ops if op.has(Trait.COMPARES)]
        return [op["x"] for op in comparisons if self.source(op["x"]) is self.source(op["y"])]


def _keeps_apart(op: Op) -> bool:
    return op.has(Trait.ELEMENTWISE | Trait.MOVES)


def _floats(op: Op) -> list[Value]:
    return [value for value in op.operands(Role.DATA) if is_float(value.dtype)] if op.is_known else []
