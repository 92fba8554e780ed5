"""Models that cost enough for the verifier to save on trials and on its search."""

from samples.writer import Writer

from ..verification.decoders import stateful_decoder


def encoder(folder, windows=64, length=128, width=512, heads=8, layers=6):
    """A transformer whose one trial is beyond `budgets.LARGE_WORK`."""
    w = Writer(dtype="fp32")

    def layer(x, outputs):
        return w.linear(x, weight=w.quantized(outputs, x.shape[-1]), bias=w.normal(outputs))

    def norm(x):
        return w.layer_norm(x, axes=[-1], gamma=1 + w.normal(width), beta=w.normal(width))

    def by_head(x):
        return w.transpose(w.reshape(x, shape=[windows, length, heads, -1]), perm=[0, 2, 1, 3])

    x = layer(w.input("frames", (windows, length, 32)), width)
    for _ in range(layers):
        normed = norm(x)
        query, key, value = (by_head(layer(normed, width)) for _ in range(3))
        weights = w.softmax(w.mul(w.matmul(query, key, transpose_y=True), (width / heads) ** -0.5), axis=-1)
        mixed = w.reshape(w.transpose(w.matmul(weights, value), perm=[0, 2, 1, 3]), shape=[windows, length, width])
        x = w.add(x, layer(mixed, width))
        x = w.add(x, layer(w.relu(layer(norm(x), 2 * width)), width))
    return w.save(folder / "encoder.mlmodelc", layer(norm(x), 32))


def decoder(folder):
    """A language model beyond `work.CHEAP_WORK`, whose caches are beyond `bounds.MOST_UNPATTERNED`."""
    return stateful_decoder(folder, context=1024, vocabulary=4096, width=768, layers=10)
