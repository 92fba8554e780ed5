"""Key-value caches. Written naively, each layer's update copies the cache of every layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..mil.ir import Function, Op, Value
from ..mil.types import NUMPY
from ..options import Options
from .editor import Editor, Rules, has_effect, remove_dead
from .patterns import slice_bounds
from .sizes import Size

rules = Rules(needs_sizes=True)


def forward_states(function: Function, options: Options) -> None:
    """A read gives what was last written, and only the last write matters."""
    body = function.body
    if any(
        op.blocks and (has_effect(op) or any(i.kind == "read_state" for b in op.blocks for i in b.walk()))
        for op in body.ops
    ):
        return
    current: dict[Value, Value] = {}
    replaced: dict[Value, Value] = {}
    last_write: dict[Value, Op] = {}
    for op in body.walk():
        op.substitute(replaced)
        if op.kind == "write_state":
            current[op["input"]], last_write[op["input"]] = op["data"], op
        elif op.kind == "read_state" and current.setdefault(op["input"], op.output).shape == op.output.shape:
            replaced[op.output] = current[op["input"]]
        elif op.kind == "read_state":
            return
    for block in (body, *(block for op in body.walk() for block in op.blocks)):
        block.outputs = [replaced.get(value, value) for value in block.outputs]
    body.ops = [op for op in body.ops if op.kind != "write_state" or last_write[op["input"]] is op]
    remove_dead(body)


@dataclass(frozen=True)
class _Span:
    """What a slice takes from one axis, with a stride of 1. None is the axis's own start or end."""

    begin: Size | None
    end: Size | None
    squeezed: bool = False

    @property
    def index(self) -> int | None:
        """The position, if it takes just one and that is known."""
        first = self.begin.known if self.begin else 0
        is_single = self.squeezed or (first is not None and self.end == Size(None, first + 1))
        return first if first is not None and first >= 0 and is_single else None


_WHOLE = _Span(None, None)


def _spans(b: Editor, op: Op) -> list[_Span] | None:
    rank, begin, end = op["x"].rank, b.sizes.entries(op["begin"]), b.sizes.entries(op["end"])
    if not begin or not end or not len(begin) == len(end) == rank or set(op.settings["stride"] or ()) - {1}:
        return None
    first, last, squeeze = (op.settings[name] or (False,) * rank for name in ("begin_mask", "end_mask", "squeeze_mask"))
    spans = []
    for axis, size in enumerate(op["x"].shape):
        to_the_end = last[axis] or squeeze[axis] or (size is not None and end[axis].low >= size)
        start = None if first[axis] or begin[axis].known == 0 else begin[axis]
        stop = Size(None, size) if size and start and start.known == size - 1 and to_the_end else None
        spans.append(_Span(start, stop if to_the_end else end[axis], squeeze[axis]))
    return spans


def _layer_written(b: Editor, value: Value) -> tuple[Op, int, list[_Span]] | None:
    """An update of one position along the first axis: that position, and its other spans."""
    op = b.local(value, "slice_update")
    spans = _spans(b, op) if op and (value.shape[0] or 0) > 1 else None
    return (op, spans[0].index, spans[1:]) if op and spans and spans[0].index is not None else None


def _with_first(b: Editor, op: Op, first: range) -> dict[str, object]:
    """A slice's arguments, with another range of the first axis, which is kept."""
    rank = op["x"].rank
    changed: dict[str, object] = {}
    for name, bound in (("begin", first.start), ("end", first.stop)):
        rest = b.op("slice_by_size", op[name], (rank - 1,), x=op[name], begin=[1], size=[rank - 1])
        changed[name] = b.op(
            "concat", op[name], values=[b.const(np.array([bound], NUMPY[op[name].dtype])), rest], axis=0
        )
    for name in ("begin_mask", "end_mask", "squeeze_mask"):
        changed[name] = (False, *(op.settings[name] or (False,) * rank)[1:])
    return changed


def _one_layer(b: Editor, op: Op) -> Value:
    """An update, with the first axis that it may have left out."""
    is_squeezed = (op.settings["squeeze_mask"] or (False,))[0]
    return b.expand(op["update"], [0]) if is_squeezed else op["update"]


