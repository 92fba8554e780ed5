"""Normalizations."""

from collections.abc import Sequence

from ..graph import Graph, Tensor
from ..helpers.arithmetic import scaled, shifted
from ..helpers.sizes import Size, product, size_of, sizes_of
from ..helpers.views import filled, inverse, normalized, reshaped, transposed
from ..helpers.windows import Window
from ..registry import lowers
from .pool import pooled


def _or_filled(g: Graph, given: Tensor | None, sizes: Sequence[Size], value: float) -> Tensor:
    return filled(g, sizes, value) if given is None else given


@lowers("batch_norm")
def batch_norm(
    g: Graph, x: Tensor, mean: Tensor, variance: Tensor, gamma: Tensor | None, beta: Tensor | None, epsilon: float
) -> Tensor:
    channels = sizes_of(g, mean)
    gamma, beta = _or_filled(g, gamma, channels, 1), _or_filled(g, beta, channels, 0)
    return g.BatchNormalization(x, gamma, beta, mean, variance, epsilon=float(epsilon))


@lowers("instance_norm")
def instance_norm(g: Graph, x: Tensor, gamma: Tensor | None, beta: Tensor | None, epsilon: float) -> Tensor:
    channels = [size_of(g, x, 1)]
    gamma, beta = _or_filled(g, gamma, channels, 1), _or_filled(g, beta, channels, 0)
    return g.InstanceNormalization(x, gamma, beta, epsilon=float(epsilon))


@lowers("layer_norm")
def layer_norm(
    g: Graph, x: Tensor, axes: tuple[int, ...] | None, gamma: Tensor | None, beta: Tensor | None, epsilon: float
) -> Tensor:
    listed = normalized(axes, x.rank)
    order = [axis for axis in range(x.rank) if axis not in listed] + listed
    sizes = sizes_of(g, x, listed)
    gamma, beta = (p if p is None or p.rank == len(sizes) else reshaped(g, p, sizes) for p in (gamma, beta))
    x = transposed(g, x, order)
    result = g.LayerNormalization(x, _or_filled(g, gamma, sizes, 1), beta, axis=-len(listed), epsilon=float(epsilon))
    return transposed(g, result.shaped(x.shape), inverse(order))


@lowers("l2_norm")
def l2_norm(g: Graph, x: Tensor, epsilon: float) -> Tensor:
    squares = g.ReduceSumSquare(x, range(x.rank)[-3:], keepdims=1)
    return g.Div(x, g.Sqrt(shifted(g, squares, epsilon)))


@lowers("local_response_norm")
def local_response_norm(g: Graph, x: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
    # ONNX Runtime's LRN takes nothing else.
    if x.rank == 4 and size % 2 == 1 and alpha > 0 and beta > 0:
        return g.LRN(x, size=size, alpha=float(alpha), beta=float(beta), bias=float(k))
    batch, channels, *rest = sizes = sizes_of(g, x)
    squares = reshaped(g, g.Mul(x, x), [batch, 1, channels, product(rest)])
    window = Window([size, 1], [1, 1], [1, 1], "valid", [0] * 4)
    means = pooled(g, "AveragePool", squares, window, [size // 2, 0], [(size - 1) // 2, 0], 0, count_include_pad=1)
    return g.Div(x, g.Pow(shifted(g, scaled(g, reshaped(g, means, sizes), alpha), k), g.like(x, beta)))
