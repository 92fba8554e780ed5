"""Gathers and scatters."""

import math
from typing import Any

import numpy as np

from ...mil.ir import Op
from ...mil.types import Array
from ..interpreter import Machine
from ..registry import evaluates
from ..values import along, expect_shape, positions

_COMBINE = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


def _leading(shape: tuple[int, ...], rank: int) -> list[Array]:
    """Indices that walk the first axes of a result of rank `rank`."""
    return [along(np.arange(size), axis, rank) for axis, size in enumerate(shape)]


def _along_axis(x: Array, indices: Array, axis: int, validate: bool) -> tuple[Array, ...]:
    index = _leading(indices.shape, indices.ndim)
    index[axis] = positions(indices, x.shape[axis], validate)
    return tuple(index)


def _coordinates(x: Array, indices: Array, batch_dims: int, validate: bool) -> tuple[Array, ...]:
    expect_shape("indices", indices, *x.shape[:batch_dims], *indices.shape[batch_dims:])
    picked = [positions(indices[..., k], x.shape[batch_dims + k], validate) for k in range(indices.shape[-1])]
    return (*_leading(x.shape[:batch_dims], indices.ndim - 1), *picked)


@evaluates("gather")
def gather(x: Array, indices: Array, axis: int, batch_dims: int, validate_indices: bool) -> Array:
    indices = positions(indices, x.shape[axis], validate_indices)
    if batch_dims == 0:
        return x.take(indices, axis)
    axis %= x.ndim
    batch, picks = math.prod(x.shape[:batch_dims]), indices.shape[batch_dims:]
    expect_shape("indices", indices, *x.shape[:batch_dims], *picks)
    rows = x.reshape(batch, math.prod(x.shape[batch_dims:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :]))
    taken = np.take_along_axis(rows, indices.reshape(batch, 1, math.prod(picks), 1), 2)
    return taken.reshape(x.shape[:axis] + picks + x.shape[axis + 1 :])


@evaluates("gather_along_axis")
def gather_along_axis(x: Array, indices: Array, axis: int, validate_indices: bool) -> Array:
    return x[_along_axis(x, indices, axis, validate_indices)]


@evaluates("gather_nd")
def gather_nd(x: Array, indices: Array, batch_dims: int, validate_indices: bool) -> Array:
    return x[_coordinates(x, indices, batch_dims, validate_indices)]


def _scattered(op: Op, machine: Machine, data: Array, index: Any, updates: Array, mode: str) -> Array:
    combine = _COMBINE.get(mode)
    expect_shape("updates", updates, *data[index].shape)
    # Integers are divided as reals, and truncated once at the end.
    divides_integers = combine is np.divide and data.dtype.kind != "f"
    result = data.astype(np.float64) if divides_integers else machine.writable(op, "data", data)
    if combine is None:
        result[index] = updates
    else:
        combine.at(result, index, updates)
    return result


@evaluates("scatter")
def scatter(
    op: Op, machine: Machine, data: Array, indices: Array, updates: Array, axis: int, mode: str, validate_indices: bool
) -> Array:
    picked = positions(indices, data.shape[axis], validate_indices)
    return _scattered(op, machine, data, (slice(None),) * (axis % data.ndim) + (picked,), updates, mode)


@evaluates("scatter_along_axis")
def scatter_along_axis(
    op: Op, machine: Machine, data: Array, indices: Array, updates: Array, axis: int, mode: str, validate_indices: bool
) -> Array:
    return _scattered(op, machine, data, _along_axis(data, indices, axis, validate_indices), updates, mode)


@evaluates("scatter_nd")
def scatter_nd(
    op: Op, machine: Machine, data: Array, indices: Array, updates: Array, mode: str, validate_indices: bool
) -> Array:
    return _scattered(op, machine, data, _coordinates(data, indices, 0, validate_indices), updates, mode)
