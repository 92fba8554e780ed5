"""Activation functions."""

import math

import numpy as np

from ...mil.types import Array
from ..registry import evaluates
from ..special import erf
from ..values import per_channel


@evaluates("relu")
def relu(x: Array) -> Array:
    return np.maximum(x, 0)


@evaluates("relu6")
def relu6(x: Array) -> Array:
    return np.clip(x, 0, 6)


@evaluates("leaky_relu")
def leaky_relu(x: Array, alpha: float | Array) -> Array:
    return np.where(x >= 0, x, alpha * x)


@evaluates("prelu")
def prelu(x: Array, alpha: Array) -> Array:
    return leaky_relu(x, alpha.reshape(()) if alpha.size == 1 else per_channel("alpha", alpha, x))


@evaluates("clamped_relu")
def clamped_relu(x: Array, alpha: float, beta: float) -> Array:
    return np.minimum(leaky_relu(x, alpha), beta)


@evaluates("thresholded_relu")
def thresholded_relu(x: Array, alpha: float) -> Array:
    return np.where(x >= alpha, x, 0)


@evaluates("elu")
def elu(x: Array, alpha: float) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(x))


@evaluates("gelu")
def gelu(x: Array, mode: str) -> Array:
    if mode == "SIGMOID_APPROXIMATION":
        return x * sigmoid(1.702 * x)
    step = erf(x / math.sqrt(2)) if mode == "EXACT" else np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    return np.asarray(0.5 * x * (1 + step))


@evaluates("linear_activation")
def linear_activation(x: Array, alpha: float, beta: float) -> Array:
    return alpha * x + beta


@evaluates("scaled_tanh")
def scaled_tanh(x: Array, alpha: float, beta: float) -> Array:
    return alpha * np.tanh(beta * x)


@evaluates("sigmoid")
def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


@evaluates("sigmoid_hard")
def sigmoid_hard(x: Array, alpha: float, beta: float) -> Array:
    return np.clip(alpha * x + beta, 0, 1)


@evaluates("silu")
def silu(x: Array) -> Array:
    return x * sigmoid(x)


@evaluates("softplus")
def softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@evaluates("softplus_parametric")
def softplus_parametric(x: Array, alpha: Array, beta: Array) -> Array:
    return per_channel("alpha", alpha, x) * softplus(per_channel("beta", beta, x) * x)


@evaluates("softsign")
def softsign(x: Array) -> Array:
    return np.asarray(x / (1 + np.abs(x)))


@evaluates("softmax")
def softmax(x: Array, axis: int) -> Array:
    weights = np.asarray(x - x.max(axis, keepdims=True, initial=-np.inf))
    np.exp(weights, out=weights)
    weights /= weights.sum(axis, keepdims=True)
    return weights
