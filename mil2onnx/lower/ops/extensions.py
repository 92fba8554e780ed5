"""The ops that passes add."""

import numpy as np

from ...mil.ir import Block, Op, Value
from ...mil.trace import producer
from ..graph import Graph, Tensor
from ..helpers.rounding import rounded
from ..helpers.sizes import size_of
from ..helpers.views import along, filled
from ..registry import lowers
from ..weights.embedding import picked_rows


@lowers("rms_norm")
def rms_norm(g: Graph, x: Tensor, gamma: Tensor | None, axis: int, epsilon: float) -> Tensor:
    if g.options.has_transformer_ops and axis == x.rank - 1:
        scale = filled(g, [size_of(g, x, -1)], 1) if gamma is None else gamma
        return g.RMSNormalization(x, scale, epsilon=float(epsilon))
    # Spelled exactly as ONNX Runtime fuses it.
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
