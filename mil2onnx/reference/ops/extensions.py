"""The ops that passes add, so that the interpreter can check each pass."""

import numpy as np

from ...mil.types import Array
from ..registry import evaluates
from ..values import along, nearest
from .activation import softmax
from .linear import product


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


@evaluates("update_cache")
def update_cache(x: Array, entries: Array, positions: Array, axis: int, layers: tuple[int, ...]) -> Array:
    places = [np.arange(size) for size in x.shape[:axis]]
    if layers:
        places[0] = np.array(layers)
    result = x.copy()
    result[np.ix_(*places, positions)] = entries
    return result


@evaluates("rotary")
def rotary(x: Array, cos: Array, sin: Array, interleaved: bool) -> Array:
    pairs = cos.shape[-1]
    first = slice(0, None, 2) if interleaved else slice(pairs)
    second = slice(1, None, 2) if interleaved else slice(pairs, None)
    result = np.empty(np.broadcast_shapes(x.shape, (*cos.shape[:-1], 1), (*sin.shape[:-1], 1)), x.dtype)
    result[..., first] = x[..., first] * cos - x[..., second] * sin
    result[..., second] = x[..., second] * cos + x[..., first] * sin
    return result


@evaluates("attention")
def attention(
    query: Array,
    keys: Array,
    values: Array,
    mask: Array | None,
    scale: float,
    past_keys: Array | None,
    past_values: Array | None,
    key_positions: Array,
    value_positions: Array,
    group_size: int,
    cos: Array | None,
    sin: Array | None,
    interleaved: bool,
) -> Array:
    if cos is not None and sin is not None:
        query, keys = (rotary(x, cos, sin, interleaved) for x in (query, keys))
    if past_keys is not None and past_values is not None:
        keys = _remembered(past_keys, keys, key_positions).repeat(group_size, axis=1)
        values = _remembered(past_values, values, value_positions).repeat(group_size, axis=1)
    return _attended(query, keys, values, scale, mask)


def _remembered(past: Array, new: Array, positions: Array) -> Array:
    return update_cache(past.reshape((1, 1, *past.shape)[-4:]), new, positions, axis=2, layers=())


def _attended(query: Array, keys: Array, values: Array, scale: float, mask: Array | None) -> Array:
    scores = product(query, keys.swapaxes(-1, -2)) * np.float32(scale)
    return product(softmax(scores if mask is None else scores + mask, -1), values)


@evaluates("cached_attention")
def cached_attention(
    parts: tuple[Array, ...],
    past_keys: Array,
    past_values: Array,
    total: Array,
    cos: Array | None,
    sin: Array | None,
    heads: int,
    scale: float,
    interleaved: bool,
) -> list[Array]:
    _, groups, _, width = past_keys.shape
    (joined,) = np.concatenate(parts, axis=-1)
    stop = total.item()
    start = stop - len(joined)
    by_head = joined.reshape(len(joined), heads + 2 * groups, width).transpose(1, 0, 2)
    query, key, value = np.split(by_head, [heads, heads + groups])
    if cos is not None and sin is not None:
        query, key = (rotary(x, cos[start:stop], sin[start:stop], interleaved) for x in (query, key))
    keys = np.concatenate([past_keys[0, :, :start], key], axis=1)
    values = np.concatenate([past_values[0, :, :start], value], axis=1)

    mask = np.where(np.arange(stop) > np.arange(start, stop)[:, None], np.float32(-np.inf), np.float32(0))
    mixed = _attended(query, keys.repeat(heads // groups, axis=0), values.repeat(heads // groups, axis=0), scale, mask)
    return [mixed.transpose(1, 0, 2).reshape(1, len(joined), heads * width), keys[None], values[None]]
