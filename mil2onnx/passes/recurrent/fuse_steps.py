"""Unrolled steps of one layer become a single LSTM or GRU op: cell(x2, cell(x1, state))  ->  lstm([x1, x2], state)"""

from collections.abc import Iterator

from ...mil.dataflow import in_dependency_order, remove_dead
from ...mil.ir import Block, Function, Value
from ...mil.types import StateType
from ...options import Options
from ..core.builder import PassBuilder
from . import cells
from .cells import Cell


def run(function: Function, options: Options) -> None:
    body = function.body
    if any(isinstance(value.type, StateType) for value in body.inputs):
        return  # ops are moved, and the order of reads and writes must stay
    declined: set[Value] = set()
    while (steps := next(_successive_steps(body, declined), None)) is not None:
        if not _fuse(body, steps, PassBuilder(options)):
            declined.update(cell.after[0] for cell in steps)


def _successive_steps(body: Block, declined: set[Value]) -> Iterator[list[Cell]]:
    candidates: list[Cell] = []
    for op in body.ops:
        if op.kind in ("mul", "add"):
            candidates += cells.spelled_out(op.output)
        elif (cell := cells.single_step(op)) is not None:
            candidates.append(cell)
    by_start = {(cell.before, cell.layer): cell for cell in candidates if cell.after[0] not in declined}
    for cell in by_start.values():
        steps = [cell]
        while (following := by_start.get((steps[-1].after, cell.layer))) and following.x.shape == cell.x.shape:
            steps.append(following)
        if len(steps) > 1:
            yield steps


def _feeds_back(body: Block, steps: list[Cell]) -> bool:
    """Whether a step's input needs an earlier step's result, so that they cannot be taken together."""
    dependent = {value for cell in steps for value in (*cell.after, cell.sequence)}
    for op in body.ops:
        if not dependent.isdisjoint(op.reads()):
            dependent.update(op.outputs)
    return any(cell.x in dependent for cell in steps)


def _replacements(b: PassBuilder, steps: list[Cell]) -> dict[Value, Value]:
    first, last = steps[0], steps[-1]
    inputs = b.op("stack" if first.x.rank == 2 else "concat", values=[cell.x for cell in steps], axis=0)
    sequence, *last_states = cells.over_steps(b, first, inputs, first.before)
    replaced = dict(zip(last.after, last_states, strict=True))
    for step, cell in enumerate(steps):
        hidden = b.op("gather", x=sequence, indices=step, axis=0)
        replaced.setdefault(cell.after[0], hidden)
        if cell.sequence is not None:
            replaced[cell.sequence] = b.expand(hidden, [0])
    return replaced


def _fuse(body: Block, steps: list[Cell], b: PassBuilder) -> bool:
    last_op = steps[-1].after[0].op
    if last_op is None or _feeds_back(body, steps):
        return False
    b.start(last_op)
    replaced = _replacements(b, steps)
    old_inputs = {op: dict(op.inputs) for op in body.walk()}
    for op in old_inputs:
        op.substitute(replaced)
    fused = Block(body.inputs, [*body.ops, *b.ops], [replaced.get(value, value) for value in body.outputs])
    fused.ops = in_dependency_order(fused)
    # The op gives only the last cell state. If another is needed, the steps would have to be taken twice.
    inner_cell_states = {value for cell in steps[:-1] for value in cell.after[1:]}
    needs_inner_state = any(value in inner_cell_states for op in fused.ops for value in op.outputs)
    is_returned_by_a_block = any(
        value in replaced for op in old_inputs for block in op.blocks for value in block.outputs
    )
    if needs_inner_state or is_returned_by_a_block:
        for op, inputs in old_inputs.items():
            op.inputs = inputs
        return False
    for old, new in replaced.items():
        new.name, new.origin = old.name, old.origin
    body.ops, body.outputs = fused.ops, fused.outputs
    remove_dead(body)
    return True
