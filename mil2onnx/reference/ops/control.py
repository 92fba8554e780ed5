"""Branches, loops and lists."""

from typing import Any

import numpy as np

from ...errors import RunError
from ...mil.ir import Op
from ...mil.limits import MAX_LOOP_TRIPS
from ...mil.types import Array
from ..interpreter import Machine
from ..registry import evaluates
from ..values import TensorList, integers


@evaluates("cond")
def cond(op: Op, machine: Machine, pred: Array) -> list[Any]:
    if_true, if_false = op.blocks
    return machine.block(if_true if pred.item() else if_false, [])


@evaluates("while_loop")
def while_loop(op: Op, machine: Machine, loop_vars: tuple[Any, ...]) -> list[Any]:
    test, body = op.blocks
    values, trips = list(loop_vars), 0
    with machine.looping():
        while machine.block(test, values)[0].item():
            if trips == MAX_LOOP_TRIPS:
                raise RunError(f"has not ended after {MAX_LOOP_TRIPS:,} trips", hint="check the inputs that end it")
            values, trips = machine.block(body, values), trips + 1
    return values


@evaluates("make_list")
def make_list(init_length: Array | None, dynamic_length: bool) -> TensorList:
    return TensorList((None,) * (1 if init_length is None else int(init_length.item())), dynamic_length)


@evaluates("list_length")
def list_length(ls: TensorList) -> Array:
    return np.array(len(ls.items))


def _out_of_range(index: int, ls: TensorList) -> RunError:
    return RunError(f"has the index {index}, which is out of range for a list of length {len(ls.items)}")


def _blank(op: Op, ls: TensorList) -> Array:
    """What an element holds before it is written."""
    written = next((item.shape for item in ls.items if item is not None), None)
    return np.zeros([size or 0 for size in op["ls"].shape] if written is None else written, np.uint8)


def _element(op: Op, ls: TensorList, index: int) -> Array:
    if not 0 <= index < len(ls.items):
        raise _out_of_range(index, ls)
    item = ls.items[index]
    return _blank(op, ls) if item is None else item


@evaluates("list_read")
def list_read(op: Op, ls: TensorList, index: Array) -> Array:
    return _element(op, ls, index.item())


@evaluates("list_gather")
def list_gather(op: Op, ls: TensorList, indices: Array) -> Array:
    if indices.size == 0:
        return _blank(op, ls)[None][:0]
    return np.stack([_element(op, ls, index) for index in integers(indices)])


@evaluates("list_scatter")
def list_scatter(ls: TensorList, indices: Array, value: Array) -> TensorList:
    items = list(ls.items)
    for index, item in zip(integers(indices), value, strict=True):
        if index < 0 or (index >= len(items) and not ls.can_grow):
            raise _out_of_range(index, ls)
        items += [None] * (index + 1 - len(items))
        items[index] = np.asarray(item)
    return TensorList(tuple(items), ls.can_grow)


@evaluates("list_write")
def list_write(ls: TensorList, index: Array, value: Array) -> TensorList:
    return list_scatter(ls, index, value[None])
