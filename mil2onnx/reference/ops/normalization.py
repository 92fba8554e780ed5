"""Normalizations."""

import numpy as np

from ...errors import RunError
from ...mil.types import Array
from ..registry import evaluates
from ..values import per_channel
from .reduction import Axes, axis_tuple, mean, total


def _standardized(x: Array, axes: Axes, epsilon: float) -> Array:
    if not all(x.shape[axis] for axis in axes):
        raise RunError(f"has no elements to normalise in the shape {list(x.shape)}")
    centered = x - mean(x, axes)
    return np.asarray(centered / np.sqrt(mean(centered * centered, axes) + epsilon))


def _affine(x: Array, gamma: Array | None, beta: Array | None, axes: Axes) -> Array:
    shape = [1] * x.ndim
    for axis in axes:
        shape[axis] = x.shape[axis]
    x = x if gamma is None else x * gamma.reshape(shape)
    return x if beta is None else x + beta.reshape(shape)


@evaluates("batch_norm")
def batch_norm(
    x: Array, mean: Array, variance: Array, gamma: Array | None, beta: Array | None, epsilon: float
) -> Array:
    mean, variance = per_channel("mean", mean, x), per_channel("variance", variance, x)
    return _affine((x - mean) / np.sqrt(variance + epsilon), gamma, beta, (1,))


@evaluates("instance_norm")
def instance_norm(x: Array, gamma: Array | None, beta: Array | None, epsilon: float) -> Array:
    return _affine(_standardized(x, tuple(range(2, x.ndim)), epsilon), gamma, beta, (1,))


@evaluates("layer_norm")
def layer_norm(x: Array, axes: Axes | None, gamma: Array | None, beta: Array | None, epsilon: float) -> Array:
    axes = axis_tuple(axes, x.ndim)
    return _affine(_standardized(x, axes, epsilon), gamma, beta, axes)


@evaluates("l2_norm")
def l2_norm(x: Array, epsilon: float) -> Array:
    return x / np.sqrt(total(x * x, tuple(range(x.ndim))[-3:]) + epsilon)


@evaluates("local_response_norm")
def local_response_norm(x: Array, size: int, alpha: float, beta: float, k: float) -> Array:
    # An even window reaches further back than forward, as in PyTorch, which Apple's tests compare with.
    squares = np.pad(x * x, [(0, 0), (size // 2, (size - 1) // 2)] + [(0, 0)] * (x.ndim - 2))
    nearby = sum(squares[:, start : start + x.shape[1]] for start in range(size))
    return np.asarray(x / (k + alpha / size * nearby) ** beta)
