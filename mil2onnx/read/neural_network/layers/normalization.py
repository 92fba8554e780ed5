"""Normalisations."""

from collections.abc import Sequence
from typing import Any

from ....mil.ir import Value
from ..builder import LayerBuilder
from ..problems import need
from ..registry import translates
from ..weights import weight


@translates("batchnorm")
def batchnorm(b: LayerBuilder, p: Any, x: Value) -> Value:
    def vector(name: str) -> Value:
        return weight(b, getattr(p, name), [p.channels], name=name)

    def normalized(images: Value) -> Value:
        affine = {"gamma": vector("gamma"), "beta": vector("beta"), "epsilon": p.epsilon or 1e-5}
        if not p.computeMeanVar:
            return b.op("batch_norm", x=images, mean=vector("mean"), variance=vector("variance"), **affine)
        if p.instanceNormalization or images.shape[0] == 1:
            return b.op("instance_norm", x=images, **affine)
        standardized = _standardized(b, images, (0, 2, 3), p.epsilon or 1e-5)
        scaled = b.binary("mul", standardized, b.expand(vector("gamma"), [1, 2]))
        return b.binary("add", scaled, b.expand(vector("beta"), [1, 2]))

    return b.on_images(x, normalized)


@translates("mvn")
def mean_variance(b: LayerBuilder, p: Any, x: Value) -> Value:
    axes = (-3, -2, -1) if p.acrossChannels else (-2, -1)
    if p.normalizeVariance:
        return _standardized(b, x, axes, p.epsilon or 1e-6)
    return b.binary("sub", x, b.op("reduce_mean", x=x, axes=axes, keep_dims=True))


def _standardized(b: LayerBuilder, x: Value, axes: Sequence[int], epsilon: float) -> Value:
    """Axes of size 1 are left out, so that a norm along one axis is seen as that."""
    longer_axes = [axis for axis in axes if x.shape[b.axis(x, axis)] != 1]
    return b.op("layer_norm", x=x, axes=longer_axes or axes, epsilon=epsilon)


@translates("layerNormalization")
def layer_normalization(b: LayerBuilder, p: Any, x: Value) -> Value:
    shape = p.normalizedShape
    need(shape, "the normalised shape is empty")
    gamma, beta = weight(b, p.gamma, shape, name="gamma"), weight(b, p.beta, shape, name="beta")
    return b.op("layer_norm", x=x, axes=range(-len(shape), 0), gamma=gamma, beta=beta, epsilon=p.eps)


@translates("l2normalize")
def l2_normalize(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op("l2_norm", x=x, epsilon=p.epsilon or 1e-6)


@translates("lrn")
def local_response(b: LayerBuilder, p: Any, x: Value) -> Value:
    need(p.localSize, "the window is empty")
    settings = {"size": p.localSize, "alpha": p.alpha, "beta": p.beta, "k": p.k or 1.0}
    return b.on_images(x, lambda images: b.op("local_response_norm", x=images, **settings))
