"""Reductions over some or all axes."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...mil.ir import Op
from ...mil.types import Array
from ..registry import evaluates

Axes: TypeAlias = tuple[int, ...]


def total(x: Array, axes: Axes) -> Array:
    """A sum that keeps its axes. NumPy adds along an outer axis one by one, which drifts in float32."""
    if x.dtype.kind != "f":
        return np.asarray(x.sum(axes, np.int64, keepdims=True))
    return np.asarray(x.sum(axes, np.float64, keepdims=True).astype(x.dtype))


def mean(x: Array, axes: Axes) -> Array:
    return total(x, axes) / math.prod(x.shape[axis] for axis in axes)


def extremes(x: Array) -> tuple[float, float]:
    """The smallest and the largest value of an array's type."""
    return (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)


def _log_sum_exp(x: Array, axes: Axes) -> Array:
    peak = x.max(axes, keepdims=True, initial=extremes(x)[0])
    peak = np.where(np.isfinite(peak), peak, 0).astype(np.result_type(x, np.float32))
    return np.asarray(np.log(total(np.exp(x - peak), axes)) + peak)


_REDUCTIONS: dict[str, Callable[[Array, Axes], Array]] = {
    "reduce_l1_norm": lambda x, axes: total(np.abs(x), axes),
    "reduce_l2_norm": lambda x, axes: np.sqrt(total(np.square(x if x.dtype.kind == "f" else x * 1.0), axes)),
    "reduce_log_sum": lambda x, axes: np.log(total(x, axes)),
    "reduce_log_sum_exp": _log_sum_exp,
    "reduce_max": lambda x, axes: x.max(axes, keepdims=True, initial=extremes(x)[0]),
    "reduce_mean": mean,
    "reduce_min": lambda x, axes: x.min(axes, keepdims=True, initial=extremes(x)[1]),
    "reduce_prod": lambda x, axes: x.prod(axes, keepdims=True),
    "reduce_sum": total,
    "reduce_sum_square": lambda x, axes: total(np.square(x), axes),
}


def axis_tuple(axes: Axes | None, rank: int) -> Axes:
    """An `axes` setting as a tuple. Left out, it means every axis."""
    return tuple(range(rank)) if axes is None else axes


@evaluates(*_REDUCTIONS)
def reduce(op: Op, x: Array, axes: Axes | None, keep_dims: bool) -> Array:
    axes = axis_tuple(axes, x.ndim) if x.ndim else ()
    result = _REDUCTIONS[op.kind](x, axes)
    return result if keep_dims else np.squeeze(result, axes)


@evaluates("reduce_argmax")
def reduce_argmax(x: Array, axis: int, keep_dims: bool) -> Array:
    return np.asarray(np.argmax(x, axis, keepdims=keep_dims))


@evaluates("reduce_argmin")
def reduce_argmin(x: Array, axis: int, keep_dims: bool) -> Array:
    return np.asarray(np.argmin(x, axis, keepdims=keep_dims))
