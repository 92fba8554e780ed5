"""Which ops a block needs, and in what order."""

import collections
from collections.abc import Callable, Iterable, Iterator

from .ir import Block, Op, Value


def has_effect(op: Op) -> bool:
    """Whether an op matters even when nothing reads its results."""
    return op.kind == "write_state" or any(has_effect(inner) for block in op.blocks for inner in block.ops)


def remove_dead(block: Block, needed: set[Value] | None = None) -> None:
    needed = set() if needed is None else needed
    needed.update(block.outputs)
    kept = []
    for op in reversed(block.ops):
        if not needed.isdisjoint(op.outputs) or has_effect(op):
            kept.append(op)
            for inner in op.blocks:
                remove_dead(inner, needed)
            needed.update(op.operands())
    block.ops = kept[::-1]


def passed_between_blocks(body: Block) -> dict[Value, list[Value]]:
    """What can arrive in each state, each loop variable and each result of a branch or a loop."""
    sources: dict[Value, list[Value]] = collections.defaultdict(list)
    for op in body.walk():
        for receiver, sent in _handovers(op):
            sources[receiver].append(sent)
    return sources


def leading_to(body: Block, ends: Iterable[Value], sources: Callable[[Op], Iterable[Value]]) -> set[Value]:
    """The values that lead to one of `ends`, from block to block and through the operands that `sources` lists."""
    passed_in = passed_between_blocks(body)
    reached: set[Value] = set()
    pending = list(ends)
    while pending:
        value = pending.pop()
        if value not in reached:
            reached.add(value)
            pending += passed_in.get(value, ())
            if value.op is not None:
                pending += sources(value.op)
    return reached


def _handovers(op: Op) -> Iterator[tuple[Value, Value]]:
    if op.kind == "write_state":
        yield op["input"], op["data"]
    elif op.kind == "cond":
        for branch in op.blocks:
            yield from zip(op.outputs, branch.outputs, strict=True)
    elif op.kind == "while_loop":
        test, body = op.blocks
        for receivers in (test.inputs, body.inputs, op.outputs):
            yield from zip(receivers, op.many("loop_vars"), strict=True)
            yield from zip(receivers, body.outputs, strict=True)


def in_dependency_order(block: Block) -> list[Op]:
    """The ops that the outputs need, each after those that it reads from. Not for a block that writes a state."""
    own = set(block.ops)
    ordered: dict[Op, None] = {}

    def unplaced(values: list[Value]) -> list[Op]:
        return [value.op for value in reversed(values) if value.op in own and value.op not in ordered]

    pending = unplaced(block.outputs)
    while pending:
        if waiting := unplaced(pending[-1].reads()):
            pending += waiting
        else:
            ordered[pending.pop()] = None
    return list(ordered)
