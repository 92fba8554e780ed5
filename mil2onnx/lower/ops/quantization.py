"""Quantization of computed values.

These are plain arithmetic. Given QuantizeLinear and DequantizeLinear, runtimes fuse the ops between them into integer
kernels that round differently.
"""

import numpy as np

from ...mil.ir import Op
from ...mil.types import NUMPY
from ..graph import Graph, Tensor
from ..helpers.views import along
from ..registry import lowers


def _spread(g: Graph, parameter: Tensor, axis: int | None, x: Tensor) -> Tensor:
    parameter = g.cast(parameter, "fp32")
    return parameter if axis is None else along(g, parameter, axis, x.rank)


@lowers("quantize")
def quantize(
    g: Graph, op: Op, input: Tensor, zero_point: Tensor | None, scale: Tensor, axis: int | None, output_dtype: str
) -> Tensor:
    levels = g.Round(g.Div(input, _spread(g, scale, axis, input)))
    if zero_point is not None:
        levels = g.Add(levels, _spread(g, zero_point, axis, input))
    limits = np.iinfo(NUMPY[op.output.dtype])
    return g.Clip(levels, g.like(levels, limits.min), g.like(levels, limits.max))


@lowers("dequantize")
def dequantize(g: Graph, input: Tensor, zero_point: Tensor | None, scale: Tensor, axis: int | None) -> Tensor:
    levels = g.cast(input, "fp32")
    if zero_point is not None:
        levels = g.Sub(levels, _spread(g, zero_point, axis, input))
    return g.Mul(levels, _spread(g, scale, axis, input))
