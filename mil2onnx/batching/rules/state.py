"""States. Each example has its own."""

from ...mil.ir import Op
from ..builder import BatchBuilder, Examples
from ..registry import batches


@batches("read_state")
def read_state(b: BatchBuilder, op: Op) -> Examples:
    state = b.examples[op["input"]]
    return Examples(b.op("read_state", input=state.tensor), state.axes)


@batches("write_state")
def write_state(b: BatchBuilder, op: Op) -> list[Examples]:
    state = b.examples[op["input"]]
    axes = [axis for axis in state.axes if axis is not None]
    b.define("write_state", [], input=state.tensor, data=b.held(op["data"], axes))
    return []
