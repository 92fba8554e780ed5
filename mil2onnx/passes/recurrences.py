"""Looped and unrolled recurrences become single LSTM and GRU ops."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..mil.ir import Block, Function, Op, Value
from ..mil.types import ListType, StateType
from ..options import Options
from . import cells
from .builder import RESHAPES, Builder
from .cells import Cell
from .editor import Editor, Rules, has_effect, remove_dead
from .patterns import either_way, integers, scalar

rules = Rules()


def _unviewed(value: Value) -> Value:
    """Through reshapes that only add or drop leading axes of size 1."""
    while value.op is not None and value.op.kind in RESHAPES:
        inner = value.op["x"]
        if inner.shape[-2:] != value.shape[-2:] or not {*inner.shape[:-2], *value.shape[:-2]} <= {1}:
            break
        value = inner
    return value


def _is_next(value: Value, counter: Value) -> bool:
    op = value.op
    return op is not None and op.kind == "add" and any(x is counter and scalar(y) == 1 for x, y in either_way(op))


def _read_at(value: Value, counter: Value) -> Value | None:
    """The tensor or list that `value` is entry `counter` of."""
    op = _unviewed(value).op
    if op is not None and op.kind == "gather" and op["indices"] is counter and op["x"].rank == 3:
        return op["x"] if op.settings["axis"] % 3 == 0 and not op.settings["batch_dims"] else None
    return (
        op["ls"]
        if op is not None and op.kind == "list_read" and op["index"] is counter and op["ls"].rank == 2
        else None
    )


def _is_zero(value: Value) -> bool:
    if value.constant is not None:
        return not value.constant.array().any()
    return value.op is not None and value.op.kind in ("fill", "fill_like") and value.op.settings["value"] == 0


def _first_then_zeros(history: Value) -> Value | None:
    op = history.op
    if op is None or op.kind != "concat" or op.settings["axis"] % 3 or op.settings["interleave"]:
        return None
    first, *rest = op.many("values")
    return first if first.shape[0] == 1 and all(map(_is_zero, rest)) else None


@rules("while_loop")
def loop_to_layer(b: Editor, op: Op) -> Sequence[Value] | None:
    """for i in range(n): state = cell(x[i], state)  ->  lstm(x, state) or gru(x, state)"""
    if len(op.blocks) != 2 or has_effect(op):
        return None
    test, body = op.blocks
    less = test.outputs[0].op
    if (
        less is None
        or less.kind != "less"
        or less["x"] not in test.inputs
        or len(test.ops) != 1
        or less["y"] in test.inputs
    ):
        return None
    place = test.inputs.index(less["x"])
    counter, start = body.inputs[place], op.many("loop_vars")[place]
    if scalar(start) != 0 or counter.dtype != "int32" or not _is_next(body.outputs[place], counter):
        return None
    if less["y"].constant is not None and not (scalar(less["y"]) or 0) > 0:
        return None
    for inner in body.ops:
        for cell in cells.spelled_out(inner.output) if inner.outputs else ():
            if (results := _as_layer(b, op, cell, counter, less["y"])) is not None:
                return results
    return None


def _as_layer(b: Editor, op: Op, cell: Cell, counter: Value, trips: Value) -> list[Value] | None:
    body = op.blocks[1]
    initial = dict(zip(body.inputs, op.many("loop_vars"), strict=True))
    following = dict(zip(body.inputs, body.outputs, strict=True))
    source = _read_at(cell.x, counter)
    if source is None or source in initial or source.op in body.ops:
        return None

    # A state is carried from trip to trip. coremltools writes a GRU's into a tensor of all its values instead.
    history = _read_at(cell.before[0], counter) if cell.kind == "gru" else None
    if history in initial and history is not None:
        first, write = _first_then_zeros(initial[history]), following[history].op
        if first is None or write is None or write.kind != "scatter" or write["data"] is not history:
            return None
        is_stored = write.settings["mode"] in ("add", "update") and write.settings["axis"] % 3 == 0
        if not is_stored or not _is_next(write["indices"], counter) or _unviewed(write["updates"]) is not cell.after[0]:
            return None
        states: tuple[Value, ...] = (b.op("squeeze", first, first.shape[1:], x=first, axes=(0,)),)
    elif all(following.get(old) is new for old, new in zip(cell.before, cell.after, strict=True)):
        history, states = None, tuple(initial[state] for state in cell.before)
    else:
        return None

    count = None if trips.constant is None else int(scalar(trips) or 0)
    if count is None:
        places = b.op("range_1d", counter, (None,), start=0, end=b.reshape(trips, ()), step=1)
    else:
        places = b.const(np.arange(count))
    if isinstance(source.type, ListType):
        steps = b.op("list_gather", cell.x, (count, *cell.x.shape), ls=source, indices=places)
    elif count is not None and count == source.shape[0]:
        steps = source
    else:
        steps = b.op("gather", cell.x, (count, *cell.x.shape), x=source, indices=places, axis=0)
    sequence, *last = cells.layer(b, cell, steps, states)

    results = []
    for variable, output in zip(body.inputs, op.outputs, strict=True):
        write = following[variable].op
        if variable is counter:
            results.append(b.reshape(trips, output.shape))
        elif variable is history:
            data, shifted = initial[variable], b.binary("add", places, 1)
            if count is not None and data.shape[0] == count + 1:
                results.append(b.op("concat", data, values=[b.expand(states[0], [0]), sequence], axis=0))
            else:
                results.append(b.op("scatter", data, data=data, indices=shifted, updates=sequence, mode="update"))
        elif following[variable] in cell.after:
            results.append(last[cell.after.index(following[variable])])
        elif write and write.kind == "list_write" and write.operands() == [variable, counter, cell.after[0]]:
            results += b.ops("list_scatter", [output.type], ls=initial[variable], indices=places, value=sequence)
        else:
            return None
    return results


@rules("list_gather")
def read_back(b: Editor, op: Op) -> Value | None:
    """What was just scattered to a list is gathered again."""
    write = op["ls"].op
    if write is None or write.kind != "list_scatter":
        return None
    places, made = integers(op["indices"]), op["indices"].op
    if places is None:
        is_same = op["indices"] is write["indices"] and made is not None and made.kind == "range_1d"
    else:
        is_same = places == integers(write["indices"]) == list(range(len(places)))
    return write["value"] if is_same else None


def join_steps(function: Function, options: Options) -> None:
    """cell(x2, cell(x1, state))  ->  one op over the stacked inputs"""
    body = function.body
    if any(isinstance(value.type, StateType) for value in body.inputs):
        return  # ops are moved, and the order of reads and writes must stay
    declined: set[Value] = set()
    while (run := next(_runs(body, declined), None)) is not None:
        if not _join(body, run, Builder(options)):
            declined.update(cell.after[0] for cell in run)


def _runs(body: Block, declined: set[Value]) -> Iterator[list[Cell]]:
    found: list[Cell] = []
    for op in body.ops:
        if op.kind in ("mul", "add"):
            found += cells.spelled_out(op.output)
        elif (cell := cells.single_step(op)) is not None:
            found.append(cell)
    starting = {(cell.before, cell.weights): cell for cell in found if cell.after[0] not in declined}
    for cell in starting.values():
        run = [cell]
        while (following := starting.get((run[-1].after, cell.weights))) and following.x.shape == cell.x.shape:
            run.append(following)
        if len(run) > 1:
            yield run


def _join(body: Block, run: list[Cell], b: Builder) -> bool:
    first, last = run[0], run[-1]
    dependent = {value for cell in run for value in (*cell.after, cell.sequence)}
    inner = {value for cell in run[:-1] for value in cell.after[1:]}
    for op in body.ops:
        if not dependent.isdisjoint(op.reads()):
            dependent.update(op.outputs)
    # A step whose input needs an earlier step's result cannot be taken together with it.
    if any(cell.x in dependent for cell in run) or last.after[0].op is None:
        return False
    b.at = last.after[0].op
    kind, shape = "stack" if first.x.rank == 2 else "concat", (len(run), *first.x.shape[-2:])
    sequence, *states = cells.layer(
        b, first, b.op(kind, first.x, shape, values=[cell.x for cell in run], axis=0), first.before
    )
    replaced = dict(zip(last.after, states, strict=True))
    for step, cell in enumerate(run):
        hidden = b.op("gather", cell.after[0], x=sequence, indices=step, axis=0)
        replaced.setdefault(cell.after[0], hidden)
        if cell.sequence is not None:
            replaced[cell.sequence] = b.expand(hidden, [0])

    trial = Block(body.inputs, [*body.ops, *b.made], [replaced.get(value, value) for value in body.outputs])
    before = {op: dict(op.inputs) for op in body.walk()}
    for op in before:
        op.substitute(replaced)
    returned = {value for op in before for block in op.blocks for value in block.outputs}
    trial.ops = _in_order(trial)
    # The op gives only the last cell state. If another is needed, the steps would have to be taken twice.
    if any(value in inner for op in trial.ops for value in op.outputs) or not returned.isdisjoint(replaced):
        for op, inputs in before.items():
            op.inputs = inputs
        return False
    for old, new in replaced.items():
        new.name, new.origin = old.name, old.origin
    body.ops, body.outputs = trial.ops, trial.outputs
    remove_dead(body)
    return True


def _in_order(block: Block) -> list[Op]:
    """The ops that the outputs need, each after those that it reads from."""
    own, done = set(block.ops), dict[Op, None]()
    pending = [value.op for value in reversed(block.outputs) if value.op in own]
    while pending:
        op = pending[-1]
        waiting = [value.op for value in reversed(op.reads()) if value.op in own and value.op not in done] if op else []
        if waiting:
            pending += waiting
        elif (op := pending.pop()) is not None:
            done[op] = None
    return list(done)
