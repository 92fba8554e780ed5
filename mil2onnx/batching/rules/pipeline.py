"""A classifier's label."""

from ...mil.ir import Op
from ..builder import RowBuilder, Rows, outer_axes
from ..registry import batches


@batches("classify")
def classify(b: RowBuilder, op: Op) -> list[Rows] | None:
    if op.output.shape != (1,):
        return None
    axes = outer_axes(op["probabilities"].shape)
    probabilities = b.held(op["probabilities"], axes)
    labels, unchanged = b.like(op, [(b.size,), probabilities.shape], probabilities=probabilities)
    return [Rows(labels, ()), Rows(unchanged, axes)]
