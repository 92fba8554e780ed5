"""States. The graph holds each one's current contents, and the last of them become outputs."""

from ...mil.ir import Op
from ..graph import Graph, Tensor
from ..registry import lowers


@lowers("read_state")
def read_state(g: Graph, input: Tensor) -> Tensor:
    return input


@lowers("write_state")
def write_state(g: Graph, op: Op, input: Tensor, data: Tensor) -> None:
    g.values[op["input"]] = g.cast(data, input.dtype).shaped(op["input"].outline)
