"""Split, a branch for each piece, concat  ->  one branch over a new leading axis.

Attention for the Neural Engine is written that way, with a branch for each head and often for each chunk of queries.
"""

import collections
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...mil.ir import Op, Value
from ...mil.traits import Trait
from ...mil.types import is_float
from ..core.axes import axes_of, axes_setting, perm_of
from ..core.driver import Rewriter, Rules
from ..core.patterns import slice_bounds, small

rules = Rules()
run = rules.apply

_DEEPEST = 40  # ops along a branch
_HIGHEST_RANK = 7

Branches = tuple[Value, ...]


@dataclass(frozen=True)
class _Piece:
    whole: Value
    bounds: list[range]


@rules(Trait.JOINS)
def batch_branches(b: Rewriter, op: Op) -> Value | None:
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
    def __init__(self, b: Rewriter) -> None:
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
        if any(value.shape != first.shape or _number_type(value) != _number_type(first) for value in values):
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
        if not all(_are_alike(op, ops[0]) for op in ops):
            return None
        self._absorbed.update(ops)
        return self._batched(ops, depth - 1)

    def _pieces(self, values: Branches) -> Value | None:
        """A view of the tensor that the values are equal, consecutive pieces of."""
        pieces = [_piece(value) for value in values]
        sources = {piece.whole if piece else None for piece in pieces}
        if len(sources) != 1 or (whole := sources.pop()) is None:
            return None
        count = len(values)
        shape = whole.tensor.dims
        for axis, size in enumerate(shape):
            step = size // count
            wanted = [_bounds(shape, axis, range(index * step, (index + 1) * step)) for index in range(count)]
            if step * count == size and [piece and piece.bounds for piece in pieces] == wanted:
                apart = self.b.reshape(whole, (*shape[:axis], count, step, *shape[axis + 1 :]))
                stacked = self.b.transpose(apart, [axis, *range(axis), *range(axis + 1, apart.rank)])
                return self.b.reshape(stacked, (count, *values[0].shape))
        return None

    def _batched(self, ops: Sequence[Op], depth: int) -> Value | None:
        b, op = self.b, ops[0]
        shape = (len(ops), *op.output.shape)
        broadcasts = op.has(Trait.ELEMENTWISE) or (op.kind == "matmul" and min(op["x"].rank, op["y"].rank) >= 2)
        if not broadcasts and "x" not in op.inputs:
            return None
        operands = {}
        for name in op.inputs if broadcasts else ["x"]:
            stacked = self.stack(tuple(one[name] for one in ops), depth)
            if stacked is None:
                return None
            operands[name] = stacked
        if all(value.shape[0] == 1 for value in operands.values()):
            return None
        if broadcasts:
            aligned = {name: b.expand(x, range(1, 1 + len(shape) - x.rank)) for name, x in operands.items()}
            return b.again(op, shape, **aligned)
        x = operands["x"]
        if op.has(Trait.RESHAPES):
            return b.reshape(x, shape)
        if op.kind == "transpose":
            return b.transpose(x, [0, *(axis + 1 for axis in perm_of(op))])
        if op.has(Trait.ALONG_AXIS | Trait.REDUCES) and op["x"].rank:
            axes = tuple(axis + 1 for axis in axes_of(op))
            return b.again(op, shape, x=x, **axes_setting(op, axes))
        return None


def _number_type(value: Value) -> str:
    return "float" if is_float(value.dtype) else value.dtype


def _are_alike(a: Op, b: Op) -> bool:
    return a.kind == b.kind and a.settings == b.settings and a.inputs.keys() == b.inputs.keys()


def _bounds(shape: tuple[int, ...], axis: int, positions: range) -> list[range]:
    """Some positions of one axis, and all of the others."""
    return [positions if other == axis else range(size) for other, size in enumerate(shape)]


def _piece(value: Value) -> _Piece | None:
    """What a value is cut from, and where."""
    op = value.op
    if op is not None and op.has(Trait.SLICES):
        bounds = slice_bounds(op)
        return None if bounds is None else _Piece(op["x"], bounds)
    if op is None or op.kind != "split" or not all(part.tensor.is_static for part in (op["x"], *op.outputs)):
        return None
    axis = op.settings["axis"] % value.rank
    start = sum(output.tensor.dims[axis] for output in op.outputs[: op.outputs.index(value)])
    return _Piece(op["x"], _bounds(op["x"].tensor.dims, axis, range(start, start + value.tensor.dims[axis])))
