"""Finds the ops that must share one loop over the examples, because ragged values pass between them."""

import collections

from ..mil.ir import Block, Op, Value
from ..mil.traits import Trait

_Links = dict[Op, set[Op]]


def split_around(ops: list[Op], ragged: set[Value]) -> tuple[list[Op], list[Op], list[Op]]:
    """The ops that the first one's group needs, the group, and the rest, each in their order.

    The group also has every op that stands between two of its own.
    """
    later: _Links = collections.defaultdict(set)
    earlier: _Links = collections.defaultdict(set)

    def link(first: Op, second: Op) -> None:
        later[first].add(second)
        earlier[second].add(first)

    own = set(ops)
    last_stateful = None
    for op in ops:
        for value in op.reads():
            if value.op is not None and value.op in own:
                link(value.op, op)
                if value in ragged:
                    link(op, value.op)
        if any(inner.has(Trait.STATEFUL) for inner in Block([], [op], []).walk()):
            if last_stateful is not None:
                link(last_stateful, op)
            last_stateful = op

    needed = _reached(ops[0], earlier)
    group = needed & _reached(ops[0], later)
    before = [op for op in ops if op in needed and op not in group]
    return before, [op for op in ops if op in group], [op for op in ops if op not in needed]


def _reached(start: Op, links: _Links) -> set[Op]:
    reached, pending = {start}, [start]
    while pending:
        new = links[pending.pop()] - reached
        reached |= new
        pending += new
    return reached
