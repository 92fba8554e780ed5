"""Affine quantization of computed values."""

import ml_dtypes
import numpy as np

from ...mil.ir import Op
from ...mil.types import BITS, Array
from ..registry import evaluates
from ..values import NARROW_TYPES, along, nearest


def _per_axis(values: Array | None, axis: int | None, rank: int) -> Array:
    return np.zeros((), np.float32) if values is None else along(values.astype(np.float32), axis or 0, rank)


@evaluates("quantize")
def quantize(op: Op, input: Array, zero_point: Array | None, scale: Array, axis: int | None) -> Array:
    dtype, steps = op.output.dtype, input / _per_axis(scale, axis, input.ndim)
    zero = _per_axis(zero_point, axis, input.ndim)
    if dtype in NARROW_TYPES:
        largest = float(ml_dtypes.finfo(NARROW_TYPES[dtype]).max)  # type: ignore[no-untyped-call]
        return nearest(np.asarray(np.clip(steps + zero, -largest, largest)), dtype)
    lowest = -(1 << (BITS[dtype] - 1)) if dtype.startswith("int") else 0
    return np.asarray(np.clip(np.rint(steps) + zero, lowest, lowest + (1 << BITS[dtype]) - 1))


@evaluates("dequantize")
def dequantize(input: Array, zero_point: Array | None, scale: Array, axis: int | None) -> Array:
    result = input.astype(np.float32)
    result -= _per_axis(zero_point, axis, input.ndim)
    result *= _per_axis(scale, axis, input.ndim)
    return result
