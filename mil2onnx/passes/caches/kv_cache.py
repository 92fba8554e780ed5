"""Updates a stacked KV cache once, and reads each layer's part from the old one.

Written naively, each layer's update copies the cache of every layer. This takes the updates that `cache_updates`
leaves: those of a whole layer, or of a fixed place in it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...mil.ir import Op, Value
from ...mil.types import NUMPY
from ..core.driver import Rewriter, Rules
from ..core.patterns import slice_mask
from .history import history_of
from .spans import MASKS, Span, spans_of

rules = Rules()
run = rules.apply


@dataclass(frozen=True)
class _LayerUpdate:
    """A slice_update of one position along the first axis."""

    op: Op
    layer: int
    spans: list[Span]  # of the other axes


def _layer_update(b: Rewriter, cache: Value) -> _LayerUpdate | None:
    op = b.local(cache, "slice_update")
    spans = spans_of(op) if op and (cache.shape[0] or 0) > 1 else None
    if not op or not spans or spans[0].index is None:
        return None
    return _LayerUpdate(op, spans[0].index, spans[1:])


def _layer_of(b: Rewriter, cache: Value) -> int | None:
    update = _layer_update(b, cache)
    return update.layer if update else None


def _on_layers(b: Rewriter, op: Op, layers: range) -> dict[str, object]:
    """A slice's arguments, with another range of the first axis, which is not squeezed."""
    arguments: dict[str, object] = {}
    for name, bound in (("begin", layers.start), ("end", layers.stop)):
        rest = b.op("slice_by_size", x=op[name], begin=[1], size=[op["x"].rank - 1])
        arguments[name] = b.op("concat", values=[b.const(np.array([bound], NUMPY[op[name].dtype])), rest], axis=0)
    for name in MASKS:
        arguments[name] = (False, *slice_mask(op, name)[1:])
    return arguments


def _new_entries(b: Rewriter, update: Op) -> Value:
    """What an update writes, with the axis of layers that it may have left out."""
    return b.expand(update["update"], [0]) if slice_mask(update, "squeeze_mask")[0] else update["update"]


@rules("slice_by_index")
def read_one_layer(b: Rewriter, op: Op) -> Value | None:
    """update(update(cache, 0, a), 1, b)[1]  ->  update(cache[1], b)"""
    spans, cache = spans_of(op), op["x"]
    if not spans or spans[0].index is None or cache.rank < 2 or not _layer_update(b, cache):
        return None
    layer, history = spans[0].index, history_of(b, cache, _layer_of)
    cache = history.start
    if layer >= (cache.shape[0] or 0):
        return None
    others = cache.rank - 1
    part = b.op("slice_by_size", x=cache, begin=[layer] + [0] * others, size=[1] + [-1] * others)
    for own in history.by_layer.get(layer, ()):
        part = b.again(own, part.shape, x=part, update=_new_entries(b, own), **_on_layers(b, own, range(1)))
    arguments = _on_layers(b, op, range(1)) | {"squeeze_mask": op.settings["squeeze_mask"]}
    return b.again(op, x=part, **arguments)


def _consecutive(numbers: Iterable[int]) -> list[range]:
    runs: list[range] = []
    for number in sorted(numbers):
        start = runs.pop().start if runs and runs[-1].stop == number else number
        runs.append(range(start, number + 1))
    return runs


@rules("write_state")
def write_layers_together(b: Rewriter, op: Op) -> Sequence[Value] | None:
    """A chain of updates at the same place in each layer  ->  one update for each run of layers"""
    cache = op["data"]
    latest = _layer_update(b, cache)
    if latest is None:
        return None
    updates: dict[int, Op] = {}
    while (update := _layer_update(b, cache)) and update.layer not in updates and update.spans == latest.spans:
        updates[update.layer], cache = update.op, update.op["x"]
    runs = _consecutive(updates)
    if len(runs) == len(updates) or max(updates) >= (cache.shape[0] or 0):
        return None
    for layers in runs:
        first = updates[layers.start]
        joined = b.op("concat", values=[_new_entries(b, updates[layer]) for layer in layers], axis=0)
        cache = b.again(first, cache.shape, x=cache, update=joined, **_on_layers(b, first, layers))
    return b.again_all(op, [], data=cache)
