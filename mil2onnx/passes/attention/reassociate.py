"""Takes a few queries through the key and value weights, in place of projecting every frame.

A decoder projects every encoder frame to keys and values, and then attends to them with a single query. Taking the
query through the same weights instead gives the same numbers for far less arithmetic:

    q (E Wk')'  =  (q Wk) E'          p (E Wv')  =  (p E) Wv'
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...mil.ir import Op, Value
from ...mil.limits import MAX_DIMENSION
from ...mil.match import P
from ...mil.sizes import Dim
from ...mil.traits import Trait
from ..core.axes import is_pinned, perm_of, significant
from ..core.driver import Rewriter, Rules
from ..core.patterns import MatrixProduct, product_orders

rules = Rules(revisit=False)
run = rules.apply

# The reassociated products are thin, and so run well below the rate of the square one that they replace.
_LEAST_GAIN = 3
_MANY_FRAMES = 1 << 20  # what a flexible number of frames counts as
_RESHAPED_LAYER = P.linear().named("layer").after(Trait.RESHAPES)


@dataclass(frozen=True)
class Projection:
    """A matmul's operand that is the result of the linear op `layer`, cut into heads."""

    layer: Op
    batch: int
    heads: int
    frames: Dim
    width: int  # of one head
    sums_over_width: bool  # as for keys; for values the sum runs over the frames

    @property
    def features(self) -> int:
        """Of a frame, before the projection."""
        return self.layer["weight"].tensor.dims[1]

    @property
    def most_queries(self) -> int:
        """Up to which reassociating pays."""
        frames = self.frames or _MANY_FRAMES
        saving = frames * self.width * self.features
        cost_of_a_query = _LEAST_GAIN * self.features * (self.width + frames) - frames * self.width
        return saving // cost_of_a_query if cost_of_a_query > 0 else MAX_DIMENSION


@dataclass(frozen=True)
class Match:
    """A product whose second operand is a projection."""

    product: MatrixProduct
    projection: Projection

    @property
    def query_axis(self) -> int:
        """Of the product's first operand."""
        return self.product.x.rank - (1 if self.product.transpose_x else 2)


def _projection(b: Rewriter, value: Value, is_transposed: bool) -> Projection | None:
    cut, perm = value, tuple(range(value.rank))
    if (transpose := b.sole(cut, "transpose")) is not None:
        cut, perm = transpose["x"], perm_of(transpose)
    found = b.match(_RESHAPED_LAYER, cut)
    if found is None or found["layer"]["weight"].constant is None or not is_pinned(cut.shape):
        return None
    layer: Op = found["layer"]
    # The cut must be [batch..., frames, heads..., width], and the operand must have the frames and the width last.
    outputs, features = layer["weight"].tensor.dims
    axes = significant(cut.shape, range(cut.rank))
    frame_axis, width_axis = sorted(perm[-2:])
    frames = cut.shape[frame_axis]
    if frame_axis not in axes or width_axis != axes[-1] or not features or (frames and not cut.tensor.is_static):
        return None
    sizes, outer_axes = [size or 1 for size in cut.shape], significant(cut.shape, perm[:-2])
    if math.prod(sizes[frame_axis + 1 :]) != outputs or outer_axes != tuple(sorted(outer_axes)):
        return None
    summed_axis, width = perm[-1 if is_transposed else -2], sizes[width_axis]
    return Projection(layer, math.prod(sizes[:frame_axis]), outputs // width, frames, width, summed_axis == width_axis)


def matches(b: Rewriter, op: Op) -> Iterator[Match]:
    if op["x"].shape[:-2] != op["y"].shape[:-2] or not is_pinned(op.output.shape):
        return
    for product in product_orders(op):
        if (projection := _projection(b, product.y, product.transpose_y)) is not None:
            yield Match(product, projection)


@rules("matmul")
def reassociate(b: Rewriter, op: Op) -> Value | None:
    for match in matches(b, op):
        queries = match.product.x.shape[match.query_axis]
        if queries and queries <= match.projection.most_queries:
            return reassociated(b, op, match)
    return None


def reassociated(b: Rewriter, op: Op, match: Match) -> Value:
    product, p = match.product, match.projection
    queries = product.x.shape[match.query_axis]
    x = b.swapped(product.x) if product.transpose_x else product.x
    x = b.reshape(x, (p.batch, p.heads, queries, p.width if p.sums_over_width else p.frames))
    frames = b.reshape(p.layer["x"], (p.batch, p.frames, p.features))
    result = (_with_keys if p.sums_over_width else _with_values)(b, p, x, frames)
    if not product.is_transposed:
        return b.reshape(result, op.output.shape)
    *outer, rows, columns = op.output.shape
    return b.swapped(b.reshape(result, (*outer, columns, rows)))


def _by_heads(b: Rewriter, p: Projection) -> Value:
    """An op, and not a constant in another shape: the file then has the weight once."""
    return b.op("reshape", x=p.layer["weight"], shape=(p.heads, p.width, p.features))


def _stays_a_layer(b: Rewriter, x: Value) -> bool:
    """Integer kernels take one matrix for all heads. For one query, reading less repays the other heads' products."""
    return b.options.mode.multiplies_integers and x.shape[0] == x.shape[2] == 1


def _into_features(b: Rewriter, p: Projection, x: Value) -> Value:
    """Each head's vectors, times its own rows of the weight."""
    if not _stays_a_layer(b, x):
        return b.matmul(x, _by_heads(b, p))
    among_zeros = b.binary("mul", x, np.eye(p.heads, dtype=np.float32)[..., None])
    return b.linear(b.reshape(among_zeros, (p.heads, p.heads * p.width)), b.swapped(p.layer["weight"]))


def _out_of_features(b: Rewriter, p: Projection, x: Value) -> Value:
    """Likewise, with those rows transposed."""
    if not _stays_a_layer(b, x):
        return b.matmul(x, _by_heads(b, p), transpose_y=True)
    of_all_heads = b.reshape(b.linear(x, p.layer["weight"]), (1, p.heads * p.heads, 1, p.width))
    return b.op("gather", x=of_all_heads, indices=np.arange(p.heads, dtype=np.int32) * (p.heads + 1), axis=1)


def _with_keys(b: Rewriter, p: Projection, x: Value, frames: Value) -> Value:
    queries = x.shape[2]
    projected = b.reshape(_into_features(b, p, x), (p.batch, p.heads * queries, p.features))
    scores = b.reshape(b.matmul(projected, frames, transpose_y=True), (p.batch, p.heads, queries, p.frames))
    if (bias := p.layer.get("bias")) is None:
        return scores
    return b.binary("add", scores, b.matmul(x, b.reshape(bias, (p.heads, p.width, 1))))


def _with_values(b: Rewriter, p: Projection, x: Value, frames: Value) -> Value:
    queries = x.shape[2]
    mixed = b.matmul(b.reshape(x, (p.batch, p.heads * queries, p.frames)), frames)
    result = _out_of_features(b, p, b.reshape(mixed, (p.batch, p.heads, queries, p.features)))
    if (bias := p.layer.get("bias")) is None:
        return result
    total = b.op("reduce_sum", x=x, axes=(3,), keep_dims=True)
    return b.binary("add", result, b.binary("mul", total, b.reshape(bias, (p.heads, 1, p.width))))
