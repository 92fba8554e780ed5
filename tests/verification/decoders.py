"""Small language models with seeded weights, in the forms that exporters give them."""

import numpy as np

from samples.writer import Writer

from .models import ranges


def _rms_norm(w, x):
    mean = w.reduce_mean(w.mul(x, x), axes=[-1], keep_dims=True)
    return w.mul(w.mul(x, w.rsqrt(w.add(mean, 1e-5))), 1 + w.normal(x.shape[-1]))


def _layer(w, x, outputs):
    return w.linear(x, weight=w.quantized(outputs, x.shape[-1], dtype="int4", block=32))


def _body(w, tokens, attend, vocabulary, width, layers):
    """`attend(layer, query, key, value)` mixes the positions."""
    x = w.gather(w.normal(vocabulary, width, scale=1), indices=tokens, axis=0)
    for layer in range(layers):
        normed = _rms_norm(w, x)
        x = w.add(x, _layer(w, attend(layer, *(_layer(w, normed, width) for _ in range(3))), width))
        normed = _rms_norm(w, x)
        x = w.add(x, _layer(w, w.mul(w.silu(_layer(w, normed, 2 * width)), _layer(w, normed, 2 * width)), width))
    return w.linear(_rms_norm(w, x), weight=w.normal(vocabulary, width, scale=3 / width**0.5), name="c")


def stateful_decoder(folder, context=4096, vocabulary=96, width=32, layers=2, one_token=False):
    """Tokens `a` and a causal mask `b`, whose width says where they go in two stacked caches. The logits are `c`."""
    w, count = Writer(), 1 if one_token else None
    tokens, mask = w.input("a", (1, count), "int32"), w.input("b", (1, count, None))
    caches = [w.input(name, (layers, context, width), state=True) for name in ("keys", "values")]
    most = 1 if one_token else context
    w.attributes = ranges(a=([1, 1], [[1, 1], [1, most]]), b=([1, 1, 1], [[1, 1], [1, most], [1, context]]))
    sizes = w.shape(mask, like="int32")
    stop = w.slice_by_size(sizes, begin=[2], size=[1])
    start = w.sub(stop, w.slice_by_size(sizes, begin=[1], size=[1]))
    positions = w.range_1d(start=w.squeeze(start), end=w.squeeze(stop), step=1, like="int32", result=(count,))
    column = w.expand_dims(w.cast(positions, dtype="fp16"), axes=[1])
    angles = w.matmul(column, np.geomspace(1, 1e-3, width)[None])
    cos, sin = w.cos(angles), w.sin(angles)

    def rotated(x):
        return w.add(w.mul(x, cos), w.mul(w.reverse(x, axes=[-1]), sin))

    def remembered(state, layer, rows):
        end = w.concat(values=[[layer + 1], stop, [width]], axis=0)
        begin = w.concat(values=[[layer], start, [0]], axis=0)
        whole = w.slice_update(w.read_state(input=state), update=rows, begin=begin, end=end)
        w.write_state(input=state, data=whole, results=0)
        return w.slice_by_index(w.read_state(input=state), begin=[layer, 0, 0], end=end, result=(1, None, width))

    def attend(layer, query, key, value):
        keys, values = remembered(caches[0], layer, rotated(key)), remembered(caches[1], layer, value)
        return w.scaled_dot_product_attention(query=rotated(query), key=keys, value=values, attn_mask=mask)

    return w.save(folder / "decoder.mlmodelc", _body(w, tokens, attend, vocabulary, width, layers))


def fixed_decoder(folder, length=12, vocabulary=96, width=32, layers=2, is_causal=True):
    """Tokens `a` and a padding mask `b`, with no cache."""
    w = Writer()
    tokens, padding = w.input("a", (1, length), "int32"), w.input("b", (1, length), "int32")
    mask = w.expand_dims(w.mul(w.sub(1.0, w.cast(padding, dtype="fp16")), -1e4), axes=[1])
    mask = w.add(mask, np.triu(np.full((1, length, length), -1e4 if is_causal else 0.0), 1))

    def attend(layer, query, key, value):
        return w.scaled_dot_product_attention(query=query, key=key, value=value, attn_mask=mask)

    return w.save(folder / "decoder.mlmodelc", _body(w, tokens, attend, vocabulary, width, layers))
