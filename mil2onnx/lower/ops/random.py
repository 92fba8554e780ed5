"""Random numbers. They follow MIL's distributions, but not the sequence that Core ML draws for a seed."""

from ...mil.ir import Op
from .. import workarounds
from ..graph import Graph, Tensor
from ..helpers.sizes import product, size_of, sizes_of
from ..helpers.views import reshaped
from ..registry import lowers
from .tensor import requested_shape


def _seed(seed: int) -> float | None:
    return None if seed == -1 else float(seed)


def _template(g: Graph, op: Op, shape: Tensor) -> Tensor:
    return g.Expand(g.const(0, "fp32"), requested_shape(g, op, shape))


@lowers("random_uniform")
def random_uniform(g: Graph, op: Op, shape: Tensor, low: float, high: float, seed: int) -> Tensor:
    draws = g.RandomUniformLike(_template(g, op, shape), seed=_seed(seed))
    return workarounds.from_standard_draws(g, draws, high - low, low)


@lowers("random_normal")
def random_normal(g: Graph, op: Op, shape: Tensor, mean: float, stddev: float, seed: int) -> Tensor:
    draws = g.RandomNormalLike(_template(g, op, shape), seed=_seed(seed))
    return workarounds.from_standard_draws(g, draws, stddev, mean)


@lowers("random_bernoulli")
def random_bernoulli(g: Graph, op: Op, shape: Tensor, prob: float, seed: int) -> Tensor:
    return g.Less(random_uniform(g, op, shape, 0, 1, seed), g.const(prob, "fp32"))


@lowers("random_categorical")
def random_categorical(g: Graph, x: Tensor, mode: str, size: int, seed: int) -> Tensor:
    logits = g.Log(x) if mode == "probs" else x
    leading = sizes_of(g, x, range(x.rank - 1))
    rows = reshaped(g, logits, [product(leading), size_of(g, x, -1)])
    return reshaped(g, workarounds.drawn_classes(g, rows, size, _seed(seed)), [*leading, size])
