"""A loop whose body is one cell becomes an LSTM or GRU op."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...mil.dataflow import has_effect
from ...mil.ir import Op, Value
from ...mil.trace import operand_orders, producer, scalar, source_of
from ...mil.traits import Trait
from ...mil.types import ListType
from ..core.driver import Rewriter, Rules
from ..core.patterns import integers
from . import cells
from .cells import Cell

rules = Rules()
run = rules.apply


@dataclass(frozen=True)
class _CountedLoop:
    """for counter in range(trips). A variable is an input of the loop's body."""

    op: Op
    counter: Value
    trips: Value
    initial: dict[Value, Value]  # each variable before the first trip
    following: dict[Value, Value]  # and on the next trip

    @property
    def count(self) -> int | None:
        return None if self.trips.constant is None else int(scalar(self.trips) or 0)


def _counted_loop(op: Op) -> _CountedLoop | None:
    test, body = op.blocks
    less = producer(test.outputs[0], "less")
    if less is None or len(test.ops) != 1 or less["x"] not in test.inputs or less["y"] in test.inputs:
        return None
    counter = body.inputs[test.inputs.index(less["x"])]
    initial = dict(zip(body.inputs, op.many("loop_vars"), strict=True))
    loop = _CountedLoop(op, counter, less["y"], initial, dict(zip(body.inputs, body.outputs, strict=True)))
    counts_from_zero = scalar(initial[counter]) == 0 and _is_next(loop.following[counter], counter)
    is_never_run = loop.count is not None and loop.count <= 0
    return loop if counts_from_zero and counter.dtype == loop.trips.dtype == "int32" and not is_never_run else None


def _is_next(value: Value, counter: Value) -> bool:
    op = producer(value, "add")
    return op is not None and any(x is counter and scalar(y) == 1 for x, y in operand_orders(op))


def _unviewed(value: Value) -> Value:
    """Through reshapes that only add or drop leading axes of size 1."""
    return source_of(value, Trait.RESHAPES, only=_keeps_matrix)


def _keeps_matrix(view: Op) -> bool:
    x, result = view["x"], view.output
    return x.outline[-2:] == result.outline[-2:] and {*x.shape[:-2], *result.shape[:-2]} <= {1}


def _read_at(value: Value, counter: Value) -> Value | None:
    """The tensor or list that `value` is entry `counter` of."""
    entry = _unviewed(value)
    if (gather := producer(entry, "gather")) and gather["indices"] is counter and gather["x"].rank == 3:
        return gather["x"] if gather.settings["axis"] % 3 == 0 and not gather.settings["batch_dims"] else None
    if (read := producer(entry, "list_read")) and read["index"] is counter and read["ls"].rank == 2:
        return read["ls"]
    return None


def _is_zero(value: Value) -> bool:
    if value.constant is not None:
        return not value.constant.array().any()
    fill = producer(value, "fill") or producer(value, "fill_like")
    return fill is not None and fill.settings["value"] == 0


def _first_then_zeros(history: Value) -> Value | None:
    op = producer(history, "concat")
    if op is None or op.settings["axis"] % 3 or op.settings["interleave"]:
        return None
    first, *rest = op.many("values")
    return first if first.shape[0] == 1 and all(map(_is_zero, rest)) else None


def _start_of_history(b: Rewriter, loop: _CountedLoop, cell: Cell, history: Value) -> Value | None:
    """The initial state, if each trip writes its new state into the next row of `history`."""
    first, write = _first_then_zeros(loop.initial[history]), producer(loop.following[history], "scatter")
    if first is None or write is None or write["data"] is not history:
        return None
    writes_a_row = write.settings["mode"] in ("add", "update") and write.settings["axis"] % 3 == 0
    if writes_a_row and _is_next(write["indices"], loop.counter) and _unviewed(write["updates"]) is cell.after[0]:
        return b.op("squeeze", x=first, axes=(0,))
    return None


