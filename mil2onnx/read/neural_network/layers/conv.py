"""Convolutions and deconvolutions."""

from collections.abc import Sequence
from typing import Any

from ....mil.ir import Value
from ..builder import LayerBuilder
from ..problems import height_and_width, need
from ..registry import translates
from ..weights import bias, weight
from .windows import padding, padding_3d, triple


@translates("convolution")
def convolution(b: LayerBuilder, p: Any, x: Value, kernels: Value | None = None) -> Value:
    groups, kernel = p.nGroups or 1, height_and_width(p.kernelSize, 3, "kernel size")
    if p.isDeconvolution:
        shape = (p.kernelChannels, p.outputChannels // groups, *kernel)
        kernels = weight(b, p.weights, shape, channel_axis=1)
    elif kernels is None:
        kernels = weight(b, p.weights, (p.outputChannels, p.kernelChannels, *kernel))
    # The specification has a deconvolution ignore its dilations, but Apple's tests of it expect them.
    settings = {
        "strides": height_and_width(p.stride, 1, "stride"),
        "dilations": height_and_width(p.dilationFactor, 1, "dilation"),
        "groups": groups,
    }
    return b.on_images(x, lambda images: _convolved(b, p, images, kernels, settings | padding(p)))


@translates("convolution3d")
def convolution_3d(b: LayerBuilder, p: Any, x: Value) -> Value:
    groups, kernel = p.nGroups or 1, triple(p, "kernel")
    if p.isDeconvolution:
        # The specification has the first two axes the other way round. This is what Apple's builder writes.
        kernels = weight(b, p.weights, (p.inputChannels, p.outputChannels // groups, *kernel), channel_axis=1)
    else:
        kernels = weight(b, p.weights, (p.outputChannels, p.inputChannels // groups, *kernel))
    settings = {"strides": triple(p, "stride"), "dilations": triple(p, "dilation"), "groups": groups}
    return _convolved(b, p, x, kernels, settings | padding_3d(p))


def _convolved(b: LayerBuilder, p: Any, x: Value, kernels: Value, settings: dict[str, Any]) -> Value:
    need(0 not in kernels.shape, f"the weight {kernels.type} is empty")
    biases = bias(b, p, p.outputChannels)
    if not p.isDeconvolution:
        return b.op("conv", x=x, weight=kernels, bias=biases, **settings)
    # MIL reads only the spatial sizes.
    output_shape: Sequence[int] | None = (x.shape[0] or 1, p.outputChannels, *p.outputShape) if p.outputShape else None
    return b.op("conv_transpose", x=x, weight=kernels, bias=biases, output_shape=output_shape, **settings)
