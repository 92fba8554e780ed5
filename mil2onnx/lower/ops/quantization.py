"""Quantization of computed values.

Given QuantizeLinear and DequantizeLinear, runtimes fuse the ops between them into integer kernels that round
differently. So only a mode that asks for those gets them, and the others get plain arithmetic.
"""

from ...mil.ir import Op
from ...mil.types import NARROW_FLOATS, integer_range
from ..graph import Graph, Tensor
from ..helpers import qdq
from ..helpers.rounding import rounded
from ..helpers.views import along
from ..registry import lowers


def _spread(g: Graph, parameter: Tensor, axis: int | None, x: Tensor) -> Tensor:
    parameter = g.cast(parameter, "fp32")
    return parameter if axis is None else along(g, parameter, axis, x.rank)


@lowers("quantize")
def quantize(
    g: Graph, op: Op, input: Tensor, zero_point: Tensor | None, scale: Tensor, axis: int | None, output_dtype: str
) -> Tensor:
    if g.options.mode.uses_qdq and qdq.can_pair(op.output.dtype, scale, zero_point):
        return qdq.quantize(g, op, input, scale, zero_point)
    dtype, levels = op.output.dtype, g.Div(input, _spread(g, scale, axis, input))
    if dtype in NARROW_FLOATS:
        lowest, highest = -NARROW_FLOATS[dtype].largest, NARROW_FLOATS[dtype].largest
    else:
        levels = g.Round(levels)
        lowest, highest = integer_range(dtype)
    if zero_point is not None:
        levels = g.Add(levels, _spread(g, zero_point, axis, input))
    levels = g.Clip(levels, g.like(levels, lowest), g.like(levels, highest))
    return rounded(g, levels, dtype) if dtype in NARROW_FLOATS else levels


@lowers("dequantize")
def dequantize(g: Graph, op: Op, input: Tensor, zero_point: Tensor | None, scale: Tensor, axis: int | None) -> Tensor:
    if g.options.mode.uses_qdq and qdq.can_pair(op["input"].dtype, scale, zero_point):
        return qdq.dequantize(g, op, input, scale, zero_point)
    levels = g.cast(input, "fp32")
    if zero_point is not None:
        levels = g.Sub(levels, _spread(g, zero_point, axis, input))
    return g.Mul(levels, _spread(g, scale, axis, input))
