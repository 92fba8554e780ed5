"""Gives attention's products one batch axis, and their scale beside them.

ONNX Runtime then reads heads straight out of [frames, heads, width], transposes nothing, and scales for free.
"""

from ...mil.ir import Op, Value
from ...mil.match import Name, Number, P, node
from ...mil.traits import Trait
from ...mil.types import is_float
from ..core.axes import is_pinned, perm_of, renumbered
from ..core.driver import Rewriter, Rules

rules = Rules()
run = rules.apply

_FACTOR = Number("factor")
_SCALED = Name("x") * _FACTOR


def _without(b: Rewriter, value: Value, axes: set[int]) -> Value:
    """`value` without some axes of size 1. A transpose or a scale that made it stays next to what uses it."""
    if (transpose := b.sole(value, "transpose")) is not None:
        perm = perm_of(transpose)
        kept = [source for axis, source in enumerate(perm) if axis not in axes]
        return b.transpose(_without(b, transpose["x"], {perm[axis] for axis in axes}), renumbered(kept))
    if is_float(value.dtype) and (scaled := b.match(_SCALED, value)):
        return b.binary("mul", _without(b, scaled["x"], axes), float(scaled["factor"]))
    shape = tuple(size for axis, size in enumerate(value.shape) if axis not in axes)
    return b.reshape(value, shape) if is_pinned(shape) else b.op("squeeze", x=value, axes=sorted(axes))


@rules("matmul")
def one_batch_axis(b: Rewriter, op: Op) -> Value | None:
    """matmul(x[1, h, m, k], y[1, h, k, n])  ->  matmul(x[h, m, k], y[h, k, n]), where an operand is transposed"""
    x, y = op["x"], op["y"]
    if x.rank != y.rank or not any(b.sole(value, "transpose") for value in (x, y)):
        return None
    ones = {axis for axis in range(x.rank - 2) if x.shape[axis] == y.shape[axis] == 1}
    if not ones or x.rank - len(ones) > 3:
        return None
    product = b.op("matmul", x=_without(b, x, ones), y=_without(b, y, ones), **op.settings)
    return b.expand(product, sorted(ones))


@rules.on(node(["mul", "real_div"], node(Trait.RESHAPES, P.matmul()).named("view"), _FACTOR))
def scale_next_to_product(b: Rewriter, op: Op, view: Op, factor: float) -> Value | None:
    """->  reshape(matmul * factor)"""
    if not factor or not is_float(view.output.dtype):
        return None
    return b.again(view, op.output.shape, x=b.binary(op.kind, view["x"], float(factor)))