@rules("while_loop")
def loop_to_layer(b: Rewriter, op: Op) -> Sequence[Value] | None:
    """for i in range(n): state = cell(x[i], state)  ->  lstm(x, state) or gru(x, state)"""
    loop = None if has_effect(op) else _counted_loop(op)
    if loop is None:
        return None
    for inner in op.blocks[1].ops:
        for cell in cells.spelled_out(inner.output):
            if (results := _as_layer(b, loop, cell)) is not None:
                return results
    return None


def _as_layer(b: Rewriter, loop: _CountedLoop, cell: Cell) -> list[Value] | None:
    source = _read_at(cell.x, loop.counter)
    if source is None or source in loop.initial or source.op in loop.op.blocks[1].ops:
        return None
    # A state is carried from trip to trip. coremltools writes a GRU's into a tensor of all its values instead.
    history = _read_at(cell.before[0], loop.counter) if cell.layer.kind == "gru" else None
    if history is not None and history in loop.initial:
        if (start := _start_of_history(b, loop, cell, history)) is None:
            return None
        states: tuple[Value, ...] = (start,)
    elif all(loop.following.get(old) is new for old, new in zip(cell.before, cell.after, strict=True)):
        history, states = None, tuple(loop.initial[state] for state in cell.before)
    else:
        return None

    if loop.count is None:
        trips = b.op("range_1d", start=0, end=b.reshape(loop.trips, ()), step=1)
    else:
        trips = b.const(np.arange(loop.count))
    sequence, *last_states = cells.over_steps(b, cell, _steps(b, loop, cell, source, trips), states)

    results = []
    for (variable, following), output in zip(loop.following.items(), loop.op.outputs, strict=True):
        initial, write = loop.initial[variable], producer(following, "list_write")
        if variable is loop.counter:
            counted = loop.trips if loop.count else b.binary("maximum", loop.trips, 0)
            results.append(b.reshape(counted, output.shape))
        elif variable is history and loop.count is not None and initial.shape[0] == loop.count + 1:
            results.append(b.op("concat", values=[b.expand(states[0], [0]), sequence], axis=0))
        elif variable is history:
            rows = b.binary("add", trips, 1)
            results.append(b.op("scatter", data=initial, indices=rows, updates=sequence, mode="update"))
        elif following in cell.after:
            last = last_states[cell.after.index(following)]
            # With no trip, a variable keeps its initial value, and an unknown batch of 1 is not broadcast.
            if loop.count is None and (variable not in cell.before or not last.tensor.is_static):
                last = b.choose(b.binary("greater", b.reshape(loop.trips, ()), 0), last, initial)
            results.append(last)
        elif write and write.operands() == [variable, loop.counter, cell.after[0]]:
            filled = b.value(output.type, "list_scatter")
            results.append(b.define("list_scatter", [filled], ls=initial, indices=trips, value=sequence).output)
        else:
            return None
    return results


def _steps(b: Rewriter, loop: _CountedLoop, cell: Cell, source: Value, trips: Value) -> Value:
    """The cell's input on every trip."""
    shape = (loop.count, *cell.x.outline)
    if isinstance(source.type, ListType):
        return b.op("list_gather", ls=source, indices=trips, result_shape=shape)
    if loop.count is not None and loop.count == source.shape[0]:
        return source
    return b.op("gather", x=source, indices=trips, axis=0, result_shape=shape)


@rules("list_gather")
def read_back(b: Rewriter, op: Op) -> Value | None:
    """list_gather(list_scatter(ls, range(n), x), range(n))  ->  x"""
    write = producer(op["ls"], "list_scatter")
    if write is None:
        return None
    places = integers(op["indices"])
    if places is None:
        is_same = op["indices"] is write["indices"] and producer(op["indices"], "range_1d") is not None
    else:
        is_same = places == integers(write["indices"]) == list(range(len(places)))
    return write["value"] if is_same else None
