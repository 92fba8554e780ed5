"""Branches and loops that all rows take together, and lists, each element of which holds all rows."""

from collections.abc import Sequence
from dataclasses import replace

from ...mil.ir import Block, Op, Value
from ...mil.types import TensorType
from ..builder import Axes, RowBuilder, Rows, every_axis, outer_axes
from ..lists import is_list
from ..registry import batches


def _variable(b: RowBuilder, value: Value, axes: Axes) -> Value:
    """A new value, of the type that holds these axes of a tensor's or a list's rows."""
    tensor = TensorType(value.dtype, b.shape(value, axes))
    return b.value(tensor if isinstance(value.type, TensorType) else replace(value.type, element=tensor), "rows")


def _list_axes(ls: Value) -> Axes:
    """All versions of a list have one shape, once it is settled."""
    return outer_axes(ls.shape)


def _passed(b: RowBuilder, values: Sequence[Value], forms: Sequence[Axes | None]) -> list[Value]:
    """The values as they go into or out of a block. A form of None is for one that all rows share."""

    def passed(value: Value, axes: Axes | None) -> Value:
        if axes is None:
            return value
        return b.rows[value].tensor if is_list(value) else b.held(value, axes)

    return [passed(value, axes) for value, axes in zip(values, forms, strict=True)]


def _received(b: RowBuilder, values: Sequence[Value], forms: Sequence[Axes | None]) -> list[Value]:
    for value, axes in zip(values, forms, strict=True):
        if axes is not None:
            b.rows[value] = Rows(_variable(b, value, axes), axes)
    return [b.rows[value].tensor if value in b.varying else value for value in values]


def _block(b: RowBuilder, block: Block, inputs: Sequence[Axes | None], outputs: Sequence[Axes | None]) -> Block:
    outer, b.ops = b.ops, []
    variables = _received(b, block.inputs, inputs)
    b.block(block)
    returned = _passed(b, block.outputs, outputs)
    ops, b.ops = b.ops, outer
    return Block(variables, ops, returned)


def _finished(b: RowBuilder, op: Op, blocks: list[Block], forms: list[Axes | None], **operands: object) -> list[Rows]:
    b.start(op)
    b.define(op.kind, _received(b, op.outputs, forms), blocks, **operands)
    return [b.rows[value] for value in op.outputs if value in b.varying]


def _form(b: RowBuilder, result: Value, *others: Value) -> Axes | None:
    """The rows take the place of a leading 1 only if every version of a value has it."""
    if result not in b.varying:
        return None
    keeps_first_axis = not is_list(result) and any(value.shape[:1] != (1,) for value in others)
    return every_axis(result) if keeps_first_axis else outer_axes(result.shape)


@batches("cond")
def cond(b: RowBuilder, op: Op) -> list[Rows]:
    forms = [_form(b, result) for result in op.outputs]
    return _finished(b, op, [_block(b, branch, [], forms) for branch in op.blocks], forms, pred=op["pred"])


@batches("while_loop")
def while_loop(b: RowBuilder, op: Op) -> list[Rows] | None:
    test, body = op.blocks
    variables = list(zip(op.outputs, op.many("loop_vars"), test.inputs, body.inputs, body.outputs, strict=True))
    if any(len({value.rank for value in versions}) > 1 for versions in variables):
        return None
    forms = [_form(b, *versions) for versions in variables]
    initial = _passed(b, op.many("loop_vars"), forms)
    return _finished(b, op, [_block(b, test, forms, [None]), _block(b, body, forms, forms)], forms, loop_vars=initial)


def _list_result(b: RowBuilder, op: Op, **changes: object) -> Rows:
    axes = _list_axes(op.output)
    return Rows(b.define(op.kind, [_variable(b, op.output, axes)], **(op.inputs | op.settings | changes)).output, axes)


@batches("make_list", varying="")
def make_list(b: RowBuilder, op: Op) -> Rows:
    return _list_result(b, op, elem_shape=None)


@batches("list_length")
def list_length(b: RowBuilder, op: Op) -> list[Rows]:
    b.define(op.kind, op.outputs, ls=b.rows[op["ls"]].tensor)
    return []


@batches("list_read", varying="ls")
def list_read(b: RowBuilder, op: Op) -> list[Rows]:
    return b.again(op, _list_axes(op["ls"]), ls=b.rows[op["ls"]].tensor)


@batches("list_write", varying="ls value")
def list_write(b: RowBuilder, op: Op) -> Rows:
    return _list_result(b, op, ls=b.rows[op["ls"]].tensor, value=b.held(op["value"], _list_axes(op["ls"])))


def _stacked_axes(ls: Value) -> Axes:
    return (0, *(axis + 1 for axis in _list_axes(ls)))


@batches("list_gather", varying="ls")
def list_gather(b: RowBuilder, op: Op) -> Rows:
    axes = _stacked_axes(op["ls"])
    size, count, *sizes = b.shape(op.output, axes)
    (stacked,) = b.like(op, [(count, size, *sizes)], ls=b.rows[op["ls"]].tensor)
    return Rows(b.moved(stacked, 1, 0), axes)


@batches("list_scatter", varying="ls value")
def list_scatter(b: RowBuilder, op: Op) -> Rows:
    stacked = b.moved(b.held(op["value"], _stacked_axes(op["ls"])), 0, 1)
    return _list_result(b, op, ls=b.rows[op["ls"]].tensor, value=stacked)
