"""Orders a chain of matrix products by cost.

A decoder projects every encoder frame to keys and values, and then attends to them with a single query. Taking the
query through the same weights instead gives the same numbers for far less arithmetic:

    q (E Wk')'  =  (q Wk) E'          p (E Wv')  =  (p E) Wv'

Where the number of queries is flexible, the model holds both orders and chooses on each call.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..mil.ir import Function, Op, Value
from ..mil.types import Dim, TensorType
from ..options import Options
from . import branches
from .axes import is_pinned, perm_of, significant
from .editor import Editor, Rules
from .patterns import either_side

rules = Rules(revisit=False)
_choices = Rules(revisit=False, needs_sizes=True)

# The reordered products are thin, and so run well below the rate of the square one that they replace.
_LEAST_GAIN = 3
# Multiply-adds in a projection. A branch costs more than it could save on a smaller one.
_LEAST_FOR_A_BRANCH = 1 << 22


@dataclass(frozen=True)
class _Projection:
    """A matmul's operand that is `layer`, cut into heads."""

    layer: Op
    batch: int
    heads: int
    frames: Dim
    width: int  # of one head
    sums_over_width: bool

    @property
    def inputs(self) -> int:
        return self.layer["weight"].tensor.dims[1]

    @property
    def most_queries(self) -> int:
        """Up to which reordering pays. A flexible number of frames counts as a large one."""
        frames = self.frames or 1 << 20
        for_each_query = _LEAST_GAIN * self.inputs * (self.width + frames) - frames * self.width
        return frames * self.width * self.inputs // for_each_query if for_each_query > 0 else np.iinfo(np.int32).max


@dataclass(frozen=True)
class _Chain:
    """A matmul as `x` times a projection. With `is_swapped`, the matmul's result is the transpose of that."""

    x: Value
    flip_x: bool
    projection: _Projection
    is_swapped: bool

    @property
    def axis(self) -> int:
        """The axis of `x` that has the queries."""
        return self.x.rank - (1 if self.flip_x else 2)


def _projection(b: Editor, value: Value, transposed: bool) -> _Projection | None:
    cut, perm = value, tuple(range(value.rank))
    if (op := b.sole(cut, "transpose")) is not None:
        cut, perm = op["x"], perm_of(op)
    layer = b.sole(b.unreshaped(cut), "linear")
    if layer is None or layer["weight"].constant is None or not is_pinned(cut.shape):
        return None
    # The cut must be [batch..., frames, heads..., width], and the operand must have the frames and the width last.
    axes, (features, inputs) = significant(cut.shape, range(cut.rank)), layer["weight"].tensor.dims
    frames, width = sorted(perm[-2:])
    if frames not in axes or width != axes[-1] or not inputs or (cut.shape[frames] and None in cut.shape):
        return None
    dims, outer = [size or 1 for size in cut.shape], significant(cut.shape, perm[:-2])
    if math.prod(dims[frames + 1 :]) != features or outer != tuple(sorted(outer)):
        return None
    summed = perm[-1 if transposed else -2]
    batch, heads = math.prod(dims[:frames]), features // dims[width]
    return _Projection(layer, batch, heads, cut.shape[frames], dims[width], summed == width)


def _chains(b: Editor, op: Op) -> Iterator[_Chain]:
    if op["x"].shape[:-2] != op["y"].shape[:-2] or not is_pinned(op.output.shape):
        return
    for x, flip_x, y, flip_y, is_swapped in either_side(op):
        if (projection := _projection(b, y, flip_y)) is not None:
            yield _Chain(x, flip_x, projection, is_swapped)


@rules("matmul")
def reorder(b: Editor, op: Op) -> Value | None:
    for chain in _chains(b, op):
        queries = chain.x.shape[chain.axis]
        if queries and queries <= chain.projection.most_queries:
            return _reordered(b, op, chain)
    return None


@_choices("matmul")
def reorder_when_few(b: Editor, op: Op) -> Value | None:
    for chain in _chains(b, op):
        p, queries = chain.projection, b.sizes.dims(chain.x)[chain.axis]
        if queries.known is not None or not p.frames or max(queries.low, 1) > p.most_queries:
            continue
        if queries.high <= p.most_queries:
            return b.sizes.like(_reordered(b, op, chain), op.output)
        if p.batch * p.frames * p.layer["weight"].tensor.size >= _LEAST_FOR_A_BRANCH:
            (shape,) = b.ops("shape", [TensorType("int32", (chain.x.rank,))], x=chain.x)
            count = b.op("gather", shape, (), x=shape, indices=chain.axis)
            # Not less_equal: OpenVINO leaves that to the CPU here, and can be wrong on the parts that result.
            (few,) = b.ops("less", [TensorType("bool", ())], x=count, y=p.most_queries + 1)
            chosen = b.choose(few, _reordered(b, op, chain), b.again(op, [op.output.shape])[0])
            return b.sizes.like(chosen, op.output)
    return None


def choose_order_when_run(function: Function, options: Options) -> None:
    """Comes after the last cleanup, which would store the weight again in the shape that the other order wants."""
    # The second order needs the weight as floats, and a nested graph is always in fp32.
    if options.mode.is_exact and options.precision == "fp32":
        _choices.apply(function, options)
        branches.fill(function.body)


def _reordered(b: Editor, op: Op, chain: _Chain) -> Value:
    p, queries = chain.projection, chain.x.shape[chain.axis]
    x = b.swapped(chain.x) if chain.flip_x else chain.x
    x = b.reshape(x, (p.batch, p.heads, queries, p.width if p.sums_over_width else p.frames))
    frames, rows = b.reshape(p.layer["x"], (p.batch, p.frames, p.inputs)), queries and p.heads * queries
    shape, bias = (p.heads, p.width, p.inputs), p.layer.get("bias")
    weight = b.op("reshape", p.layer["weight"], shape, x=p.layer["weight"], shape=shape)
    if p.sums_over_width:
        through = b.reshape(b.matmul(x, weight), (p.batch, rows, p.inputs))
        result = b.reshape(b.matmul(through, frames, transpose_y=True), (p.batch, p.heads, queries, p.frames))
        shift = bias and b.matmul(x, b.reshape(bias, (p.heads, p.width, 1)))
    else:
        mixed = b.matmul(b.reshape(x, (p.batch, rows, p.frames)), frames)
        result = b.matmul(b.reshape(mixed, (p.batch, p.heads, queries, p.inputs)), weight, transpose_y=True)
        total = b.op("reduce_sum", x, (*x.shape[:-1], 1), x=x, axes=(3,), keep_dims=True)
        shift = bias and b.binary("mul", total, b.reshape(bias, (p.heads, 1, p.width)))
    result = b.binary("add", result, shift) if shift else result
    *outer, height, length = op.output.shape
    return (
        b.swapped(b.reshape(result, (*outer, length, height)))
        if chain.is_swapped
        else b.reshape(result, op.output.shape)
    )
