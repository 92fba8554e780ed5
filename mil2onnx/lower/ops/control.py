"""Branches, loops and lists.

A list is held as one tensor, its elements stacked along a new first axis: few runtimes have ONNX's sequences.
A state that a block writes to is passed through the If or the Loop like any other result.
"""

from typing import Any

from ...mil.ir import Block, Op, Value
from ...mil.sizes import Outline
from ...mil.types import ListType
from .. import workarounds
from ..graph import Graph, Subgraph, Tensor, carrier
from ..helpers.sizes import Size, Unknown, entries, larger, size_of
from ..helpers.views import as_scalar, filled, padded, unsqueezed
from ..registry import lowers


def _shape(value: Value) -> Outline:
    return (None, *value.outline) if isinstance(value.type, ListType) else value.outline


def _written_states(op: Op) -> list[Value]:
    writes = (inner for block in op.blocks for inner in block.walk() if inner.kind == "write_state")
    return list(dict.fromkeys(write["input"] for write in writes))


def _finish(g: Graph, op: Op, states: list[Value], results: list[Tensor]) -> list[Tensor]:
    count = len(op.outputs)
    shaped = [result.shaped(_shape(value)) for value, result in zip(op.outputs + states, results, strict=True)]
    g.values.update(zip(states, shaped[count:], strict=True))
    return shaped[:count]


@lowers("cond")
def cond(g: Graph, op: Op, pred: Tensor) -> list[Tensor]:
    states = _written_states(op)

    def branch(block: Block) -> Subgraph:
        return g.subgraph([], lambda b: [*b.block(block), *(b.values[state] for state in states)])

    dtypes = [carrier(value.dtype) for value in op.outputs + states]
    if not dtypes:
        return []
    branches = {"then_branch": branch(op.blocks[0]), "else_branch": branch(op.blocks[1])}
    return _finish(g, op, states, g.node("If", [as_scalar(g, g.cast(pred, "bool"))], dtypes, "", **branches))


@lowers("while_loop")
def while_loop(g: Graph, op: Op, loop_vars: tuple[Tensor, ...]) -> list[Tensor]:
    states = _written_states(op)
    test, step = op.blocks
    carried = [g.variable(carrier(value.dtype), _shape(value)) for value in step.inputs + states]

    def goes_on(b: Graph, variables: list[Tensor]) -> Tensor:
        return as_scalar(b, b.cast(b.block(test, variables)[0], "bool"))

    def body(b: Graph) -> list[Tensor]:
        b.values.update(zip(states, carried[len(loop_vars) :], strict=True))
        variables = b.block(step, carried[: len(loop_vars)])
        return [goes_on(b, variables), *variables, *(b.values[state] for state in states)]

    # ONNX's Loop tests at the end of a pass, so the first test is made out here.
    operands = [None, goes_on(g, [*loop_vars]), *loop_vars, *(g.values[state] for state in states)]
    inputs = [g.variable("int64", ()), g.variable("bool", ()), *carried]
    return _finish(g, op, states, workarounds.loop(g, operands, inputs, body))


@lowers("make_list")
def make_list(g: Graph, op: Op, init_length: Tensor | None, **_: Any) -> Tensor:
    length = 1 if init_length is None else entries(g, op["init_length"], 1)[0]
    # An unknown size is 0 until the first element that is written settles it.
    sizes = [length, *(size or 0 for size in op.output.shape)]
    return filled(g, sizes, 0, carrier(op.output.dtype)).shaped(_shape(op.output))


@lowers("list_length")
def list_length(g: Graph, ls: Tensor) -> Tensor:
    return g.Gather(g.Shape(ls), 0)


@lowers("list_read")
def list_read(g: Graph, ls: Tensor, index: Tensor) -> Tensor:
    return g.Gather(ls, as_scalar(g, index))


@lowers("list_gather")
def list_gather(g: Graph, op: Op, ls: Tensor, indices: Tensor) -> Tensor:
    return g.Gather(ls, workarounds.gathered_indices(g, indices, op["indices"]))


@lowers("list_write")
def list_write(g: Graph, op: Op, ls: Tensor, index: Tensor, value: Tensor) -> Tensor:
    place = g.Reshape(g.cast(index, "int64"), [1])
    return _stored(g, op, ls, place, Unknown(g, place), unsqueezed(g, value, [0]))


@lowers("list_scatter")
def list_scatter(g: Graph, op: Op, ls: Tensor, indices: Tensor, value: Tensor) -> Tensor:
    places = g.cast(indices, "int64")
    return _stored(g, op, ls, places, Unknown(g, g.ReduceMax(g.Concat(places, [-1], axis=0), keepdims=1)), value)


def _stored(g: Graph, op: Op, ls: Tensor, places: Tensor, last: Size, values: Tensor) -> Tensor:
    """The list, grown to hold place `last`, with these elements written."""
    ls = ls.shaped(_shape(op["ls"]))
    wanted = [last + 1, *(size_of(g, values, axis) for axis in range(1, values.rank))]
    growth = [larger(size - size_of(g, ls, axis), 0) for axis, size in enumerate(wanted)]
    grown = padded(g, ls, [0] * ls.rank, growth)
    return g.ScatterND(grown, g.Unsqueeze(places, [1]), g.cast(values, ls.dtype)).shaped(_shape(op.output))
