"""Spells SDPA out as two products, and keeps GQA from repeating its keys and values."""

import math

import numpy as np

from ...mil.infer.rules import replaced
from ...mil.ir import Op, Value
from ...mil.sizes import Symbol, low
from ...mil.trace import producer
from ..core.axes import is_pinned, perm_of, swapped_order
from ..core.driver import Rewriter, Rules

rules = Rules()
run = rules.apply


@rules("scaled_dot_product_attention")
def as_products(b: Rewriter, op: Op) -> Value | None:
    query, key, value, mask = op["query"], op["key"], op["value"], op.get("attn_mask")
    if not query.shape[-1]:
        return None
    scores = b.binary("mul", b.matmul(query, key, transpose_y=True), 1 / math.sqrt(query.shape[-1]))
    if mask is not None:
        if mask.dtype == "bool":
            mask = b.op("select", cond=mask, a=0.0, b=-np.inf)
        scores = b.binary("add", scores, mask)
    return b.matmul(b.op("softmax", x=scores, axis=-1), value)


def _unrepeated(b: Rewriter, value: Value) -> Value | None:
    """[batch, groups, rows, columns], if `value` is that with each group repeated for its heads.

    A batch of one may have no axis in `value`, which is how coremltools writes an einsum.
    """
    merge = b.local(value, "reshape")
    tile = merge and b.local(merge["x"], "tile")
    if not tile or value.rank not in (3, 4) or tile["x"].rank not in (4, 5) or tile.output.rank != tile["x"].rank:
        return None
    batch, groups, one, *matrix = (1, *tile["x"].outline)[-5:]
    repeats = tile.output.shape[-3]
    if one != 1 or not groups or not repeats or (1, *value.outline)[-4:] != (batch, groups * repeats, *matrix):
        return None
    repeats_only_heads = tile.output.shape == replaced(tile["x"].shape, tile.output.rank - 3, repeats)
    # Two unknown sizes could be regrouped without the outline showing it.
    return b.reshape(tile["x"], (batch, groups, *matrix)) if repeats_only_heads and is_pinned(value.shape) else None


@rules("matmul")
def share_groups(b: Rewriter, op: Op) -> Value | None:
    """Heads that share keys or values are stacked as rows, in place of repeating the keys or values."""
    x, y, transpose_y = op["x"], op["y"], op.settings["transpose_y"]
    if (transpose := producer(y, "transpose")) and perm_of(transpose) == swapped_order(y.rank):
        y, transpose_y = transpose["x"], not transpose_y
    shared = None if op.settings["transpose_x"] or x.rank != y.rank else _unrepeated(b, y)
    if shared is None or x.outline[:-2] != y.outline[:-2]:
        return None
    if x.rank == 3:
        return b.op("squeeze", x=_grouped_product(b, b.expand(x, [0]), shared, transpose_y), axes=[0])
    return _grouped_product(b, x, shared, transpose_y)


def _grouped_product(b: Rewriter, x: Value, shared: Value, transpose_y: bool) -> Value:
    heads, groups = x.shape[1], shared.shape[1]
    assert heads and groups
    rows = b.size_of(x, 2)
    stacked = _regrouped(b, x, groups, b.binary("mul", rows, heads // groups))
    return _regrouped(b, b.matmul(stacked, shared, transpose_y=transpose_y), heads, rows)


def _regrouped(b: Rewriter, x: Value, count: int, rows: Value) -> Value:
    """[batch, count, rows, columns]. A zero keeps a size as it is, and -1 would mean nothing to an empty tensor."""
    batch, old_count, old_rows, columns = x.shape
    assert old_count
    shape = (batch, count, old_rows * old_count // count, columns)
    has_elements = low(batch) > 0 and low(columns) > 0
    if isinstance(old_rows, int) or has_elements:
        return b.op(
            "reshape", x=x, shape=[0, count, -1 if isinstance(shape[2], Symbol) else shape[2], 0], result_shape=shape
        )
    return b.op("reshape", x=x, shape=b.op("concat", values=[[0, count], rows, [0]], axis=0), result_shape=shape)
