"""Convolutions over one to three spatial axes."""

import math

import numpy as np

from ...errors import RunError
from ...mil.ir import Op
from ...mil.types import Array
from ..registry import evaluates
from ..values import along
from ..windows import Sizes, dilated, padded, padding, same_totals, steps, windows
from .linear import product

# How many elements of unfolded windows exist at a time.
_UNFOLDED = 1 << 24


def _depthwise(view: Array, weight: Array) -> Array:
    """One filter for each channel. A matrix product of one row would leave BLAS idle."""
    rank = weight.ndim
    result = np.zeros(view.shape[:rank], view.dtype)
    for tap in np.ndindex(*weight.shape[2:]):
        result += view[(..., *tap)] * along(weight[(..., *tap)], 1, rank)
    return result


def _unfolded(view: Array, weight: Array, groups: int) -> Array:
    rank, batch, channels = weight.ndim, len(view), len(weight)
    filters = weight.reshape(groups, channels // groups, -1)
    rows = max(1, _UNFOLDED * view.shape[2] // max(view.size, 1))
    parts = []
    for start in range(0, view.shape[2], rows):
        part = view[:, :, start : start + rows]
        places = part.shape[2:rank]
        columns = part.transpose(0, 1, *range(rank, view.ndim), *range(2, rank))
        result = product(filters, columns.reshape(batch, groups, filters.shape[2], math.prod(places)))
        parts.append(result.reshape(batch, channels, *places))
    return parts[0] if len(parts) == 1 else np.concatenate(parts, 2)


def _biased(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + along(bias, 1, x.ndim)


@evaluates("conv")
def conv(
    x: Array,
    weight: Array,
    bias: Array | None,
    strides: Sizes | None,
    pad_type: str,
    pad: Sizes | None,
    dilations: Sizes | None,
    groups: int,
) -> Array:
    if x.shape[1] != weight.shape[1] * groups:
        raise RunError(f"has {x.shape[1]} input channels, but weights for {weight.shape[1] * groups}")
    kernel = weight.shape[2:]
    strides, dilations = steps("strides", strides, len(kernel)), steps("dilations", dilations, len(kernel))
    pads = padding(pad_type, pad, same_totals(x.shape[2:], dilated(kernel, dilations), strides))
    view = windows(padded(x, pads), kernel, strides, dilations)
    is_depthwise = groups == x.shape[1] == len(weight)
    return _biased(_depthwise(view, weight) if is_depthwise else _unfolded(view, weight, groups), bias)


@evaluates("conv_quantized")
def conv_quantized(
    x: Array,
    weight: Array,
    bias: Array | None,
    strides: Sizes | None,
    pad_type: str,
    pad: Sizes | None,
    dilations: Sizes | None,
    groups: int,
    quant_scale: Array,
    quant_bias: Array,
) -> Array:
    weight = weight * along(quant_scale, 0, weight.ndim) + along(quant_bias, 0, weight.ndim)
    return conv(x, weight, bias, strides, pad_type, pad, dilations, groups)


@evaluates("conv_transpose")
def conv_transpose(
    op: Op,
    x: Array,
    weight: Array,
    bias: Array | None,
    strides: Sizes | None,
    pad_type: str,
    pad: Sizes | None,
    dilations: Sizes | None,
    groups: int,
    output_shape: Sizes | None,
) -> Array:
    batch, sizes, kernel = len(x), x.shape[2:], weight.shape[2:]
    strides, dilations = steps("strides", strides, len(kernel)), steps("dilations", dilations, len(kernel))
    reach = [(size - 1) * stride + 1 for size, stride in zip(sizes, strides, strict=True)]
    whole = [n + span - 1 for n, span in zip(reach, dilated(kernel, dilations), strict=True)]

    result = np.zeros((batch, weight.shape[1] * groups, *whole), x.dtype)
    columns = np.ascontiguousarray(x).reshape(batch, groups, len(weight) // groups, math.prod(sizes))
    for tap in np.ndindex(*kernel):
        filters = weight[(..., *tap)].reshape(groups, -1, weight.shape[1]).swapaxes(1, 2)
        hit = [slice(k * d, k * d + n, s) for k, d, n, s in zip(tap, dilations, reach, strides, strict=True)]
        result[(slice(None), slice(None), *hit)] += product(filters, columns).reshape(*result.shape[:2], *sizes)

    wanted = output_shape[2:] if output_shape else [size * stride for size, stride in zip(sizes, strides, strict=True)]
    excess = [have - want for have, want in zip(whole, wanted, strict=True)]
    crops = padding(pad_type, pad, excess)
    if output_shape:
        # An input of unknown size must be what a convolution of that shape would give.
        is_same = pad_type.startswith("same")
        natural = [n * s if is_same else w - sum(c) for n, s, w, c in zip(sizes, strides, whole, crops, strict=True)]
        for size, want, stride, declared in zip(natural, wanted, strides, op["x"].outline[2:], strict=True):
            if declared is None and not 0 <= (size - want if is_same else want - size) < stride:
                raise RunError(f"cannot turn {list(x.shape)} into its output_shape, {list(output_shape)}")
    if output_shape or pad_type.startswith("same"):  # the far end gives or takes what the size needs
        crops = [(before, extra - before) for (before, _), extra in zip(crops, excess, strict=True)]
    if any(sum(crop) >= size for crop, size in zip(crops, whole, strict=True)):
        raise RunError(f"has padding that leaves nothing of {whole}")
    return _biased(padded(result, [(-before, -after) for before, after in crops]), bias)
