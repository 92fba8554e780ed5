"""Orders a chain of matrix products by cost.

A decoder projects every encoder frame to keys and values, and then attends to them with a single query. Taking the
query through the same weights instead gives the same numbers for far less arithmetic:

    q (E Wk')'  =  (q Wk) E'          p (E Wv')  =  (p E) Wv'
"""

import math
from dataclasses import dataclass

from ..mil.program import Op, Value
from ..mil.types import is_float
from .axes import perm_of, significant
from .builder import RESHAPES
from .editor import Editor, Rules

rules = Rules(revisit=False)

# The reordered products are thin, and so run well below the rate of the square one that they replace.
_LEAST_GAIN = 3


@dataclass(frozen=True)
class _Projection:
    """A matmul's operand that is `layer`, cut into heads."""

    layer: Op
    batch: int
    heads: int
    frames: int
    width: int  # of one head
    sums_over_width: bool


def _projection(b: Editor, value: Value, transposed: bool) -> _Projection | None:
    source, perm = value, tuple(range(value.rank))
    if (op := b.sole(source, "transpose")) is not None:
        source, perm = op["x"], perm_of(op)
    cut = source
    while (op := b.sole(source, *RESHAPES)) is not None:
        source = op["x"]
    layer = b.sole(source, "linear")
    if layer is None or layer["weight"].constant is None or not (source.tensor.is_static and cut.tensor.is_static):
        return None
    # The cut must be [batch..., frames, heads..., width], and the operand must have the frames and the width last.
    axes, dims, features = significant(cut.shape, range(cut.rank)), cut.tensor.dims, source.tensor.dims[-1]
    frames, width = sorted(perm[-2:])
    if frames not in axes or width != axes[-1] or math.prod(dims[frames + 1 :]) != features:
        return None
    outer = significant(cut.shape, perm[:-2])
    if outer != tuple(sorted(outer)):
        return None
    summed = perm[-1 if transposed else -2]
    batch, heads = math.prod(dims[:frames]), features // dims[width]
    return _Projection(layer, batch, heads, dims[frames], dims[width], summed == width)


@rules("matmul")
def reorder(b: Editor, op: Op) -> Value | None:
    x, y, flip_x, flip_y = op["x"], op["y"], op.settings["transpose_x"], op.settings["transpose_y"]
    if min(x.rank, y.rank) < 2 or not op.output.tensor.is_static or not is_float(x.dtype):
        return None
    if (result := _reordered(b, x, flip_x, y, flip_y)) is not None:
        return b.reshape(result, op.output.shape)
    if (result := _reordered(b, y, not flip_y, x, not flip_x)) is not None:
        *outer, rows, columns = op.output.shape
        return b.swapped(b.reshape(result, (*outer, columns, rows)))
    return None


def _reordered(b: Editor, x: Value, flip_x: bool, y: Value, flip_y: bool) -> Value | None:
    p = _projection(b, y, flip_y)
    if p is None or x.shape[:-2] != y.shape[:-2] or not x.tensor.is_static:
        return None
    queries, inputs = x.tensor.dims[-1 if flip_x else -2], p.layer["weight"].tensor.dims[1]
    before = p.frames * p.width * (inputs + queries)
    if not 0 < _LEAST_GAIN * queries * inputs * (p.width + p.frames) <= before:
        return None
    x = b.reshape(
        b.swapped(x) if flip_x else x, (p.batch, p.heads, queries, p.width if p.sums_over_width else p.frames)
    )
    frames = b.reshape(p.layer["x"], (p.batch, p.frames, inputs))
    weight, bias = b.reshape(p.layer["weight"], (p.heads, p.width, inputs)), p.layer.get("bias")
    rows = p.heads * queries
    if p.sums_over_width:
        through = b.reshape(b.matmul(x, weight), (p.batch, rows, inputs))
        result = b.reshape(b.matmul(through, frames, transpose_y=True), (p.batch, p.heads, queries, p.frames))
        shift = bias and b.matmul(x, b.reshape(bias, (p.heads, p.width, 1)))
    else:
        mixed = b.matmul(b.reshape(x, (p.batch, rows, p.frames)), frames)
        result = b.matmul(b.reshape(mixed, (p.batch, p.heads, queries, inputs)), weight, transpose_y=True)
        total = b.op("reduce_sum", x, (*x.shape[:-1], 1), x=x, axes=(3,), keep_dims=True)
        shift = bias and b.binary("mul", total, b.reshape(bias, (p.heads, 1, p.width)))
    return b.binary("add", result, shift) if shift else result
