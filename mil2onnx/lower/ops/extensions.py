"""The ops that passes add."""

from ..graph import Graph, Tensor
from ..helpers.rounding import rounded
from ..helpers.views import along
from ..registry import lowers
from ..weights.embedding import picked_rows


@lowers("rms_norm")
def rms_norm(g: Graph, x: Tensor, gamma: Tensor | None, axis: int, epsilon: float) -> Tensor:
    # Spelled exactly as ONNX Runtime fuses it. RMSNormalization itself needs opset 23.
    mean = g.ReduceMean(g.Pow(x, g.like(x, 2)), [-1 if axis == x.rank - 1 else axis], keepdims=1)
    normalized = g.Div(x, g.Sqrt(g.Add(mean, g.like(x, epsilon))))
    return normalized if gamma is None else g.Mul(normalized, along(g, gamma, axis, x.rank))


@lowers("round_to")
def round_to(g: Graph, x: Tensor, dtype: str) -> Tensor:
    return rounded(g, x, dtype)


@lowers("embedding")
def embedding(g: Graph, x: Tensor, indices: Tensor) -> Tensor:
    return picked_rows(g, x, indices)
