"""The ops that passes add."""

from ..graph import Graph, Tensor
from ..helpers.views import along
from ..registry import lowers
from ..weights.embedding import picked_rows

_FP16_MAX_ROUNDED = 65520.0  # the smallest number that rounds to infinity


@lowers("rms_norm")
def rms_norm(g: Graph, x: Tensor, gamma: Tensor | None, axis: int, epsilon: float) -> Tensor:
    # Spelled exactly as ONNX Runtime fuses it. RMSNormalization itself needs opset 23.
    mean = g.ReduceMean(g.Pow(x, g.like(x, 2)), [-1 if axis == x.rank - 1 else axis], keepdims=1)
    normalized = g.Div(x, g.Sqrt(g.Add(mean, g.like(x, epsilon))))
    return normalized if gamma is None else g.Mul(normalized, along(g, gamma, axis, x.rank))


@lowers("round_fp16")
def round_fp16(g: Graph, x: Tensor) -> Tensor:
    # Runtimes remove a pair of Casts, so this rounds to the spacing of fp16 values by arithmetic.
    size = g.Abs(x)
    powers = g.like(x, [2.0**exponent for exponent in range(-14, 16)])
    below = g.Where(g.GreaterOrEqual(g.Unsqueeze(size, [-1]), powers), powers, g.like(x, 2.0**-14))
    spacing = g.Mul(g.ReduceMax(below, [-1], keepdims=0), g.like(x, 2.0**-10))
    rounded = g.Mul(g.Round(g.Div(x, spacing)), spacing)
    return g.Where(g.GreaterOrEqual(size, g.like(x, _FP16_MAX_ROUNDED)), g.Mul(x, g.like(x, float("inf"))), rounded)


@lowers("embedding")
def embedding(g: Graph, x: Tensor, indices: Tensor) -> Tensor:
    return picked_rows(g, x, indices)