@rules("slice_by_index")
def read_one_layer(b: Editor, op: Op) -> Value | None:
    """update(update(cache, 0, a), 1, b)[1]  ->  update(cache[1], b)"""
    spans, cache = _spans(b, op), op["x"]
    if not spans or spans[0].index is None or cache.rank < 2 or not _layer_written(b, cache):
        return None
    layer, updates = spans[0].index, []
    while (written := _layer_written(b, cache)) is not None:
        cache = written[0]["x"]
        updates += [written[0]] * (written[1] == layer)
    shape, whole = (1, *cache.shape[1:]), [-1] * (cache.rank - 1)
    if layer >= (cache.shape[0] or 0):
        return None
    part = b.op("slice_by_size", cache, shape, x=cache, begin=[layer] + [0] * len(whole), size=[1, *whole])
    for update in reversed(updates):
        (part,) = b.again(update, [shape], x=part, update=_one_layer(b, update), **_with_first(b, update, range(1)))
    changes = _with_first(b, op, range(1)) | {"squeeze_mask": op.settings["squeeze_mask"]}
    return b.again(op, [op.output.shape], x=part, **changes)[0]


@rules("slice_by_index")
def read_up_to_update(b: Editor, op: Op) -> Value | None:
    """update(cache, [a:b], new)[:b]  ->  concat(cache[:a], new)"""
    spans, source, dropped = _spans(b, op), op["x"], 0
    if not spans:
        return None
    if (
        (outer := b.local(source, "slice_by_index"))
        and outer["x"].shape[1:] == source.shape
        and outer["x"].shape[0] == 1
    ):
        cut = _spans(b, outer)
        if cut and cut[0].squeezed and set(cut[1:]) == {_WHOLE}:
            source, spans, dropped = outer["x"], [cut[0], *spans], 1
    elif spans[0].squeezed and source.shape[0] == 1:
        dropped = 1
    update = b.local(source, "slice_update")
    written = update and _spans(b, update)
    if not update or not written or update["update"].rank != source.rank:
        return None
    axes = [axis for axis, span in enumerate(written) if span != _WHOLE]
    if len(axes) != 1 or axes[0] < dropped:
        return None
    axis, span = axes[0], written[axes[0]]
    wanted = [_Span(None, span.end) if at == axis else _WHOLE for at in range(source.rank)]
    if spans[dropped:] != wanted[dropped:] or span.begin is None or span.end is None:
        return None
    if b.sizes.dims(update["update"])[axis].low < 1:
        return None  # an empty update may begin after its end
    shape: Sequence[int | None] = [None if at == axis else size for at, size in enumerate(source.shape)]
    others = [at != axis for at in range(source.rank)]
    before = b.op(
        "slice_by_index", source, shape, x=update["x"], begin=[0] * source.rank, end=update["begin"], end_mask=others
    )
    joined = b.op("concat", source, shape, values=[before, update["update"]], axis=axis)
    return b.op("squeeze", op.output, x=joined, axes=(0,)) if dropped else joined


@rules("slice_by_index")
def read_layer_start(b: Editor, op: Op) -> Value | None:
    """cache[layer][:n]  ->  one slice, which copies only what is used"""
    first, spans = b.sole(op["x"], "slice_by_size"), _spans(b, op)
    bounds = first and slice_bounds(first)
    if not first or not bounds or not spans or spans[0] != _WHOLE or op["x"].rank < 2:
        return None
    if bounds[1:] != [range(size) for size in first["x"].tensor.dims[1:]]:
        return None
    return b.again(op, [op.output.shape], x=first["x"], **_with_first(b, op, bounds[0]))[0]


@rules("write_state")
def write_layers_together(b: Editor, op: Op) -> Sequence[Value] | None:
    """A chain of updates at the same place in each layer  ->  one update for each run of layers"""
    cache, updates = op["data"], dict[int, Op]()
    latest = _layer_written(b, cache)
    while latest and (written := _layer_written(b, cache)) and written[1] not in updates and written[2] == latest[2]:
        updates[written[1]], cache = written[0], written[0]["x"]
    runs = [
        [layer for _, layer in run] for _, run in groupby(enumerate(sorted(updates)), lambda pair: pair[1] - pair[0])
    ]
    if len(runs) == len(updates) or max(updates) >= (cache.shape[0] or 0):
        return None
    for run in runs:
        layers, first = [_one_layer(b, updates[layer]) for layer in run], updates[run[0]]
        joined = b.op("concat", layers[0], (len(run), *layers[0].shape[1:]), values=layers, axis=0)
        bounds = _with_first(b, first, range(run[0], run[-1] + 1))
        (cache,) = b.again(first, [cache.shape], x=cache, update=joined, **bounds)
    return b.again(op, [], data=cache)
