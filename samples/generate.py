"""Writes the sample programs, with seeded weights: python -m samples.generate [FOLDER]"""

import json
import sys
from pathlib import Path

import numpy as np

from .writer import Writer


def palette():
    """A text classifier with 4-bit and 6-bit palettes, in the attribute form of ios16."""
    w = Writer(opset=16)
    x = w.gather(w.palette(200, 64), indices=w.input("tokens", (1, 12), "int32"), axis=0)
    x = w.layer_norm(x, axes=[-1], gamma=1 + w.normal(64), beta=w.normal(64))
    x = w.gelu(w.linear(x, weight=w.palette(128, 64), bias=w.normal(128)))
    x = w.reduce_mean(w.linear(x, weight=w.palette(64, 128, bits=6), bias=w.normal(64)), axes=[1])
    return w, w.softmax(w.linear(x, weight=w.palette(8, 64)), axis=-1, name="probabilities")


def sparse():
    """A pruned network over a sequence of features."""
    w = Writer()
    x = w.input("features", (1, 24, 50))
    for inputs, outputs, dilation in ((24, 48, 1), (48, 48, 2)):
        weight = w.sparse(outputs, inputs, 3)
        x = w.relu(w.conv(x, weight=weight, bias=w.normal(outputs), pad_type="same", dilations=[dilation]))
    return w, w.conv(x, weight=w.sparse(16, 48, 1, density=0.5), name="scores")


def affine():
    """A picture classifier with an int8 scale for each channel."""
    w = Writer(opset=17)
    x = w.cast(w.mul(w.input("picture", (1, 3, 32, 32), "fp32"), np.float32(1 / 255)), dtype="fp16")
    for inputs, outputs in ((3, 16), (16, 32)):
        x = w.conv(x, weight=w.quantized(outputs, inputs, 3, 3), bias=w.normal(outputs), pad_type="same")
        x = w.max_pool(w.relu(x), kernel_sizes=[2, 2], strides=[2, 2], pad_type="valid")
    x = w.linear(w.reshape(x, shape=[1, -1]), weight=w.quantized(10, 2048, dtype="uint8", offset=True))
    return w, w.cast(x, dtype="fp32", name="logits")


def rms_norm(w, x):
    mean = w.reduce_mean(w.pow(x, 2.0), axes=[-1], keep_dims=True)
    return w.mul(w.mul(x, w.rsqrt(w.add(mean, 1e-3))), 1 + w.normal(x.shape[-1]))


