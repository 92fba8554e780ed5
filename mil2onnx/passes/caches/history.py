"""A stacked KV cache as a chain of updates, each of one layer."""

from collections.abc import Callable
from dataclasses import dataclass

from ...mil.ir import Op, Value
from ..core.driver import Rewriter


@dataclass(frozen=True)
class History:
    start: Value
    by_layer: dict[int, tuple[Op, ...]]  # in order


def history_of(b: Rewriter, cache: Value, layer_of: Callable[[Rewriter, Value], int | None]) -> History:
    """`layer_of` gives the layer that a value's op updates. Each history is kept, so that no chain is walked twice."""
    updates, earlier = [], cache
    while ("history", earlier) not in b.memo and (layer := layer_of(b, earlier)) is not None:
        assert earlier.op is not None
        updates.append((layer, earlier.op))
        earlier = earlier.op["x"]
    known = b.memo.get(("history", earlier)) or History(earlier, {})
    by_layer = dict(known.by_layer)
    for layer, op in reversed(updates):
        by_layer[layer] = (*by_layer.get(layer, ()), op)
    b.memo["history", cache] = history = History(known.start, by_layer)
    return history
