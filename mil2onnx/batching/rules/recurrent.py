"""Recurrent layers, whose own batch axis is the second."""

from ...mil.ir import Op, Value
from ...mil.traits import Trait
from ..builder import Entry, RowBuilder, Rows
from ..registry import batches
from .examples import merged, parted


@batches(Trait.RECURRENT, varying="x initial_h initial_c")
def recurrent(b: RowBuilder, op: Op) -> list[Rows]:
    steps, examples, features = b.sizes_of(op["x"])
    if examples == 1:
        x = b.moved(b.held(op["x"], (0, 2)), 0, 1)
    else:
        x = b.reshape(b.moved(b.whole(op["x"]), 0, 1), [steps, b.product([b.count, examples]), features])
    initial = {name: _initial(b, op[name], examples) for name in ("initial_h", "initial_c") if name in op.inputs}
    shapes = [(*value.shape[:-2], x.shape[1], value.shape[-1]) for value in op.outputs]
    sequence, *finals = b.like(op, shapes, x=x, **initial)
    states = [parted(b, final, examples) for final in finals]
    if examples == 1:
        return [Rows(b.moved(sequence, 1, 0), (0, 2)), *states]
    by_row = b.reshape(sequence, [b.size_of(sequence, 0), b.count, examples, b.size_of(sequence, 2)])
    return [Rows(b.moved(by_row, 1, 0), (0, 1, 2)), *states]


def _initial(b: RowBuilder, state: Value, examples: Entry) -> Value:
    """A state may have spare entries after those of the examples."""
    if state.shape[0] == examples:
        return merged(b, state)
    used = b.op("slice_by_size", x=b.whole(state), begin=[0, 0, 0], size=b.vector([-1, examples, -1]))
    return b.reshape(used, [b.product([b.count, examples]), b.size_of(state, 1)])
