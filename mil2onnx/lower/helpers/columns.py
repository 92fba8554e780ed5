"""Rows of doubles, for the ops of classical models."""

import numpy as np

from ...mil.constants import Immediate
from ...mil.types import Array
from ..graph import ML, Graph, Tensor


def table(operand: Tensor) -> Array:
    assert operand.constant is not None
    return operand.constant.array()


def stored(g: Graph, values: Array) -> Tensor:
    """As they are, whatever `weights` asks for."""
    return g.initializer(Immediate(values), f"{g.model.scope}/table")


def row_sums(g: Graph, x: Tensor) -> Tensor:
    return g.ReduceSum(x, [1], keepdims=1)


def zero_column(g: Graph, x: Tensor, width: int = 1) -> Tensor:
    """With as many rows as `x`."""
    return g.Expand(g.const(0, "fp64"), g.Concat(g.Gather(g.Shape(x), [0]), [width], axis=0))


def places(g: Graph, x: Tensor, categories: Array, unknown: int) -> Tensor:
    keys = {"keys_strings" if x.dtype == "string" else "keys_int64s": categories}
    numbers = np.arange(len(categories))
    return g.node("LabelEncoder", [x], ["int64"], ML, values_int64s=numbers, default_int64=unknown, **keys)[0]


def stopping_at(g: Graph, result: Tensor, numbers: Tensor, is_wrong: Tensor, problem: str) -> Tensor:
    """The same result, unless some number is wrong: then the run stops with an error that has it, and the problem.

    ONNX has no assertion. Any index into an empty tensor is an error, which ONNX Runtime gives with the node's name.
    """
    wrong = g.Compress(numbers, g.Reshape(is_wrong, [-1]))
    outer, g.model.scope = g.model.scope, problem
    nothing = g.Gather(g.const([], "int64"), wrong)
    g.model.scope = outer
    return g.Add(result, g.Shape(nothing))
