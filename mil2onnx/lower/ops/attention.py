"""RoPE and attention, as the ops that passes add."""

import functools
from collections.abc import Sequence

import numpy as np

from ...mil.infer.moves import is_by_position
from ...mil.ir import Op
from ...mil.sizes import Outline
from .. import workarounds
from ..graph import Graph, Tensor
from ..helpers.sizes import size_of, sizes_of, vector
from ..helpers.views import unsqueezed
from ..registry import lowers


@lowers("rotary")
def rotary(g: Graph, op: Op, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    if g.options.has_transformer_ops and (turned := _rotary_op(g, op, x, cos, sin, interleaved)):
        return turned
    if g.options.runtime.has_block_kernels and (turned := _rotary_kernel(g, op, x, cos, sin, interleaved)):
        return turned
    width = x.sizes[-1] or 0
    pairs = np.arange(width) // 2 if interleaved else np.arange(width) % (width // 2)
    is_first = np.arange(width) % 2 == 0 if interleaved else np.arange(width) < width // 2

    def widened() -> tuple[Tensor, Tensor]:
        signs = g.like(x, np.where(is_first, -1, 1))
        return g.Gather(cos, pairs, axis=-1), g.Mul(g.Gather(sin, pairs, axis=-1), signs)

    wide_cos, wide_sin = g.once((g, cos.name, sin.name, interleaved), widened)
    if interleaved:
        partners = g.Gather(x, np.arange(width) ^ 1, axis=-1)
    else:
        partners = g.Concat(*reversed(g.node("Split", [x], [x.dtype] * 2, axis=-1, num_outputs=2)), axis=-1)
    return g.Add(g.Mul(x, wide_cos), g.Mul(partners, wide_sin))


def _rotary_op(g: Graph, op: Op, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor | None:
    """ONNX's own, for four axes of which the heads' is the second or the third. It broadcasts nothing."""
    angles = (1, 1, 1, *cos.sizes)[-4:]
    head_axis = next((axis for axis in (1, 2) if angles[axis] == 1 and x.rank == 4 and x.sizes[axis]), None)
    if head_axis is None or op.output.rank != 4 or op["cos"].shape != op["sin"].shape:
        return None
    if op["x"].shape != op.output.shape:  # either of two flexible sizes may be 1
        x = g.Expand(x, vector(g, [*sizes_of(g, cos, range(cos.rank - 1)), 1])).shaped(op.output.outline)
    kept = [0, 3 - head_axis]

    def for_each_token(table: Tensor) -> Tensor:
        rows = g.Squeeze(unsqueezed(g, table, range(4 - table.rank)), [head_axis])
        return g.Expand(rows, vector(g, [*sizes_of(g, x, kept), 1]))

    sizes = tuple(op.output.shape[axis] for axis in kept)
    tables = [g.once((g, t.name, head_axis, sizes), functools.partial(for_each_token, t)) for t in (cos, sin)]
    if head_axis == 1:
        return g.RotaryEmbedding(x, *tables, interleaved=int(interleaved))
    turned = g.RotaryEmbedding(_joined(g, x), *tables, interleaved=int(interleaved), num_heads=x.sizes[2])
    return _regrouped(g, turned, x.sizes[:2], x.sizes[2:])


def _joined(g: Graph, x: Tensor) -> Tensor:
    """[batch, tokens, heads, width]  ->  [batch, tokens, heads * width]"""
    batch, tokens, heads, width = x.sizes
    return _regrouped(g, x, (batch, tokens), [(heads or 0) * (width or 0)])


def _regrouped(g: Graph, x: Tensor, leading: Outline, last: Sequence[int | None]) -> Tensor:
    """Other last axes. Sizes that are spelled out let `join_reshapes` drop the node, and a zero copies one."""
    sizes = [size or -1 for size in leading] if leading.count(None) <= 1 else [0] * len(leading)
    return g.Reshape(x, [*sizes, *(size or 0 for size in last)])


def _rotary_kernel(g: Graph, op: Op, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor | None:
    """For [batch, heads, positions, width], with angles that vary along the last two alone."""
    if x.rank != 4 or not all(is_by_position(x.sizes, table.sizes) for table in (cos, sin)):
        return None
    own, of_cos, of_sin, positions = (value.shape[-2] for value in (*op.operands(), op.output))
    if of_cos != of_sin or op.output.rank != 4:
        return None
    tables = [_by_position(g, table) for table in (cos, sin)]
    # The kernel does not broadcast, and either of two flexible sizes may be 1.
    if of_cos != positions:
        shape = g.once((g, own, "positions"), lambda: vector(g, [size_of(g, x, -2), 1]))
        tables = [_expanded(g, table, shape) for table in tables]
    if own != positions:
        x = g.Expand(x, vector(g, [size_of(g, cos, -2), 1]))
    operands = [x, g.const([0], "int64"), *tables]
    return g.node("RotaryEmbedding", operands, [x.dtype], "com.microsoft", interleaved=int(interleaved))[0]


def _expanded(g: Graph, table: Tensor, shape: Tensor) -> Tensor:
    return g.once((g, table.name, shape.name), lambda: g.Expand(table, shape))


def _by_position(g: Graph, table: Tensor) -> Tensor:
    return g.once((g, table.name, "by position"), lambda: g.Reshape(table, [-1, table.sizes[-1] or 0]))


@lowers("fused_attention")
def fused_attention(
    g: Graph, op: Op, query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, scale: float, head_axis: int
) -> Tensor:
    if mask is not None:
        mask = _for_every_score(g, op, mask, query, keys, 3 - head_axis)
    if head_axis == 1:
        return g.Attention(query, keys, values, mask, scale=float(scale))
    operands, heads = [_joined(g, x) for x in (query, keys, values)], query.sizes[2]
    if g.options.has_transformer_ops:
        result = g.Attention(*operands, mask, scale=float(scale), q_num_heads=heads, kv_num_heads=keys.sizes[2])
    else:
        (result,) = g.node(
            "MultiHeadAttention", operands, ["fp32"], "com.microsoft", num_heads=heads, scale=float(scale)
        )
    return _regrouped(g, result, query.sizes[:2], (heads, values.sizes[3]))


def _for_every_score(g: Graph, op: Op, mask: Tensor, query: Tensor, keys: Tensor, token_axis: int) -> Tensor:
    """The kernel broadcasts a mask over examples and heads, but not over queries or keys."""
    counts = tuple(op[name].shape[token_axis] for name in ("query", "keys"))

    def make() -> Tensor:
        usable = workarounds.mask_above_the_lowest(g, mask)
        if op["mask"].shape[2:] == counts:
            return usable
        return g.Expand(usable, vector(g, [size_of(g, x, token_axis) for x in (query, keys)]))

    return g.once((g, mask.name, counts), make)


@lowers("cached_attention")
def cached_attention(
    g: Graph,
    parts: tuple[Tensor, ...],
    past_keys: Tensor,
    past_values: Tensor,
    totals: Tensor,
    longest: Tensor,
    cos: Tensor | None,
    sin: Tensor | None,
    heads: int,
    window: int,
    scale: float,
    interleaved: bool,
) -> list[Tensor]:
    lasts = g.once((totals.name, "lasts"), lambda: g.Sub(totals, g.like(totals, 1)))
    return g.node(
        "GroupQueryAttention",
        [*(*parts, None, None)[:3], past_keys, past_values, lasts, longest, cos, sin],
        ["fp32"] * 3,
        "com.microsoft",
        num_heads=heads,
        kv_num_heads=past_keys.sizes[1],
        scale=scale,
        local_window_size=window or -1,
        do_rotary=int(cos is not None),
        rotary_interleaved=int(interleaved),
    )
