"""Activation functions."""

from ...mil.ir import Op
from .. import workarounds
from ..graph import Graph, Tensor
from ..helpers.arithmetic import scaled, shifted
from ..helpers.views import along
from ..registry import lowers

_SAME = {"relu": "Relu", "softplus": "Softplus", "softsign": "Softsign"}


@lowers(*_SAME)
def same_in_onnx(g: Graph, op: Op, x: Tensor) -> Tensor:
    return g.node(_SAME[op.kind], [x], [x.dtype])[0]


@lowers("clamped_relu")
def clamped_relu(g: Graph, x: Tensor, alpha: float, beta: float) -> Tensor:
    if alpha == 0 and beta >= 0:
        return g.Clip(x, g.like(x, 0), g.like(x, beta))
    return g.Min(leaky_relu(g, x, alpha), g.like(x, beta))


@lowers("elu")
def elu(g: Graph, op: Op, x: Tensor, alpha: float) -> Tensor:
    if op.output not in g.model.magnified:
        return g.Elu(x, alpha=float(alpha))
    # exp(x) - 1 is 2t / (1 - t) for t = tanh(x / 2), in which nothing cancels.
    with g.in_fp32():
        t = g.Tanh(scaled(g, g.Min(x, g.like(x, 0)), 0.5))
        return g.Add(g.Relu(x), g.Div(scaled(g, t, 2 * alpha), g.Sub(g.like(x, 1), t)))


@lowers("sigmoid")
def sigmoid(g: Graph, op: Op, x: Tensor) -> Tensor:
    if op.output not in g.model.magnified:
        return g.Sigmoid(x)
    with g.in_fp32():
        return g.Reciprocal(shifted(g, g.Exp(g.Neg(x)), 1))


@lowers("gelu")
def gelu(g: Graph, op: Op, x: Tensor, mode: str) -> Tensor:
    if mode == "SIGMOID_APPROXIMATION":
        return g.Mul(x, sigmoid(g, op, scaled(g, x, 1.702)))
    return g.Gelu(x, approximate="tanh" if mode == "TANH_APPROXIMATION" else None)


@lowers("leaky_relu")
def leaky_relu(g: Graph, x: Tensor, alpha: float) -> Tensor:
    return g.LeakyRelu(x, alpha=float(alpha))


@lowers("linear_activation")
def linear_activation(g: Graph, x: Tensor, alpha: float, beta: float) -> Tensor:
    return shifted(g, scaled(g, x, alpha), beta)


@lowers("prelu")
def prelu(g: Graph, x: Tensor, alpha: Tensor) -> Tensor:
    slopes = alpha.values()
    if slopes is not None and slopes.size and slopes.min() == slopes.max():
        return leaky_relu(g, x, slopes.min())
    return g.PRelu(x, along(g, alpha, 1, x.rank))


@lowers("relu6")
def relu6(g: Graph, x: Tensor) -> Tensor:
    return g.Clip(x, g.like(x, 0), g.like(x, 6))


@lowers("scaled_tanh")
def scaled_tanh(g: Graph, x: Tensor, alpha: float, beta: float) -> Tensor:
    return scaled(g, g.Tanh(scaled(g, x, beta)), alpha)


@lowers("sigmoid_hard")
def sigmoid_hard(g: Graph, x: Tensor, alpha: float, beta: float) -> Tensor:
    return workarounds.hard_sigmoid(g, x, float(alpha), float(beta))


@lowers("silu")
def silu(g: Graph, op: Op, x: Tensor) -> Tensor:
    return g.Mul(x, sigmoid(g, op, x))


@lowers("softmax")
def softmax(g: Graph, op: Op, x: Tensor, axis: int) -> Tensor:
    if x.rank == 0:
        return g.Exp(g.Sub(x, x))
    if op.output not in g.model.magnified:
        return g.Softmax(x, axis=axis % x.rank)
    with g.in_fp32():
        weights = g.Exp(g.Sub(x, g.ReduceMax(x, [axis % x.rank], keepdims=1)))
        return g.Div(weights, g.ReduceSum(weights, [axis % x.rank], keepdims=1))


@lowers("softplus_parametric")
def softplus_parametric(g: Graph, x: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    return g.Mul(g.Softplus(g.Mul(x, along(g, beta, 1, x.rank))), along(g, alpha, 1, x.rank))


@lowers("thresholded_relu")
def thresholded_relu(g: Graph, x: Tensor, alpha: float) -> Tensor:
    # ONNX's ThresholdedRelu zeroes x == alpha, which MIL keeps.
    return g.Where(g.Less(x, g.like(x, alpha)), g.like(x, 0), x)
