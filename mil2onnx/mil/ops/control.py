"""Branches, loops and lists."""

from ..schema import (
    ANY_RESULT,
    INTEGERS,
    Family,
    Result,
    TypeSource,
    flag,
    like,
    operand,
    optional,
    tensor_list,
    text,
    variadic,
)
from ..traits import BRANCHES, EXACT, NONE, Role
from ..types import ListType

op = Family("control")

_LIST, _INDEX, _INDICES = tensor_list("ls"), operand("index", Role.INDEX), operand("indices", Role.INDEX)

op("cond", [operand("pred", Role.CONDITION)], BRANCHES, EXACT, results=[ANY_RESULT])
op("while_loop", [variadic("loop_vars")], BRANCHES, EXACT, results=[ANY_RESULT])

op(
    "make_list",
    [
        optional("init_length", Role.SIZE),
        flag("dynamic_length", True),
        # An entry is an integer, or a string that names an unknown size. A list of scalars has none.
        variadic("elem_shape", Role.PARAMETER, None),
        text("dtype", "fp32"),
    ],
    NONE,
    EXACT,
    results=[Result(TypeSource.CALLER, container=ListType)],
)
op("list_length", [_LIST], NONE, EXACT, results=[INTEGERS])
op("list_read", [_LIST, _INDEX], NONE, EXACT, results=[like("ls")])
op("list_gather", [_LIST, _INDICES], NONE, EXACT, results=[like("ls")])
op("list_write", [_LIST, _INDEX, "value"], NONE, EXACT, results=[like("ls", ListType)])
op("list_scatter", [_LIST, _INDICES, "value"], NONE, EXACT, results=[like("ls", ListType)])
