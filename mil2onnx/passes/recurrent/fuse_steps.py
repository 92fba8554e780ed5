"""Unrolled steps of one layer become a single LSTM or GRU op: cell(x2, cell(x1, state))  ->  lstm([x1, x2], state)"""

import collections
import functools
import operator
from collections.abc import Iterable
from typing import TypeAlias

from ...mil.dataflow import in_dependency_order
from ...mil.ir import Block, Function, Op, Value
from ...mil.sizes import merged
from ...mil.types import StateType, TensorType
from ...options import Options
from ..core.builder import PassBuilder
from . import cells
from .cells import Cell, Layer

Steps: TypeAlias = list[Cell]


def run(function: Function, options: Options) -> None:
    body = function.body
    if any(isinstance(value.type, StateType) for value in body.inputs):
        return  # ops are moved, and the order of reads and writes must stay
    layers = _without_feedback(body, _unrolled_layers(function))
    while layers:
        layers = _fuse(body, layers, PassBuilder(options))


def _cells_ending_at(op: Op) -> list[Cell]:
    if op.kind in ("mul", "add"):
        return list(cells.spelled_out(op.output))
    return [cell] if (cell := cells.single_step(op)) else []


def _unrolled_layers(function: Function) -> list[Steps]:
    returned = {value for block in function.body.blocks()[1:] for value in block.outputs}
    by_last_state: dict[tuple[tuple[Value, ...], Layer], Steps] = {}
    for op in function.body.ops:
        for cell in _cells_ending_at(op):
            if not returned.isdisjoint((*cell.after, cell.sequence)):
                continue
            steps = by_last_state.get((cell.before, cell.layer))
            if steps and cell.x.shape == steps[-1].x.shape:
                del by_last_state[cell.before, cell.layer]
                steps.append(cell)
                by_last_state[cell.after, cell.layer] = steps
                break
            by_last_state[cell.after, cell.layer] = [cell]
    return [steps for steps in by_last_state.values() if len(steps) > 1]


def _union(sets: Iterable[int]) -> int:
    return functools.reduce(operator.or_, sets, 0)


def _without_feedback(body: Block, layers: list[Steps]) -> list[Steps]:
    """Those that can be fused together: no layer may need its own result, directly or through another fused one.

    A set of layers is an integer with a bit for each.
    """
    depends_on: dict[Value | None, int] = collections.defaultdict(int)
    for index, steps in enumerate(layers):
        for value in (value for cell in steps for value in (*cell.after, cell.sequence)):
            depends_on[value] |= 1 << index
    for op in body.ops:
        upstream = _union(depends_on[value] for value in op.reads())
        for value in op.outputs:
            depends_on[value] |= upstream
    needs: dict[int, int] = {}  # of each accepted layer, all that it waits for
    for index, steps in enumerate(layers):
        direct = _union(depends_on[value] for value in (*steps[0].before, *(cell.x for cell in steps)))
        needed = direct | _union(others for accepted, others in needs.items() if direct >> accepted & 1)
        if not needed >> index & 1:
            needs = {accepted: old | needed if old >> index & 1 else old for accepted, old in needs.items()}
            needs[index] = needed
    return [layers[index] for index in needs]


def _replacements(b: PassBuilder, steps: Steps) -> dict[Value, Value]:
    first, last = steps[0], steps[-1]
    assert last.after[0].op is not None
    b.start(last.after[0].op)
    inputs = b.op("stack" if first.x.rank == 2 else "concat", values=[cell.x for cell in steps], axis=0)
    sequence, *last_states = cells.over_steps(b, first, inputs, first.before)
    replaced = dict(zip(last.after, last_states, strict=True))
    for step, cell in enumerate(steps):
        hidden = b.op("gather", x=sequence, indices=step, axis=0)
        replaced.setdefault(cell.after[0], hidden)
        if cell.sequence is not None:
            replaced[cell.sequence] = b.expand(hidden, [0])
    return replaced


def _fuse(body: Block, layers: list[Steps], b: PassBuilder) -> list[Steps]:
    """Fuse them all, or change nothing and return those to try again."""
    replaced: dict[Value, Value] = {}
    fused = Block(body.inputs, list(body.ops), [])
    for steps in layers:
        replaced |= _replacements(b, steps)
        fused.ops += b.ops
    old_inputs = {op: dict(op.inputs) for op in fused.walk()}
    for op in old_inputs:
        op.substitute(replaced)
    fused.outputs = [replaced.get(value, value) for value in body.outputs]
    fused.ops = in_dependency_order(fused)
    # The op gives only the last cell state. If another is needed, the steps would have to be taken twice.
    needed = {value for op in fused.ops for value in op.outputs}
    worthwhile = [steps for steps in layers if all(needed.isdisjoint(cell.after[1:]) for cell in steps[:-1])]
    if len(worthwhile) < len(layers):
        for op, inputs in old_inputs.items():
            op.inputs = inputs
        return worthwhile
    for old, new in replaced.items():
        new.name, new.origin = old.name, old.origin
        new.type = TensorType(new.dtype, merged(old.shape, new.shape))
    body.ops, body.outputs = fused.ops, fused.outputs
    return []
