"""Compressed weights. No node is made until an op uses the result."""

from typing import Any

from ...mil.ir import Op
from ...mil.ops import kinds_with
from ...mil.traits import Trait
from ..graph import Graph, Tensor
from ..registry import lowers


@lowers(*kinds_with(Trait.DECOMPRESSES))
def constexpr(g: Graph, op: Op, **_: Any) -> list[Tensor]:
    return [g.weight(g.model.plan.decoded[value]) for value in op.outputs]
