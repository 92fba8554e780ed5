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
    key_positions: Array | None,
    value_positions: Array | None,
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


@evaluates("fused_attention")
def fused_attention(
    query: Array, keys: Array, values: Array, mask: Array | None, scale: float, head_axis: int
) -> Array:
    query, keys, values = (x.swapaxes(1, head_axis) for x in (query, keys, values))
    keys, values = (x.repeat(query.shape[1] // x.shape[1], axis=1) for x in (keys, values))
    return _attended(query, keys, values, scale, mask).swapaxes(1, head_axis)


def _remembered(past: Array, new: Array, positions: Array | None) -> Array:
    past = past.reshape((1, 1, *past.shape)[-4:])
    return np.concatenate([past, new], axis=2) if positions is None else update_cache(past, new, positions, 2, ())


def _attended(query: Array, keys: Array, values: Array, scale: float, mask: Array | None) -> Array:
    scores = product(query, keys.swapaxes(-1, -2)) * np.float32(scale)
    return product(softmax(scores if mask is None else scores + mask, -1), values)


@evaluates("cached_attention")
def cached_attention(
    parts: tuple[Array, ...],
    past_keys: Array,
    past_values: Array,
    totals: Array,
    longest: Array,
    cos: Array | None,
    sin: Array | None,
    heads: int,
    window: int,
    scale: float,
    interleaved: bool,
) -> list[Array]:
    _, groups, _, width = past_keys.shape
    joined = np.concatenate(parts, axis=-1)
    texts, count, _ = joined.shape
    by_head = joined.reshape(texts, count, heads + 2 * groups, width).transpose(0, 2, 1, 3)
    query, key, value = np.split(by_head, [heads, heads + groups], axis=1)
    positions = np.maximum(totals - count, 0)[:, None] + np.arange(count)
    if cos is not None and sin is not None:
        query, key = (rotary(x, cos[positions[:, None]], sin[positions[:, None]], interleaved) for x in (query, key))
    caches = []
    for past, new in ((past_keys, key), (past_values, value)):
        caches.append(np.pad(past, [(0, 0), (0, 0), (0, max(longest.item() - past.shape[2], 0)), (0, 0)]))
        np.put_along_axis(caches[-1], positions[:, None, :, None], new, axis=2)

    ages = positions[:, None, :, None] - np.arange(caches[0].shape[2])
    mask = np.where((ages >= 0) & (ages < (window or np.inf)), np.float32(0), np.float32(-np.inf))
    keys, values = (cache.repeat(heads // groups, axis=1) for cache in caches)
    mixed = _attended(query, keys, values, scale, mask)
    return [mixed.transpose(0, 2, 1, 3).reshape(texts, count, heads * width), *caches]
