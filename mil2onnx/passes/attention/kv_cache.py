"""Updates a stacked key-value cache once, and reads each layer's part from the old one.

Written naively, each layer's update copies the cache of every layer.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...mil.ir import Op, Value
from ...mil.types import NUMPY
from ..core.driver import Rewriter, Rules
from ..core.patterns import has_unit_strides, slice_bounds, slice_mask
from ..core.sizes import Size

rules = Rules(needs_sizes=True)
run = rules.apply

_MASKS = ("begin_mask", "end_mask", "squeeze_mask")


@dataclass(frozen=True)
class _Span:
    """What a slice takes from one axis, with a stride of 1. None is the axis's own start or end."""

    begin: Size | None
    end: Size | None
    is_squeezed: bool = False

    @property
    def index(self) -> int | None:
        """The position, if it takes just one and that is known."""
        first = self.begin.known if self.begin else 0
        if first is None or first < 0:
            return None
        return first if self.is_squeezed or self.end == Size(None, first + 1) else None


_WHOLE = _Span(None, None)


def _spans(b: Rewriter, op: Op) -> list[_Span] | None:
    begins, ends = b.sizes.entries(op["begin"]), b.sizes.entries(op["end"])
    if not begins or not ends or not len(begins) == len(ends) == op["x"].rank or not has_unit_strides(op):
        return None
    from_first, to_last, squeezed = (slice_mask(op, name) for name in _MASKS)
    spans = []
    for axis, size in enumerate(op["x"].shape):
        begin = None if from_first[axis] or begins[axis].known == 0 else begins[axis]
        end: Size | None = ends[axis]
        if to_last[axis] or squeezed[axis] or (size is not None and ends[axis].low >= size):
            is_last_position = size and begin and begin.known == size - 1
            end = Size(None, size) if size and is_last_position else None
        spans.append(_Span(begin, end, squeezed[axis]))
    return spans


@dataclass(frozen=True)
class _LayerUpdate:
    """A slice_update of one position along the first axis."""

    op: Op
    layer: int
    spans: list[_Span]  # of the other axes


def _layer_update(b: Rewriter, cache: Value) -> _LayerUpdate | None:
    op = b.local(cache, "slice_update")
    spans = _spans(b, op) if op and (cache.shape[0] or 0) > 1 else None
    if not op or not spans or spans[0].index is None:
        return None
    return _LayerUpdate(op, spans[0].index, spans[1:])


@dataclass(frozen=True)
class _History:
    """A cache as a chain of updates: what it started as, and each layer's updates in order."""

    start: Value
    by_layer: dict[int, tuple[Op, ...]]


def _history(b: Rewriter, cache: Value) -> _History:
    """Each is remembered, so that the next layer's read need not walk the whole chain again."""
    updates, earlier = [], cache
    while earlier not in b.memo and (update := _layer_update(b, earlier)) is not None:
        updates.append(update)
        earlier = update.op["x"]
    known = b.memo.get(earlier) or _History(earlier, {})
    by_layer = dict(known.by_layer)
    for update in reversed(updates):
        by_layer[update.layer] = (*by_layer.get(update.layer, ()), update.op)
    b.memo[cache] = history = _History(known.start, by_layer)
    return history


def _on_layers(b: Rewriter, op: Op, layers: range) -> dict[str, object]:
    """A slice's arguments, with another range of the first axis, which is not squeezed."""
    arguments: dict[str, object] = {}
    for name, bound in (("begin", layers.start), ("end", layers.stop)):
        rest = b.op("slice_by_size", x=op[name], begin=[1], size=[op["x"].rank - 1])
        arguments[name] = b.op("concat", values=[b.const(np.array([bound], NUMPY[op[name].dtype])), rest], axis=0)
    for name in _MASKS:
        arguments[name] = (False, *slice_mask(op, name)[1:])
    return arguments


def _new_rows(b: Rewriter, update: Op) -> Value:
    """What an update writes, with the axis of layers that it may have left out."""
    return b.expand(update["update"], [0]) if slice_mask(update, "squeeze_mask")[0] else update["update"]


