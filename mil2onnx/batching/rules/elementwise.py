"""Elementwise ops. The rows are one more axis to broadcast over."""

from ...mil.ir import Op
from ...mil.traits import Trait
from ..builder import RowBuilder, Rows
from ..registry import batches


@batches(Trait.ELEMENTWISE)
def elementwise(b: RowBuilder, op: Op) -> list[Rows]:
    axes = b.axes(op.output, *op.operands())
    return b.again(op, axes, **{name: b.broadcasting(op[name], axes, op.output.rank) for name in op.inputs})


@batches("identity")
def identity(b: RowBuilder, op: Op) -> Rows:
    return b.rows[op["x"]]
