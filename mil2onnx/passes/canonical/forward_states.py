"""A read of a state gives what was last written, and only the last write matters."""

from ...mil.dataflow import remove_dead
from ...mil.ir import Function, Op, Value
from ...mil.traits import Trait
from ...options import Options


def run(function: Function, options: Options) -> None:
    body = function.body
    nested = [block for op in body.walk() for block in op.blocks]
    if any(op.has(Trait.STATEFUL) for block in nested for op in block.ops):
        return
    contents: dict[Value, Value] = {}
    replaced: dict[Value, Value] = {}
    last_write: dict[Value, Op] = {}
    for op in body.walk():
        op.substitute(replaced)
        if op.kind == "write_state":
            contents[op["input"]], last_write[op["input"]] = op["data"], op
        elif op.kind == "read_state":
            current = contents.setdefault(op["input"], op.output)
            if current.outline != op.output.outline:
                return
            replaced[op.output] = current
    for block in (body, *nested):
        block.outputs = [replaced.get(value, value) for value in block.outputs]
    body.ops = [op for op in body.ops if op.kind != "write_state" or last_write[op["input"]] is op]
    remove_dead(body)
