"""Finds the updates that write a few positions of a KV cache, however they are spelled, and makes each state take one.

A layer then reads its part of the old state, and puts its own entries into that copy. So the state can be written last,
and in place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...mil.ir import Op, Value
from ...mil.sizes import Dim
from ...mil.trace import source_of
from ...mil.traits import Trait
from ..core.driver import Rewriter, Rules
from ..core.patterns import integers, slice_mask
from .blends import blended, changed_positions, find_blend, only_position
from .history import history_of
from .narrowing import first_positions
from .spans import MASKS, WHOLE, Span, spans_of

rules = Rules()
run = rules.apply


def _is_cache(b: Rewriter, value: Value) -> bool:
    """A state of a fixed shape, with any entries put into it, or one layer of that."""
    is_layer = ("layer", value) in b.memo
    # An input is copied whatever is done, unless a kernel takes its place.
    is_input = b.options.keeps_own_cache and value.op is None and value.constant is None
    is_whole = is_input or bool(b.local(value, "read_state", "update_cache"))
    return value.tensor.is_static and 0 not in value.shape and (is_layer or is_whole)


def _put(b: Rewriter, cache: Value, entries: Value, positions: Value, axis: int, layers: Sequence[int] = ()) -> Value:
    shape = list(cache.shape)
    shape[axis] = positions.shape[0]
    if layers:
        shape[0] = len(layers)
    return b.op(
        "update_cache", x=cache, entries=b.reshape(entries, shape), positions=positions, axis=axis, layers=tuple(layers)
    )


def _all_positions(b: Rewriter, size: int) -> Value:
    return b.op("range_1d", start=0, end=size, step=1)


def _entry(b: Rewriter, vector: Value, index: int) -> Value:
    return b.op("slice_by_size", x=vector, begin=[index], size=[1])


def _positions(b: Rewriter, update: Op, axis: int, span: Span, count: Dim) -> Value:
    """Those that a slice_update writes. All layers that write the same ones get one value."""
    size = update["x"].tensor.dims[axis]
    earlier: Value | None = b.memo.get((span, size))
    if earlier is not None and earlier.op is not None and b.is_in_block(earlier.op):
        return earlier
    begin, end = (_entry(b, update[name], axis) for name in ("begin", "end"))
    if span.is_squeezed:
        positions = b.op("gather", x=_all_positions(b, size), indices=begin)
    else:
        masks: dict[str, Any] = {"begin_mask": [span.begin is None], "end_mask": [span.end is None]}
        positions = b.op(
            "slice_by_index", x=_all_positions(b, size), begin=begin, end=end, **masks, result_shape=(count,)
        )
        b.memo["end", positions] = span.end
    b.memo[span, size] = positions
    return positions


def _layer_and_rest(cache: Value, spans: list[Span]) -> tuple[int | None, list[Span]]:
    """The one layer that the spans take, if they do, and the spans with that axis whole."""
    layer, count = spans[0].index, cache.shape[0] or 0
    if layer is None or layer >= count:
        return None, spans
    return (layer if count > 1 else None), [WHOLE, *spans[1:]]


@rules("slice_update")
def sliced_entries(b: Rewriter, op: Op) -> Value | None:
    """cache[layer, :, a:b] = entries  ->  update_cache"""
    cache, entries = op["x"], op["update"]
    spans = spans_of(op) if _is_cache(b, cache) else None
    if not spans or entries.rank != sum(not span.is_squeezed for span in spans):
        return None
    sizes = iter(entries.shape)
    counts = [1 if span.is_squeezed else next(sizes) for span in spans]
    layer, rest = _layer_and_rest(cache, spans)
    partial = [axis for axis, span in enumerate(rest) if span != WHOLE and not cache.shape[axis] == counts[axis] == 1]
    if not partial:
        return b.reshape(entries, cache.shape) if layer is None else _whole_layer(b, cache, layer, entries)
    axis = partial[0]
    if len(partial) > 1 or not rest[axis].is_computed:
        return None
    positions = _positions(b, op, axis, rest[axis], counts[axis])
    return _put(b, cache, entries, positions, axis, [] if layer is None else [layer])


def _whole_layer(b: Rewriter, cache: Value, layer: int, contents: Value) -> Value | None:
    """cache[layer] = update_cache(cache[layer])  ->  update_cache"""
    put = b.local(source_of(contents, Trait.RESHAPES, only=b.is_local), "update_cache")
    history = history_of(b, cache, _layer_of)
    if not put or b.memo.get(("layer", put["x"])) != _Layer(history.start, layer, history.by_layer.get(layer, ())):
        return None
    axis = put.settings["axis"] + cache.rank - put.output.rank
    return (
        None if put.settings["layers"] or not axis else _put(b, cache, put["entries"], put["positions"], axis, [layer])
    )


@rules("scatter")
def scattered_entries(b: Rewriter, op: Op) -> Value | None:
    return _scatter(b, op, op["indices"]) if op["indices"].rank == 1 else None


@rules("scatter_along_axis")
def scattered_elements(b: Rewriter, op: Op) -> Value | None:
    """The same, where the indices are one vector, repeated to cover the other axes."""
    cache, indices, axis = op["data"], op["indices"], op.settings["axis"] % op["data"].rank
    tile = b.local(indices, "tile")
    column = tile["x"] if tile else indices
    if column.rank != cache.rank or column.shape[axis] != indices.shape[axis]:
        return None
    others = [other for other in range(cache.rank) if other != axis]
    if any(column.shape[other] != 1 or indices.shape[other] != cache.shape[other] for other in others):
        return None
    return _scatter(b, op, b.reshape(column, (column.shape[axis],)))


def _scatter(b: Rewriter, op: Op, indices: Value) -> Value | None:
    cache, axis = op["data"], op.settings["axis"] % op["data"].rank
    is_plain = op.settings["mode"] == "update" and not op.settings["validate_indices"]
    if not is_plain or not _is_cache(b, cache) or integers(indices) is not None or indices.shape == (0,):
        return None
    positions = b.op("gather", x=_all_positions(b, cache.tensor.dims[axis]), indices=indices)
    entries = op["updates"]
    if positions.shape != (1,):
        # Threads would race to write a position that is given twice, so both get the later entry.
        order = b.op("range_1d", start=0, end=b.op("squeeze", x=b.size_of(positions, 0)), step=1)
        is_same = b.binary("equal", b.expand(positions, [1]), positions)
        last = b.op("reduce_max", x=b.op("select", cond=is_same, a=order, b=0), axes=[1])
        entries = b.op("gather", x=entries, indices=last, axis=axis, result_shape=entries.shape)
    return _put(b, cache, entries, positions, axis)


@rules("add")
def blended_entry(b: Rewriter, op: Op) -> Value | None:
    """cache * (1 - mask) + entry * mask  ->  update_cache"""
    blend = find_blend(b, op)
    if blend is None or not _is_cache(b, blend.cache):
        return None
    if b.options.keeps_own_cache:
        return _put(b, blend.cache, blend.entry, only_position(b, blend.mask), blend.axis)
    # A mask that the model computes is more likely a gate. And a GPU would wait for the count of positions.
    if source_of(blend.mask, Trait.RESHAPES).op is not None or b.options.precision != "fp32":
        return None
    positions = b.memo.get(("changed", source_of(blend.mask, Trait.RESHAPES)))
    if positions is None or not b.is_in_block(positions.op):
        positions = b.memo["changed", source_of(blend.mask, Trait.RESHAPES)] = changed_positions(b, blend.mask)
    old = _entries_at(b, blend.cache, positions, blend.axis)
    return _put(b, blend.cache, blended(b, blend, old, positions), positions, blend.axis)


def _entries_at(b: Rewriter, cache: Value, positions: Value, axis: int) -> Value:
    """Those of a layer are taken from the whole stack, so that the layer need not be copied."""
    layer: _Layer | None = b.memo.get(("layer", cache))
    if layer is None or layer.updates:
        return b.op("gather", x=cache, indices=positions, axis=axis)
    stack = b.op("gather", x=layer.start, indices=positions, axis=axis + layer.start.rank - cache.rank)
    return b.op("gather", x=stack, indices=[layer.index] if stack.rank == cache.rank else layer.index, axis=0)


@dataclass(frozen=True)
class _Layer:
    """What one layer of a stacked cache holds."""

    start: Value
    index: int
    updates: tuple[Op, ...]


def _layer_put(b: Rewriter, cache: Value) -> Op | None:
    op = b.local(cache, "update_cache")
    return op if op and len(op.settings["layers"]) == 1 else None


def _layer_of(b: Rewriter, cache: Value) -> int | None:
    op = _layer_put(b, cache)
    return op.settings["layers"][0] if op else None


@rules("slice_by_index")
def read_one_layer(b: Rewriter, op: Op) -> Value | None:
    """update_cache(cache, layer)[layer]  ->  update_cache(cache[layer])"""
    cache = op["x"]
    spans = spans_of(op) if cache.rank > 1 and _is_cache(b, cache) and ("layer", cache) not in b.memo else None
    layer = _layer_and_rest(cache, spans)[0] if spans else None
    if not spans or layer is None:
        return None
    history, is_squeezed = history_of(b, cache, _layer_of), spans[0].is_squeezed
    updates = history.by_layer.get(layer, ())
    if history.start is cache:
        if set(spans[1:]) == {WHOLE}:
            b.memo["layer", op.output] = _Layer(cache, layer, ())
        return None
    others = [False] * (cache.rank - 1)
    part = b.op(
        "slice_by_index",
        x=history.start,
        begin=[layer] + [0] * len(others),
        end=[layer + 1, *cache.tensor.dims[1:]],
        squeeze_mask=[is_squeezed, *others],
    )
    for update in updates:
        part = _put(b, part, update["entries"], update["positions"], update.settings["axis"] - is_squeezed)
    b.memo["layer", part] = _Layer(history.start, layer, updates)
    return part if set(spans[1:]) == {WHOLE} else _rest_of_slice(b, op, part)


@rules("slice_by_index")
def read_only_layer(b: Rewriter, op: Op) -> Value | None:
    """update_cache(cache)[0, ...]  ->  squeeze(update_cache(cache))[...], for a stack of one layer"""
    cache = op["x"]
    spans = spans_of(op) if cache.rank > 1 and cache.shape[0] == 1 and b.local(cache, "update_cache") else None
    if not spans or not spans[0].is_squeezed or spans[0].index != 0:
        return None
    layer = b.op("squeeze", x=cache, axes=[0])
    return layer if set(spans[1:]) == {WHOLE} else _rest_of_slice(b, op, layer)


def _rest_of_slice(b: Rewriter, op: Op, layer: Value) -> Value:
    """The slice that `op` takes from the other axes, out of one layer."""
    first = op["x"].rank - layer.rank
    arguments: dict[str, Any] = {name: list(slice_mask(op, name)[first:]) for name in MASKS}
    if first == 0:  # the layer has kept its axis
        arguments["begin_mask"][0] = arguments["end_mask"][0] = True
    for name in ("begin", "end"):
        arguments[name] = b.op("slice_by_size", x=op[name], begin=[first], size=[layer.rank])
    return b.op("slice_by_index", x=layer, **arguments, result_shape=op.output.shape)


@rules("slice_by_index")
def read_up_to_update(b: Rewriter, op: Op) -> Value | None:
    """update_cache(cache, a:b)[:b]  ->  update_cache(cache[:b], a:b)"""
    source = source_of(op["x"], Trait.RESHAPES, only=b.is_local)
    put = b.local(source, "update_cache")
    spans = put and spans_of(op)
    partial = [axis for axis, span in enumerate(spans or ()) if span != WHOLE]
    if not put or not spans or len(partial) != 1:
        return None
    axis, end = partial[0], b.memo.get(("end", put["positions"]))
    if end is None or spans[axis] != Span(None, end) or op["x"].shape[axis] != source.shape[put.settings["axis"]]:
        return None
    return first_positions(b, op["x"], axis, _entry(b, op["end"], axis), put["positions"])


@rules("write_state")
def write_layers_together(b: Rewriter, op: Op) -> Sequence[Value] | None:
    """A chain of update_cache at the same positions of different layers  ->  one"""
    cache = op["data"]
    latest = _layer_put(b, cache)
    entries: dict[int, Value] = {}
    while latest and (put := _layer_put(b, cache)) and put.settings["layers"][0] not in entries:
        if put["positions"] is not latest["positions"] or put.settings["axis"] != latest.settings["axis"]:
            break
        entries[put.settings["layers"][0]], cache = put["entries"], put["x"]
    if not latest or len(entries) < 2:
        return None
    layers = sorted(entries)
    joined = b.op("concat", values=_unviewed(b, [entries[layer] for layer in layers]), axis=0)
    return b.again_all(op, [], data=_put(b, cache, joined, latest["positions"], latest.settings["axis"], layers))


def _unviewed(b: Rewriter, parts: list[Value]) -> list[Value]:
    """Joined on the first axis, the layers' entries come in the same order whether or not they have an axis for it."""
    views = [b.local(part, Trait.RESHAPES) for part in parts]
    sources = [view["x"] for view in views if view]
    is_alike = len(sources) == len(parts) and len({source.outline for source in sources}) == 1
    return sources if is_alike and sources[0].outline == parts[0].outline[1:] else parts
