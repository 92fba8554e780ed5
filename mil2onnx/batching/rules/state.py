"""States. Each row has its own."""

from ...mil.ir import Op
from ..builder import RowBuilder, Rows
from ..registry import batches


@batches("read_state")
def read_state(b: RowBuilder, op: Op) -> Rows:
    state = b.rows[op["input"]]
    return Rows(b.op("read_state", input=state.tensor), state.axes)


@batches("write_state")
def write_state(b: RowBuilder, op: Op) -> list[Rows]:
    state = b.rows[op["input"]]
    axes = [axis for axis in state.axes if axis is not None]
    b.define("write_state", [], input=state.tensor, data=b.held(op["data"], axes))
    return []
