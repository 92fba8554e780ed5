"""The ops that passes add, so that the interpreter can check each pass."""

import numpy as np

from ...mil.types import Array
from ..registry import evaluates
from ..values import along, nearest


@evaluates("rms_norm")
def rms_norm(x: Array, gamma: Array | None, axis: int, epsilon: float) -> Array:
    normalized: Array = x / np.sqrt(np.mean(np.square(x), axis=axis, keepdims=True) + np.float32(epsilon))
    return normalized if gamma is None else normalized * along(gamma, axis, x.ndim)


@evaluates("round_to")
def round_to(x: Array, dtype: str) -> Array:
    return nearest(x, dtype)


@evaluates("embedding")
def embedding(x: Array, indices: Array) -> Array:
    return np.take(x, indices, axis=0)
