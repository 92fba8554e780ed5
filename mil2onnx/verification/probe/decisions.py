"""Where a model decides something: the first values that it holds after each op that jumps."""

from collections.abc import Collection
from dataclasses import dataclass

from ...analysis.slices import Flow
from ...mil.ir import Function, Op, Value
from ...mil.traits import Trait
from ...mil.types import is_float
from .model import ProbedModel


@dataclass(frozen=True)
class Decisions:
    slices: dict[Value, Function]  # each computes one from the values that the model holds before it
    operands: frozenset[Value]  # those values
    dependent: frozenset[Value]  # the decisions, and all that follows from them

    @staticmethod
    def find(flow: Flow, model: ProbedModel, random_values: Collection[Value]) -> "Decisions":
        from_inputs = flow.descendants(flow.function.body.inputs)

        def is_arithmetic_on_sizes(op: Op) -> bool:
            return from_inputs.isdisjoint(op.outputs) and not any(is_float(value.dtype) for value in op.reads())

        jumps = [op for op in flow.function.body.ops if may_differ(op) and not is_arithmetic_on_sizes(op)]
        after_jumps = [value for op in jumps for value in op.outputs]
        nearest = flow.nearest(after_jumps, model.probes) if model.inner else []
        slices = {value: flow.cut(value, model.inner) for value in nearest if value not in random_values}
        operands = frozenset(value for part in slices.values() for value in part.body.inputs if value in model.inner)
        return Decisions(slices, operands, frozenset(flow.descendants(slices)))

    @property
    def frontier(self) -> frozenset[Value]:
        """The operands that no decision has touched."""
        return self.operands - self.dependent


def may_differ(op: Op) -> bool:
    """Whether a right model can give this op a result far from the reference's."""
    if op.blocks:
        return any(may_differ(inner) for block in op.blocks for inner in block.ops)
    if op.has(Trait.RANKS | Trait.SUPPRESSES) or overwrites(op):
        return True
    if not any(is_float(value.dtype) for value in op.operands()):
        return op.has(Trait.DIVIDES) and op["y"].constant is None  # the divisor may be zero
    if op.kind == "cast":
        return not is_float(op.output.dtype)
    return op.has(Trait.JUMPS) or op.settings.get("sampling_mode") == "nearest"


def overwrites(op: Op) -> bool:
    """Whether it is a scatter in which, of several writes to one place, any may win."""
    return op.has(Trait.SCATTERS) and op.settings["mode"] == "update"
