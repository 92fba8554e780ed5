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


@evaluates("put_rows")
def put_rows(x: Array, rows: Array, positions: Array, axis: int, layers: tuple[int, ...]) -> Array:
    places = [np.arange(size) for size in x.shape[:axis]]
    if layers:
        places[0] = np.array(layers)
    result = x.copy()
    result[np.ix_(*places, positions)] = rows
    return result


@evaluates("pad_to")
def pad_to(x: Array, size: int) -> Array:
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, size - x.shape[-1])])


@evaluates("rotary")
def rotary(x: Array, cos: Array, sin: Array, interleaved: bool) -> Array:
    pairs = cos.shape[-1]
    first = slice(0, None, 2) if interleaved else slice(pairs)
    second = slice(1, None, 2) if interleaved else slice(pairs, None)
    result = np.empty(np.broadcast_shapes(x.shape, (*cos.shape[:-1], 1), (*sin.shape[:-1], 1)), x.dtype)
    result[..., first] = x[..., first] * cos - x[..., second] * sin
    result[..., second] = x[..., second] * cos + x[..., first] * sin
    return result