@rules("slice_by_index")
def read_one_layer(b: Rewriter, op: Op) -> Value | None:
    """update(update(cache, 0, a), 1, b)[1]  ->  update(cache[1], b)"""
    spans, cache = _spans(b, op), op["x"]
    if not spans or spans[0].index is None or cache.rank < 2 or not _layer_update(b, cache):
        return None
    layer, history = spans[0].index, _history(b, cache)
    cache = history.start
    if layer >= (cache.shape[0] or 0):
        return None
    others = cache.rank - 1
    part = b.op("slice_by_size", x=cache, begin=[layer] + [0] * others, size=[1] + [-1] * others)
    for own in history.by_layer.get(layer, ()):
        part = b.again(own, part.shape, x=part, update=_new_rows(b, own), **_on_layers(b, own, range(1)))
    arguments = _on_layers(b, op, range(1)) | {"squeeze_mask": op.settings["squeeze_mask"]}
    return b.again(op, x=part, **arguments)


@dataclass(frozen=True)
class _Read:
    source: Value
    spans: list[_Span]
    drops_layer_axis: bool  # the source's first axis has size 1, and the result lacks it


def _read(b: Rewriter, op: Op) -> _Read | None:
    """What a slice takes, looking through an earlier slice that only drops the axis of layers."""
    spans, source = _spans(b, op), op["x"]
    if not spans:
        return None
    earlier = b.local(source, "slice_by_index")
    if earlier is None or earlier["x"].shape != (1, *source.shape):
        return _Read(source, spans, spans[0].is_squeezed and source.shape[0] == 1)
    outer = _spans(b, earlier)
    if outer and outer[0].is_squeezed and set(outer[1:]) == {_WHOLE}:
        return _Read(earlier["x"], [outer[0], *spans], drops_layer_axis=True)
    return None


@rules("slice_by_index")
def read_up_to_update(b: Rewriter, op: Op) -> Value | None:
    """update(cache, [a:b], new)[:b]  ->  concat(cache[:a], new)"""
    read = _read(b, op)
    update = read and b.local(read.source, "slice_update")
    written = update and _spans(b, update)
    if not read or not update or not written or update["update"].rank != read.source.rank:
        return None
    rank, first = read.source.rank, int(read.drops_layer_axis)
    partial_axes = [axis for axis, span in enumerate(written) if span != _WHOLE]
    if len(partial_axes) != 1 or partial_axes[0] < first:
        return None
    (axis,) = partial_axes
    span = written[axis]
    up_to_end = [_Span(None, span.end) if other == axis else _WHOLE for other in range(rank)]
    if read.spans[first:] != up_to_end[first:] or span.begin is None or span.end is None:
        return None
    if b.sizes.dims(update["update"])[axis].low < 1:
        return None  # an empty update may begin after its end
    to_last = [other != axis for other in range(rank)]
    earlier = b.op("slice_by_index", x=update["x"], begin=[0] * rank, end=update["begin"], end_mask=to_last)
    joined = b.op("concat", values=[earlier, update["update"]], axis=axis)
    return b.op("squeeze", x=joined, axes=(0,)) if read.drops_layer_axis else joined


@rules("slice_by_index")
def read_layer_start(b: Rewriter, op: Op) -> Value | None:
    """cache[layer][:n]  ->  one slice, which copies only what is used"""
    layer, spans = b.sole(op["x"], "slice_by_size"), _spans(b, op)
    bounds = layer and slice_bounds(layer)
    if not layer or not bounds or not spans or spans[0] != _WHOLE or op["x"].rank < 2:
        return None
    if bounds[1:] != [range(size) for size in layer["x"].tensor.dims[1:]]:
        return None
    return b.again(op, x=layer["x"], **_on_layers(b, op, bounds[0]))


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
        joined = b.op("concat", values=[_new_rows(b, updates[layer]) for layer in layers], axis=0)
        cache = b.again(first, cache.shape, x=cache, update=joined, **_on_layers(b, first, layers))
    return b.again_all(op, [], data=cache)
