"""A small Whisper with the files, signatures and decoder that WhisperKit gives one, and the same in plain NumPy.

The spectrogram has no mel filters, and the encoder is one convolution: only their inputs and outputs matter here.
"""

import functools

import numpy as np

from samples.writer import Writer

SAMPLES, FRAMES, BINS, WIDTH, HEADS, LAYERS, VOCABULARY, CONTEXT = 640, 40, 8, 64, 2, 2, 50, 256
_HOP, _HEAD_WIDTH = SAMPLES // FRAMES, WIDTH // HEADS
_KINDS, _ROLES = ("self", "cross"), ("query", "key", "value", "mix")


@functools.cache
def _weights():
    shapes = {"filters": (BINS, _HOP), "encoder": (WIDTH, BINS), "head": (VOCABULARY, WIDTH)}
    shapes |= {(layer, kind, role): (WIDTH, WIDTH) for layer in range(LAYERS) for kind in _KINDS for role in _ROLES}
    random = np.random.default_rng(0)
    weights = {key: random.standard_normal(shape) * 1.5 / shape[1] ** 0.5 for key, shape in shapes.items()}
    weights["tokens"], weights["positions"] = (random.standard_normal((rows, WIDTH)) for rows in (VOCABULARY, CONTEXT))
    return {key: weight.astype(np.float16) for key, weight in weights.items()}


def _conv(w, x, key, name=None):
    return w.conv(x, weight=_weights()[key][:, :, None, None], name=name)


def save(folder):
    w = Writer(opset=16)
    audio = w.reshape(w.input("audio", [SAMPLES]), shape=[1, 1, -1])
    power = w.square(w.conv(audio, weight=_weights()["filters"][:, None], strides=[_HOP]))
    features = w.expand_dims(w.log(w.add(power, 1.0)), axes=[2], name="melspectrogram_features")
    w.save(folder / "MelSpectrogram.mlmodelc", features)

    w = Writer(opset=16)
    features = w.input("melspectrogram_features", [1, BINS, 1, FRAMES])
    w.save(folder / "AudioEncoder.mlmodelc", _conv(w, features, "encoder", "encoder_output_embeds"))

    w = Writer(opset=16)
    w.save(folder / "TextDecoder.mlmodelc", *_decoder(w))
    return folder


def _attention(w, query, key, value, mask=None):
    """The result, and the probabilities."""
    query, key, value = (w.reshape(x, shape=[1, HEADS, _HEAD_WIDTH, -1]) for x in (query, key, value))
    scores = w.matmul(w.mul(query, _HEAD_WIDTH**-0.5), key, transpose_x=True)
    shares = w.softmax(scores if mask is None else w.add(scores, mask), axis=3)
    return w.reshape(w.matmul(value, shares, transpose_y=True), shape=[1, WIDTH, 1, -1]), shares


def _decoder(w):
    token, position = (w.input(name, [1], "int32") for name in ("input_ids", "cache_length"))
    x = w.add(w.gather(_weights()["tokens"], indices=token), w.gather(_weights()["positions"], indices=position))
    x = w.expand_dims(x, axes=[2, 3])
    audio = w.input("encoder_output_embeds", [1, WIDTH, 1, FRAMES])
    write, padding = (
        w.expand_dims(w.input(name, [1, CONTEXT]), axes=[1, 2])
        for name in ("kv_cache_update_mask", "decoder_key_padding_mask")
    )
    caches, updates = {}, {"key": [], "value": []}
    for role in updates:
        cache = w.input(f"{role}_cache", [1, LAYERS * WIDTH, 1, CONTEXT])
        caches[role] = w.split(cache, split_sizes=[WIDTH] * LAYERS, axis=1, results=LAYERS)

    def blended(layer, role, normed):
        entry = _conv(w, normed, (layer, "self", role))
        updates[role].append(entry)
        return w.add(w.mul(caches[role][layer], w.sub(1.0, write)), w.mul(entry, write))

    for layer in range(LAYERS):
        normed = w.layer_norm(x, axes=[1])
        key, value = (blended(layer, role, normed) for role in updates)
        mixed, _ = _attention(w, _conv(w, normed, (layer, "self", "query")), key, value, padding)
        x = w.add(x, _conv(w, mixed, (layer, "self", "mix")))
        key, value = (_conv(w, audio, (layer, "cross", role)) for role in updates)
        mixed, shares = _attention(w, _conv(w, w.layer_norm(x, axes=[1]), (layer, "cross", "query")), key, value)
        x = w.add(x, _conv(w, mixed, (layer, "cross", "mix")))
    rows = w.transpose(w.squeeze(w.layer_norm(x, axes=[1]), axes=[2]), perm=[0, 2, 1])
    return [
        w.linear(rows, weight=_weights()["head"], name="logits"),
        *(w.concat(values=entries, axis=1, name=f"{role}_cache_updates") for role, entries in updates.items()),
        w.reduce_mean(shares, axes=[1, 2], name="alignment_heads_weights"),
    ]


def logits(samples, tokens):
    """After each token, with no cache."""
    weights = _weights()
    frames = np.pad(samples, (0, SAMPLES - len(samples))).reshape(FRAMES, _HOP)
    audio = np.log1p((frames @ weights["filters"].T) ** 2) @ weights["encoder"].T

    def norm(x):
        return (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)

    def attention(layer, kind, x, source, is_seen):
        query, key, value = (
            np.stack(np.hsplit(rows @ weights[layer, kind, role].T, HEADS))
            for role, rows in (("query", x), ("key", source), ("value", source))
        )
        shares = is_seen * np.exp(query @ key.swapaxes(1, 2) / _HEAD_WIDTH**0.5)
        return np.hstack(shares @ value / shares.sum(-1, keepdims=True)) @ weights[layer, kind, "mix"].T

    x = weights["tokens"][tokens].astype(float) + weights["positions"][: len(tokens)]
    for layer in range(LAYERS):
        x = x + attention(layer, "self", norm(x), norm(x), np.tri(len(tokens)))
        x = x + attention(layer, "cross", norm(x), audio, True)
    return norm(x) @ weights["head"].T
