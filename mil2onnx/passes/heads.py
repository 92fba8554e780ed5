"""Split, a branch for each piece, concat  ->  one branch over a new leading axis.

Attention for the Neural Engine is written that way, with a branch for each head and often for each chunk of queries.
"""

import collections
from collections.abc import Sequence

import numpy as np

from ..mil.ir import Op, Value
from ..mil.types import is_float
from .axes import axes_of, perm_of
from .builder import RESHAPES
from .editor import Editor, Rules
from .patterns import ELEMENTWISE, REDUCTIONS, slice_bounds, small

rules = Rules()

_DEEPEST = 40  # ops along a branch
_HIGHEST_RANK = 7

Branches = tuple[Value, ...]


@rules("concat", "stack")
def batch_branches(b: Editor, op: Op) -> Value | None:
    values = op.many("values")
    if len(set(values)) != len(values) or len(values) < 2 or op.settings.get("interleave"):
        return None
    batcher = _Batcher(b)
    stacked = batcher.stack(values, _DEEPEST)
    if stacked is None or stacked.shape[0] != len(values) or not batcher.is_worthwhile(values):
        return None
    axis = op.settings["axis"] % op.output.rank
    order = [*range(1, axis + 1), 0, *range(axis + 1, stacked.rank)]
    return b.reshape(b.transpose(stacked, order), op.output.shape) if op.output.tensor.is_static else None


class _Batcher:
    def __init__(self, b: Editor) -> None:
        self.b = b
        self._done: dict[Branches, Value | None] = {}
        self._absorbed: set[Op] = set()

    def is_worthwhile(self, results: Branches) -> bool:
        """The branches must do real work, and nothing else may need what they compute along the way."""
        inside = collections.Counter([*results, *(value for op in self._absorbed for value in op.operands())])
        private = all(self.b.uses[op.output] == inside[op.output] for op in self._absorbed)
        return private and any(op.kind == "matmul" for op in self._absorbed)

    def stack(self, values: Branches, depth: int) -> Value | None:
        """The values along a new first axis. That has size 1 if they are all the same one."""
        if values not in self._done:
            self._done[values] = self._stack(values, depth)
        return self._done[values]

    def _stack(self, values: Branches, depth: int) -> Value | None:
        b, first = self.b, values[0]
        if not first.tensor.is_static or not first.tensor.size or first.rank >= _HIGHEST_RANK or depth == 0:
            return None
        if any(value.shape != first.shape or _kind(value) != _kind(first) for value in values):
            return None
        if all(value is first for value in values):
            return b.expand(first, [0])
        if first.constant is not None:
            arrays = [array for array in map(small, values) if array is not None]
            return b.const(np.stack(arrays)) if len(arrays) == len(values) else None
        if (pieces := self._pieces(values)) is not None:
            return pieces
        ops = [op for value in values if value.op and (op := b.local(value, value.op.kind))]
        if len(ops) != len(values) or len(ops[0].outputs) != 1:
            return None
        if any(
            (op.kind, op.settings, op.inputs.keys()) != (ops[0].kind, ops[0].settings, ops[0].inputs.keys())
            for op in ops
        ):
            return None
        self._absorbed.update(ops)
        return self._batched(ops, depth - 1)

    def _pieces(self, values: Branches) -> Value | None:
        """A view of the tensor that the values are equal, consecutive pieces of."""
        found = [_piece(value) for value in values]
        if found[0] is None or any(piece is None or piece[0] is not found[0][0] for piece in found):
            return None
        whole, count = found[0][0], len(values)
        shape = whole.tensor.dims
        for axis, size in enumerate(shape):
            step = size // count
            wanted = [
                [range(i * step, (i + 1) * step) if a == axis else range(n) for a, n in enumerate(shape)]
                for i in range(count)
            ]
            if step * count == size and [piece and piece[1] for piece in found] == wanted:
                apart = self.b.reshape(whole, (*shape[:axis], count, step, *shape[axis + 1 :]))
                stacked = self.b.transpose(apart, [axis, *range(axis), *range(axis + 1, apart.rank)])
                return self.b.reshape(stacked, (count, *values[0].shape))
        return None

    def _batched(self, ops: Sequence[Op], depth: int) -> Value | None:
        b, op = self.b, ops[0]
        shape = (len(ops), *op.output.shape)
        names = list(op.inputs) if op.kind in ELEMENTWISE or op.kind == "matmul" else ["x"]
        if any(name not in op.inputs for name in names) or (
            op.kind == "matmul" and min(v.rank for v in op.operands()) < 2
        ):
            return None
        operands = {}
        for name in names:
            stacked = self.stack(tuple(one[name] for one in ops), depth)
            if stacked is None:
                return None
            operands[name] = stacked
        if all(value.shape[0] == 1 for value in operands.values()):
            return None
        if op.kind in ELEMENTWISE or op.kind == "matmul":
            aligned = {name: b.expand(x, range(1, 1 + len(shape) - x.rank)) for name, x in operands.items()}
            return b.again(op, [shape], **aligned)[0]
        x = operands["x"]
        if op.kind in RESHAPES:
            return b.reshape(x, shape)
        if op.kind == "transpose":
            return b.transpose(x, [0, *(axis + 1 for axis in perm_of(op))])
        if (op.kind == "softmax" or op.kind in REDUCTIONS) and op["x"].rank:
            axes = tuple(axis + 1 for axis in axes_of(op))
            return b.again(op, [shape], x=x, **({"axes": axes} if "axes" in op.settings else {"axis": axes[0]}))[0]
        return None


def _kind(value: Value) -> str:
    return "float" if is_float(value.dtype) else value.dtype


def _piece(value: Value) -> tuple[Value, list[range]] | None:
    """What a value is cut from, and where."""
    op = value.op
    if op is None or op.kind not in ("split", "slice_by_index", "slice_by_size") or not op["x"].tensor.is_static:
        return None
    if op.kind != "split":
        bounds = slice_bounds(op)
        return None if bounds is None else (op["x"], bounds)
    if not all(output.tensor.is_static for output in op.outputs):
        return None
    axis, bounds = op.settings["axis"] % value.rank, [range(size) for size in op["x"].tensor.dims]
    start = sum(output.tensor.dims[axis] for output in op.outputs[: op.outputs.index(value)])
    bounds[axis] = range(start, start + value.tensor.dims[axis])
    return op["x"], bounds
