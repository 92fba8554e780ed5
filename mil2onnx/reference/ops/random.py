"""Random draws. Only their distribution is defined."""

import numpy as np

from ...mil.ir import Op
from ...mil.types import Array
from ..interpreter import Machine
from ..registry import evaluates
from ..values import integers


@evaluates("random_bernoulli")
def random_bernoulli(op: Op, machine: Machine, shape: Array, prob: float) -> Array:
    return machine.generator(op).random(integers(shape)) < prob


@evaluates("random_normal")
def random_normal(op: Op, machine: Machine, shape: Array, mean: float, stddev: float) -> Array:
    return mean + stddev * machine.generator(op).standard_normal(integers(shape))


@evaluates("random_uniform")
def random_uniform(op: Op, machine: Machine, shape: Array, low: float, high: float) -> Array:
    return low + (high - low) * machine.generator(op).random(integers(shape))


@evaluates("random_categorical")
def random_categorical(op: Op, machine: Machine, x: Array, mode: str, size: int) -> Array:
    weights = x if mode == "probs" else np.exp(x - x.max(-1, keepdims=True))
    bounds = np.cumsum(weights, -1, np.float64)
    draws = machine.generator(op).random((*x.shape[:-1], size)) * bounds[..., -1:]
    result = np.empty(draws.shape, np.int64)
    for row in np.ndindex(*x.shape[:-1]):
        result[row] = np.searchsorted(bounds[row][:-1], draws[row], "right")
    return result
