"""Recurrent layers, whose own batch axis is the second."""

from ...mil.ir import Op, Value
from ...mil.traits import Trait
from ..builder import BatchBuilder, Entry, Examples
from ..registry import batches
from .batch_axis import merged, parted


@batches(Trait.RECURRENT, varying="x initial_h initial_c")
def recurrent(b: BatchBuilder, op: Op) -> list[Examples]:
    steps, own_batch, features = b.sizes_of(op["x"])
    if own_batch == 1:
        x = b.moved(b.held(op["x"], (0, 2)), 0, 1)
    else:
        x = b.reshape(b.moved(b.whole(op["x"]), 0, 1), [steps, b.product([b.count, own_batch]), features])
    initial = {name: _initial(b, op[name], own_batch) for name in ("initial_h", "initial_c") if name in op.inputs}
    shapes = [(*value.shape[:-2], x.shape[1], value.shape[-1]) for value in op.outputs]
    sequence, *finals = b.like(op, shapes, x=x, **initial)
    states = [parted(b, final, own_batch) for final in finals]
    if own_batch == 1:
        return [Examples(b.moved(sequence, 1, 0), (0, 2)), *states]
    by_example = b.reshape(sequence, [b.size_of(sequence, 0), b.count, own_batch, b.size_of(sequence, 2)])
    return [Examples(b.moved(by_example, 1, 0), (0, 1, 2)), *states]


def _initial(b: BatchBuilder, state: Value, own_batch: Entry) -> Value:
    """A state may have spare entries after those of its own batch."""
    if state.shape[0] == own_batch:
        return merged(b, state)
    used = b.op("slice_by_size", x=b.whole(state), begin=[0, 0, 0], size=b.vector([-1, own_batch, -1]))
    return b.reshape(used, [b.product([b.count, own_batch]), b.size_of(state, 1)])
