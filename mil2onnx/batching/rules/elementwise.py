"""Elementwise ops. The examples are one more axis to broadcast over."""

from ...mil.ir import Op
from ...mil.traits import Trait
from ..builder import BatchBuilder, Examples
from ..registry import batches


@batches(Trait.ELEMENTWISE)
def elementwise(b: BatchBuilder, op: Op) -> list[Examples]:
    axes = b.axes(op.output, *op.operands())
    return b.again(op, axes, **{name: b.broadcasting(op[name], axes, op.output.rank) for name in op.inputs})


@batches("identity")
def identity(b: BatchBuilder, op: Op) -> Examples:
    return b.examples[op["x"]]
