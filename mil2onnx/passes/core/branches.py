"""Moves the work that only one side of a choice needs into that side, so that the other does not pay for it."""

import collections

from ...mil.ir import Block, Op, Value


def _is_choice(op: Op) -> bool:
    """A cond that only picks between outer values, as `PassBuilder.choose` makes it."""
    return op.kind == "cond" and not any(block.ops for block in op.blocks)


def _can_move(op: Op) -> bool:
    return not op.blocks and op.kind != "read_state"


def sink(block: Block) -> None:
    readers: dict[Value, set[Block]] = collections.defaultdict(set)
    for value in block.outputs:
        readers[value].add(block)
    placed: dict[Block, list[Op]] = collections.defaultdict(list)
    for op in reversed(block.ops):
        wanted_in = {reader for value in op.outputs for reader in readers[value]}
        home = wanted_in.pop() if len(wanted_in) == 1 and _can_move(op) else block
        placed[home].append(op)
        for value in op.operands() if _is_choice(op) else op.reads():
            readers[value].add(home)
        for inner in op.blocks:
            if _is_choice(op):
                for value in inner.outputs:
                    readers[value].add(inner)
            else:
                sink(inner)
    for home, ops in placed.items():
        home.ops = ops[::-1]
