"""The ops that passes add."""

import numpy as np

from ...mil.infer.moves import is_by_position
from ...mil.ir import Block, Op, Value
from ...mil.trace import producer
from ..graph import Graph, Tensor
from ..helpers.rounding import rounded
from ..helpers.sizes import size_of, vector
from ..helpers.views import along
from ..registry import lowers
from ..weights.embedding import picked_rows


@lowers("rms_norm")
def rms_norm(g: Graph, x: Tensor, gamma: Tensor | None, axis: int, epsilon: float) -> Tensor:
    # Spelled exactly as ONNX Runtime fuses it. RMSNormalization itself needs opset 23.
    mean = g.ReduceMean(g.Pow(x, g.like(x, 2)), [-1 if axis == x.rank - 1 else axis], keepdims=1)
    normalized = g.Div(x, g.Sqrt(g.Add(mean, g.like(x, epsilon))))
    return normalized if gamma is None else g.Mul(normalized, along(g, gamma, axis, x.rank))


@lowers("round_to")
def round_to(g: Graph, x: Tensor, dtype: str) -> Tensor:
    return rounded(g, x, dtype)


@lowers("embedding")
def embedding(g: Graph, x: Tensor, indices: Tensor) -> Tensor:
    return picked_rows(g, x, indices)


@lowers("update_cache")
def update_cache(
    g: Graph, op: Op, x: Tensor, entries: Tensor, positions: Tensor, axis: int, layers: tuple[int, ...]
) -> Tensor:
    """Updates of different layers become one node, even at different positions. A state is then written in place."""
    updates = [(_cache_indices(g, x, positions, axis, layers), entries)]
    cache, written = op["x"], set(layers)
    while layers and (earlier := _update_of_other_layers(cache, axis, written)):
        cache = earlier["x"]
        x, entries, positions = g.block(Block([], [], [cache, earlier["entries"], earlier["positions"]]))
        updates.append((_cache_indices(g, x, positions, axis, earlier.settings["layers"]), entries))
        written.update(earlier.settings["layers"])
    if len(updates) == 1:
        return g.ScatterND(x, *updates[0])
    indices = [g.Reshape(places, [-1, axis + 1]) for places, _ in updates]
    flat = [g.Reshape(new, [-1, *op.output.tensor.dims[axis + 1 :]]) for _, new in updates]
    return g.ScatterND(x, g.Concat(*indices, axis=0), g.Concat(*flat, axis=0))


def _update_of_other_layers(cache: Value, axis: int, written: set[int]) -> Op | None:
    op = producer(cache, "update_cache")
    is_apart = (
        op and op.settings["axis"] == axis and op.settings["layers"] and written.isdisjoint(op.settings["layers"])
    )
    return op if is_apart else None


def _cache_indices(g: Graph, x: Tensor, positions: Tensor, axis: int, layers: tuple[int, ...]) -> Tensor:
    places = [tuple(range(size or 0)) for size in x.sizes[:axis]]
    if layers:
        places[0] = layers

    def indices() -> Tensor:
        starts = np.stack(np.meshgrid(*places, [0], indexing="ij"), axis=-1).astype(np.int64)
        return g.Add(starts, g.Mul(g.Unsqueeze(g.cast(positions, "int64"), [1]), [0] * axis + [1]))

    return g.once((g, positions.name, *places), indices)


@lowers("rotary")
def rotary(g: Graph, op: Op, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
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
