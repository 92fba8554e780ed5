"""Quantised activations as the QuantizeLinear and DequantizeLinear pairs that ONNX Runtime fuses.

Its x86 kernels take unsigned activations, so the levels are stored plus an offset.
"""

from dataclasses import dataclass

import numpy as np

from ...mil.ir import Op
from ...mil.types import Array, integer_range
from ..graph import Graph, Tensor


@dataclass(frozen=True)
class _Unsigned:
    tensor: Tensor
    offset: int  # added to the source's levels


def can_pair(dtype: str, scale: Tensor, zero_point: Tensor | None) -> bool:
    are_constant = scale.constant is not None and (zero_point is None or zero_point.constant is not None)
    return dtype in ("int8", "uint8") and are_constant


def _zeros(scale: Tensor, zero_point: Tensor | None) -> Array:
    values = None if zero_point is None else zero_point.values()
    return np.broadcast_to(0 if values is None else values, [size or 0 for size in scale.sizes])


def _node(g: Graph, op_type: str, op: Op, x: Tensor, scale: Tensor, zeros: Array) -> Tensor:
    shape = (-1,) if zeros.size > 1 else ()
    operands = [
        x,
        g.const(np.reshape(np.asarray(scale.values()), shape), "fp32"),
        g.const(zeros.reshape(shape), "uint8"),
    ]
    dtype = "uint8" if op_type == "QuantizeLinear" else "fp32"
    return g.node(op_type, operands, [dtype], axis=op.settings["axis"] if shape else None)[0]


def quantize(g: Graph, op: Op, x: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    (lowest, highest), zeros = integer_range(op.output.dtype), _zeros(scale, zero_point)
    relu = op["input"].op
    if relu is not None and relu.kind == "relu" and relu["x"] in g.values and zeros.size == 1:
        # With the zero at level 0, QuantizeLinear does the work of the relu, which would keep the layer from fusing.
        x, lowest = g.values[relu["x"]], int(zeros.item())
    unsigned = _node(g, "QuantizeLinear", op, x, scale, zeros - lowest)
    if highest - lowest < 255:
        unsigned = g.Clip(unsigned, None, g.like(unsigned, highest - lowest))
    levels = g.Add(g.cast(unsigned, "int32"), g.const(lowest, "int32"))
    g.model.memo[levels.name, "unsigned"] = _Unsigned(unsigned, -lowest)
    return levels


def dequantize(g: Graph, op: Op, levels: Tensor, scale: Tensor, zero_point: Tensor | None) -> Tensor:
    zeros, stored = _zeros(scale, zero_point), g.model.memo.get((levels.name, "unsigned"))
    if stored is None or not ((zeros + stored.offset >= 0) & (zeros + stored.offset <= 255)).all():
        offset = -integer_range(op["input"].dtype)[0]
        stored = _Unsigned(g.cast(g.Add(levels, g.like(levels, offset)), "uint8"), offset)
    return _node(g, "DequantizeLinear", op, stored.tensor, scale, zeros + stored.offset)
