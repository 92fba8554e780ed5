"""Branches and loops that all examples take together, and lists, each element of which holds all examples."""

from collections.abc import Sequence
from dataclasses import replace

from ...mil.ir import Block, Op, Value
from ...mil.types import TensorType
from ..builder import Axes, BatchBuilder, Examples, every_axis, outer_axes
from ..lists import is_list
from ..registry import batches


def _variable(b: BatchBuilder, value: Value, axes: Axes) -> Value:
    """A new value, of the type that holds these axes of a tensor's or a list's examples."""
    tensor = TensorType(value.dtype, b.shape(value, axes))
    return b.value(tensor if isinstance(value.type, TensorType) else replace(value.type, element=tensor), "examples")


def _list_axes(ls: Value) -> Axes:
    """All versions of a list have one shape, once it is settled."""
    return outer_axes(ls.shape)


def _passed(b: BatchBuilder, values: Sequence[Value], forms: Sequence[Axes | None]) -> list[Value]:
    """The values as they go into or out of a block. A form of None is for one that all examples share."""

    def passed(value: Value, axes: Axes | None) -> Value:
        if axes is None:
            return value
        return b.examples[value].tensor if is_list(value) else b.held(value, axes)

    return [passed(value, axes) for value, axes in zip(values, forms, strict=True)]


def _received(b: BatchBuilder, values: Sequence[Value], forms: Sequence[Axes | None]) -> list[Value]:
    for value, axes in zip(values, forms, strict=True):
        if axes is not None:
            b.examples[value] = Examples(_variable(b, value, axes), axes)
    return [b.examples[value].tensor if value in b.varying else value for value in values]


def _block(b: BatchBuilder, block: Block, inputs: Sequence[Axes | None], outputs: Sequence[Axes | None]) -> Block:
    outer, b.ops = b.ops, []
    variables = _received(b, block.inputs, inputs)
    b.block(block)
    returned = _passed(b, block.outputs, outputs)
    ops, b.ops = b.ops, outer
    return Block(variables, ops, returned)


def _finished(
    b: BatchBuilder, op: Op, blocks: list[Block], forms: list[Axes | None], **operands: object
) -> list[Examples]:
    b.start(op)
    b.define(op.kind, _received(b, op.outputs, forms), blocks, **operands)
    return [b.examples[value] for value in op.outputs if value in b.varying]


def _form(b: BatchBuilder, result: Value, *others: Value) -> Axes | None:
    """The examples take the place of a leading 1 only if every version of a value has it."""
    if result not in b.varying:
        return None
    keeps_first_axis = not is_list(result) and any(value.shape[:1] != (1,) for value in others)
    return every_axis(result) if keeps_first_axis else outer_axes(result.shape)


@batches("cond")
def cond(b: BatchBuilder, op: Op) -> list[Examples]:
    forms = [_form(b, result) for result in op.outputs]
    return _finished(b, op, [_block(b, branch, [], forms) for branch in op.blocks], forms, pred=op["pred"])


@batches("while_loop")
def while_loop(b: BatchBuilder, op: Op) -> list[Examples] | None:
    test, body = op.blocks
    variables = list(zip(op.outputs, op.many("loop_vars"), test.inputs, body.inputs, body.outputs, strict=True))
    if any(len({value.rank for value in versions}) > 1 for versions in variables):
        return None
    forms = [_form(b, *versions) for versions in variables]
    initial = _passed(b, op.many("loop_vars"), forms)
    return _finished(b, op, [_block(b, test, forms, [None]), _block(b, body, forms, forms)], forms, loop_vars=initial)


def _list_result(b: BatchBuilder, op: Op, **changes: object) -> Examples:
    axes = _list_axes(op.output)
    return Examples(
        b.define(op.kind, [_variable(b, op.output, axes)], **(op.inputs | op.settings | changes)).output, axes
    )


@batches("make_list", varying="")
def make_list(b: BatchBuilder, op: Op) -> Examples:
    return _list_result(b, op, elem_shape=None)


@batches("list_length")
def list_length(b: BatchBuilder, op: Op) -> list[Examples]:
    b.define(op.kind, op.outputs, ls=b.examples[op["ls"]].tensor)
    return []


@batches("list_read", varying="ls")
def list_read(b: BatchBuilder, op: Op) -> list[Examples]:
    return b.again(op, _list_axes(op["ls"]), ls=b.examples[op["ls"]].tensor)


@batches("list_write", varying="ls value")
def list_write(b: BatchBuilder, op: Op) -> Examples:
    return _list_result(b, op, ls=b.examples[op["ls"]].tensor, value=b.held(op["value"], _list_axes(op["ls"])))


def _stacked_axes(ls: Value) -> Axes:
    return (0, *(axis + 1 for axis in _list_axes(ls)))


@batches("list_gather", varying="ls")
def list_gather(b: BatchBuilder, op: Op) -> Examples:
    axes = _stacked_axes(op["ls"])
    size, count, *sizes = b.shape(op.output, axes)
    (stacked,) = b.like(op, [(count, size, *sizes)], ls=b.examples[op["ls"]].tensor)
    return Examples(b.moved(stacked, 1, 0), axes)


@batches("list_scatter", varying="ls value")
def list_scatter(b: BatchBuilder, op: Op) -> Examples:
    stacked = b.moved(b.held(op["value"], _stacked_axes(op["ls"])), 0, 1)
    return _list_result(b, op, ls=b.examples[op["ls"]].tensor, value=stacked)
