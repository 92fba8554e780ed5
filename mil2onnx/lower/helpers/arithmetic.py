"""Arithmetic with a number, which adds no node when nothing changes."""

from ..graph import Graph, Tensor


def scaled(g: Graph, x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else g.Mul(x, g.like(x, factor)).shaped(x.shape)


def shifted(g: Graph, x: Tensor, amount: float) -> Tensor:
    return x if amount == 0 else g.Add(x, g.like(x, amount)).shaped(x.shape)


def promoted(g: Graph, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    dtype = max(x.dtype, y.dtype, key=("string", "bool", "int32", "int64", "fp32").index)
    return g.cast(x, dtype), g.cast(y, dtype)
