"""A classifier's label."""

from ...mil.ir import Op
from ..builder import BatchBuilder, Examples, outer_axes
from ..registry import batches


@batches("classify")
def classify(b: BatchBuilder, op: Op) -> list[Examples] | None:
    if op.output.shape != (1,):
        return None
    axes = outer_axes(op["probabilities"].shape)
    probabilities = b.held(op["probabilities"], axes)
    labels, unchanged = b.like(op, [(b.size,), probabilities.shape], probabilities=probabilities)
    return [Examples(labels, ()), Examples(unchanged, axes)]
