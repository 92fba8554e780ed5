"""Corrects a mistake of coremltools: it declares a `select` with the shape of `a` and `b`, and forgets `cond`.

With fixed shapes it has broadcast all three beforehand. With flexible ones, `torch.where(mask, 0.0, -inf)` comes out
declared as a scalar, and what is computed from it inherits the error.
"""

from ..ir import Op, Value
from ..sizes import outline_of
from ..types import TensorType
from . import infer
from .rules import broadcast


def redeclare(op: Op, corrected: set[Value]) -> None:
    """Call it on each op in program order, before the op is checked. `corrected` gains the results that change."""
    if op.kind != "select" and corrected.isdisjoint(op.operands()):
        return
    shapes = infer(op)
    if len(shapes) != len(op.outputs):
        return
    if corrected.isdisjoint(op.operands()) and op.output.outline != outline_of(broadcast(op["a"].shape, op["b"].shape)):
        return
    for value, shape in zip(op.outputs, shapes, strict=True):
        if isinstance(value.type, TensorType) and shape is not None and outline_of(shape) != value.outline:
            value.type = TensorType(value.dtype, shape)
            corrected.add(value)
