"""Puts attention's two products in the form that runs without copies."""

import math

import numpy as np

from ..mil.ir import Op, Value
from ..mil.types import Shape, is_float
from .axes import is_pinned, perm_of, swapped_order
from .builder import RESHAPES
from .editor import Editor, Rules
from .patterns import either_way, integers, scalar

# Before layout, which then sees ordinary products.
spell_out = Rules()
# After layout.
rules = Rules()


@spell_out("scaled_dot_product_attention")
def as_products(b: Editor, op: Op) -> Value | None:
    query, key, value, mask = op["query"], op["key"], op["value"], op.get("attn_mask")
    if not query.shape[-1] or min(query.rank, key.rank, value.rank) < 2:
        return None
    scores = b.binary("mul", b.matmul(query, key, transpose_y=True), np.float32(1 / math.sqrt(query.shape[-1])))
    if mask is not None:
        if mask.dtype == "bool":
            mask = b.op("select", scores, mask.shape, cond=mask, a=np.float32(0), b=np.float32(-np.inf))
        scores = b.binary("add", scores, mask)
    return b.matmul(b.op("softmax", scores, x=scores, axis=-1), value)


def _unrepeated(b: Editor, value: Value) -> Value | None:
    """[batch, groups, rows, columns], if `value` is that with each group repeated for its heads."""
    merge = b.local(value, "reshape")
    tile = merge and b.local(merge["x"], "tile")
    if not tile or value.rank != 4 or tile.output.rank != 5 or tile["x"].rank != 5:
        return None
    (batch, groups, one, *matrix), repeats = tile["x"].shape, tile.output.shape[2]
    if one != 1 or not groups or not repeats or value.shape != (batch, groups * repeats, *matrix):
        return None
    # A size that is not known could be repeated, or regrouped, without the shapes showing it.
    if not is_pinned(value.shape) or (None in value.shape and not _repeats_only(tile["reps"], 2)):
        return None
    return b.reshape(tile["x"], (batch, groups, *matrix)) if tile.output.shape[3:] == tuple(matrix) else None


def _repeats_only(reps: Value, axis: int) -> bool:
    """Whether a tile's counts are 1 on every other axis."""
    counts = integers(reps)
    return counts is not None and all(count == 1 for at, count in enumerate(counts) if at != axis)


@spell_out("matmul")
def share_groups(b: Editor, op: Op) -> Value | None:
    """Heads that share keys or values are stacked as rows, in place of repeating the keys or values."""
    x, y, flip = op["x"], op["y"], op.settings["transpose_y"]
    if y.op is not None and y.op.kind == "transpose" and perm_of(y.op) == swapped_order(y.rank):
        y, flip = y.op["x"], not flip
    shared = None if op.settings["transpose_x"] or x.rank != 4 else _unrepeated(b, y)
    if shared is None or x.shape[:2] != y.shape[:2]:
        return None
    (batch, heads, rows, inner), groups = x.shape, shared.shape[1]
    assert heads and groups
    # A zero keeps the size as it is, whatever that turns out to be.
    stacked = b.op("reshape", x, (batch, groups, rows and rows * heads // groups, inner), x=x, shape=[0, groups, -1, 0])
    product = b.matmul(stacked, shared, transpose_y=flip)
    return b.op("reshape", op.output, x=product, shape=[0, heads, -1, 0])


def _without(b: Editor, value: Value, axes: set[int]) -> Value:
    """`value` without some axes of size 1. A transpose or a scale that made it stays next to what uses it."""
    shape: Shape = tuple(size for axis, size in enumerate(value.shape) if axis not in axes)
    if (op := b.sole(value, "transpose")) is not None:
        perm = perm_of(op)
        kept = [source for axis, source in enumerate(perm) if axis not in axes]
        return b.transpose(_without(b, op["x"], {perm[axis] for axis in axes}), [sorted(kept).index(a) for a in kept])
    if (op := b.sole(value, "mul")) is not None and is_float(value.dtype):
        for x, factor in either_way(op):
            if (number := scalar(factor)) is not None and x.shape == value.shape:
                return b.binary("mul", _without(b, x, axes), np.float32(number))
    return (
        b.reshape(value, shape)
        if is_pinned(shape)
        else b.op("squeeze", value, shape, x=value, axes=tuple(sorted(axes)))
    )


@rules("matmul")
def one_batch_axis(b: Editor, op: Op) -> Value | None:
    """With one batch axis, ONNX Runtime reads heads straight out of [frames, heads, width], transposing nothing."""
    x, y = op["x"], op["y"]
    if x.rank != y.rank or not any(b.sole(value, "transpose") for value in (x, y)):
        return None
    ones = {axis for axis in range(x.rank - 2) if x.shape[axis] == y.shape[axis] == 1}
    if not ones or x.rank - len(ones) > 3:
        return None
    product = b.matmul(
        _without(b, x, ones), _without(b, y, ones), op.settings["transpose_x"], op.settings["transpose_y"]
    )
    return b.expand(product, sorted(ones))


@rules("mul", "real_div")
def scale_next_to_product(b: Editor, op: Op) -> Value | None:
    """reshape(matmul) * c  ->  reshape(matmul * c), where the kernel applies it for nothing"""
    for x, factor in either_way(op) if op.kind == "mul" else [(op["x"], op["y"])]:
        view = b.sole(x, *RESHAPES)
        if view and b.sole(view["x"], "matmul") and is_float(x.dtype) and scalar(factor) and factor.rank <= x.rank:
            scaled = b.binary(op.kind, view["x"], np.float32(scalar(factor)))
            return b.again(view, [op.output.shape], x=scaled)[0]
    return None