def blockwise():
    """One step of a language model: int4 in blocks of 32, and a key-value cache as its state."""
    w = Writer()
    width, heads, context = 64, 4, 16
    position = w.input("position", (1,), "int32")

    def layer(x, outputs):
        return w.linear(x, weight=w.quantized(outputs, x.shape[-1], dtype="int4", block=32))

    def cached(name, new):
        state = w.input(name, (1, heads, context, width // heads), state=True)
        begin, end = (w.concat(values=[[0, 0], at, [0]], axis=0) for at in (position, w.add(position, 1)))
        whole = w.slice_update(
            w.read_state(input=state), update=new, begin=begin, end=end, end_mask=[True, True, False, True]
        )
        w.write_state(input=state, data=whole, results=0, result=())
        return w.read_state(input=state)

    x = w.gather(w.quantized(100, width, dtype="int4", block=32), indices=w.input("token", (1, 1), "int32"), axis=0)
    normal = rms_norm(w, x)
    q, k, v = (w.reshape(layer(normal, width), shape=[1, heads, 1, -1]) for _ in range(3))
    mask = w.select(cond=w.less_equal(np.arange(context)[None], position), a=0.0, b=-np.inf)
    mixed = w.scaled_dot_product_attention(query=q, key=cached("keys", k), value=cached("values", v), attn_mask=mask)
    x = w.add(x, layer(w.reshape(mixed, shape=[1, 1, width]), width))
    normal = rms_norm(w, x)
    x = w.add(x, layer(w.mul(w.silu(layer(normal, 128)), layer(normal, 128)), width))
    return w, w.identity(layer(rms_norm(w, x), 100), name="logits")


def neural_engine(layers=2, width=64, heads=4, frames=24):
    """An encoder as written for the Neural Engine: B,C,1,S, 1x1 convolutions, a branch per head, norms spelled out."""
    w = Writer()

    def norm(x):
        centred = w.sub(x, w.reduce_mean(x, axes=[1], keep_dims=True))
        variance = w.reduce_mean(w.mul(centred, centred), axes=[1], keep_dims=True)
        unit = w.mul(centred, w.rsqrt(w.add(variance, 1e-3)))
        statistics = {"mean": np.zeros(width), "variance": np.ones(width)}
        return w.batch_norm(unit, **statistics, gamma=1 + w.normal(width), beta=w.normal(width))

    def base(x, outputs):
        return w.conv(x, weight=w.palette(outputs, x.shape[1], 1, 1), bias=w.normal(outputs))

    def with_outliers(x, outputs):
        return w.add(base(x, outputs), w.conv(x, weight=w.sparse(outputs, x.shape[1], 1, 1, density=0.02)))

    def with_adapter(x, outputs):
        down = w.conv(x, weight=w.normal(4, x.shape[1], 1, 1))
        return w.add(base(x, outputs), w.conv(down, weight=w.normal(outputs, 4, 1, 1, scale=0.1)))

    x = w.cast(w.input("frames", (1, width, 1, frames), "fp32"), dtype="fp16")
    for _ in range(layers):
        normal = norm(x)
        q, k, v = (with_adapter(normal, width) for _ in range(3))
        k = w.transpose(k, perm=[0, 3, 2, 1])
        qs, ks, vs = (w.split(t, num_splits=heads, axis=axis, results=heads) for t, axis in ((q, 1), (k, 3), (v, 1)))
        mixed = []
        for q, k, v in zip(qs, ks, vs, strict=True):
            scores = w.mul(w.einsum(values=[k, q], equation="bkhc,bchq->bkhq"), (width // heads) ** -0.5)
            mixed.append(w.einsum(values=[v, w.softmax(scores, axis=1)], equation="bchk,bkhq->bchq"))
        x = w.add(x, with_adapter(w.concat(values=mixed, axis=1), width))
        x = w.add(x, with_outliers(w.gelu(with_outliers(norm(x), 2 * width)), width))
    return w, w.cast(norm(x), dtype="fp32", name="encoded")


COLOURS = {
    "black": (20, 20, 20),
    "white": (240, 240, 240),
    "grey": (128, 128, 128),
    "red": (200, 40, 40),
    "orange": (240, 140, 30),
    "yellow": (240, 220, 50),
    "green": (50, 160, 60),
    "blue": (50, 100, 210),
    "purple": (130, 60, 170),
}


def save_colours(folder):
    """A classifier for the page in `web`. It names the colour that most of a picture is nearest to."""
    w = Writer(dtype="fp32")
    centres, sharpness = np.array(list(COLOURS.values())), 1 / 2000
    weight, bias = 2 * sharpness * centres[..., None, None], -sharpness * np.square(centres).sum(1)
    nearness = w.conv(w.input("image", (1, 3, 64, 64)), weight=weight, bias=bias)
    w.save(folder, w.reduce_mean(w.softmax(nearness, axis=1), axes=[2, 3], name="classLabel_probs"))
    described = {
        "shortDescription": "Names the main colour of a picture.",
        "inputSchema": [{"name": "image", "type": "Image", "colorspace": "RGB", "height": "64", "width": "64"}],
        "outputSchema": [{"name": "classLabel", "type": "String"}, {"name": "classLabel_probs", "type": "Dictionary"}],
        "classLabels": list(COLOURS),
    }
    (folder / "metadata.json").write_bytes(json.dumps([described], indent=2).encode() + b"\n")


SAMPLES = (palette, sparse, affine, blockwise, neural_engine)


def generate(folder):
    for sample in SAMPLES:
        writer, output = sample()
        writer.save(Path(folder, f"{sample.__name__}.mlmodelc"), output)
    save_colours(Path(folder, "web", "Colours.mlmodelc"))


if __name__ == "__main__":
    generate(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent)
