"""Compressed weights. No node is made until an op uses the result."""

from typing import Any

from ...mil.ir import Op
from ...weights.constexpr import MAKERS, recipes
from ..graph import Graph, Tensor
from ..registry import lowers


@lowers(*MAKERS)
def constexpr(g: Graph, op: Op, **arguments: Any) -> list[Tensor]:
    return [g.weight(recipe) for recipe in recipes(op, {name: arguments[name].constant for name in op.inputs})]
