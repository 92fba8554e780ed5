"""Which ops a block needs, and in what order."""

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
