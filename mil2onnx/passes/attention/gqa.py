"""GQA: heads that share keys or values are stacked in one matrix, in place of repeating the keys or values."""

from ...mil.infer.rules import replaced
from ...mil.ir import Op, Value
from ...mil.sizes import Symbol, low
from ..core.axes import is_pinned
from ..core.driver import Rewriter
from ..core.patterns import right_operand


def unrepeated(b: Rewriter, value: Value) -> Value | None:
    """[batch, groups, positions, width], if `value` is that with each group repeated for its heads.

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


def share_groups(b: Rewriter, op: Op) -> Value | None:
    """For a product that is no part of an `attention` op with a KV cache."""
    x, (y, transpose_y) = op["x"], right_operand(op)
    shared = None if op.settings["transpose_x"] or x.rank != y.rank else unrepeated(b, y)
    if shared is None or x.outline[:-2] != y.outline[:-2]:
        return None
    if x.rank == 3:
        return b.op("squeeze", x=grouped_product(b, b.expand(x, [0]), shared, transpose_y), axes=[0])
    return grouped_product(b, x, shared, transpose_y)


def grouped_product(b: Rewriter, x: Value, shared: Value, transpose_y: bool, *, has_columns: bool = False) -> Value:
    """`has_columns` says that neither `x` nor the result has a last axis of size 0, whatever their bounds allow."""
    heads, groups = x.shape[1], shared.shape[1]
    assert heads and groups
    tokens = b.size_of(x, 2)
    stacked = _regrouped(b, x, groups, b.binary("mul", tokens, heads // groups), has_columns)
    return _regrouped(b, b.matmul(stacked, shared, transpose_y=transpose_y), heads, tokens, has_columns)


def _regrouped(b: Rewriter, x: Value, count: int, tokens: Value, has_columns: bool) -> Value:
    """[batch, count, tokens, columns]. A zero keeps a size as it is, and -1 would mean nothing to an empty tensor."""
    batch, old_count, old_tokens, columns = x.shape
    assert old_count
    shape = (batch, count, old_tokens * old_count // count, columns)
    has_elements = low(batch) > 0 and (has_columns or low(columns) > 0)
    if isinstance(old_tokens, int) or has_elements:
        return b.op(
            "reshape", x=x, shape=[0, count, -1 if isinstance(shape[2], Symbol) else shape[2], 0], result_shape=shape
        )
    return b.op("reshape", x=x, shape=b.op("concat", values=[[0, count], tokens, [0]], axis=0), result_shape=shape)
