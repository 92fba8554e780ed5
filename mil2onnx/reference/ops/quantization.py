"""Affine quantization of computed values."""

import numpy as np

from ...mil.ir import Op
from ...mil.types import NUMPY, Array
from ..registry import evaluates
from ..values import along


def _per_axis(values: Array | None, axis: int | None, rank: int) -> Array:
    return np.zeros((), np.float32) if values is None else along(values.astype(np.float32), axis or 0, rank)


@evaluates("quantize")
def quantize(op: Op, input: Array, zero_point: Array | None, scale: Array, axis: int | None) -> Array:
    limits = np.iinfo(NUMPY[op.output.dtype])
    steps = np.rint(input / _per_axis(scale, axis, input.ndim)) + _per_axis(zero_point, axis, input.ndim)
    return np.asarray(np.clip(steps, limits.min, limits.max))


@evaluates("dequantize")
def dequantize(input: Array, zero_point: Array | None, scale: Array, axis: int | None) -> Array:
    result = input.astype(np.float32)
    result -= _per_axis(zero_point, axis, input.ndim)
    result *= _per_axis(scale, axis, input.ndim)
    return result
