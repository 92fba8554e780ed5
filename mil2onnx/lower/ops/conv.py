"""Convolutions."""

from typing import Any

from .. import workarounds
from ..graph import Graph, Tensor
from ..helpers.sizes import all_static
from ..helpers.views import along, padded, unsqueezed
from ..helpers.windows import Window, window
from ..registry import lowers

Ints = tuple[int, ...] | None

_LONG_FILTER = 64


@lowers("conv")
def conv(
    g: Graph,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Ints,
    pad_type: str,
    pad: Ints,
    dilations: Ints,
    groups: int,
) -> Tensor:
    w = window(x, weight.sizes[2:], strides, dilations, pad_type, pad)
    if x.rank == 3 and weight.sizes[1] == 1 and (groups == weight.sizes[0] or w.kernel[0] >= _LONG_FILTER):
        # ONNX Runtime has direct kernels for these in two dimensions only. In one, it unfolds every window.
        x, weight = unsqueezed(g, x, [2]), unsqueezed(g, weight, [2])
        flat = conv(g, x, weight, bias, (1, *w.strides), pad_type, (0, 0, *w.pad), (1, *w.dilations), groups)
        return g.Squeeze(flat, [2])
    before, after = w.padding(g, x)
    pads = all_static(before + after)
    if pads is None:
        x = padded(g, x, before, after)
    if groups == 1:
        x, weight = workarounds.with_channels_in_fours(g, x, weight)
    return g.Conv(x, weight, bias, pads=pads, **_attributes(w, weight, groups))


def _attributes(w: Window, weight: Tensor, groups: int) -> dict[str, Any]:
    kernel = all_static(weight.sizes[2:])
    return {"kernel_shape": kernel, "strides": w.strides, "dilations": w.dilations, "group": groups}


@lowers("conv_quantized")
def conv_quantized(
    g: Graph,
    weight: Tensor,
    bias: Tensor | None,
    quantization_type: str,
    nbits: int,
    quant_scale: Tensor,
    quant_bias: Tensor,
    **rest: Any,
) -> Tensor:
    scale, offset = (along(g, factor, 0, weight.rank) for factor in (quant_scale, quant_bias))
    dense = g.Add(g.Mul(g.cast(weight, "fp32"), scale), offset)
    return conv(g, weight=dense.shaped(weight.shape), bias=bias and g.cast(bias, "fp32"), **rest)


@lowers("conv_transpose")
def conv_transpose(
    g: Graph,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    strides: Ints,
    pad_type: str,
    pad: Ints,
    dilations: Ints,
    groups: int,
    output_shape: Ints,
) -> Tensor:
    w = window(x, weight.sizes[2:], strides, dilations, pad_type, pad)
    before, after = zip(*(_trimmed(w, x, axis, output_shape) for axis in range(x.rank - 2)), strict=True)
    pads = [*before, *(max(amount, 0) for amount in after)]
    beyond = [max(-amount, 0) for amount in after]
    attributes = _attributes(w, weight, groups)
    if all(amount < stride for amount, stride in zip(beyond, w.strides, strict=True)):
        return g.ConvTranspose(x, weight, bias, pads=pads, output_padding=beyond if any(beyond) else None, **attributes)
    # ONNX's output_padding must be less than the stride.
    result = g.ConvTranspose(x, weight, pads=pads, **attributes).shaped((None,) * x.rank)
    result = padded(g, result, [0] * len(beyond), beyond)
    return result if bias is None else g.Add(result, along(g, bias, 1, x.rank))


def _trimmed(w: Window, x: Tensor, axis: int, output_shape: Ints) -> tuple[int, int]:
    """What the result lacks at each end of the full transposed convolution. A negative amount lengthens it."""
    span, stride, size = w.spans[axis], w.strides[axis], x.sizes[axis + 2]
    before, after = w.pad[2 * axis : 2 * axis + 2]
    total = span - stride if w.is_same else before + after
    if output_shape is not None:
        wanted = output_shape[axis - len(w.spans)]
        if size is None:
            size = -(-wanted // stride) if w.is_same else (wanted + total - span) // stride + 1
        total = (size - 1) * stride + span - wanted
    if w.is_same:
        smaller_half = max(total, 0) // 2
        before = max(total, 0) - smaller_half if w.pad_type == "same_lower" else smaller_half
    return before, total - before
