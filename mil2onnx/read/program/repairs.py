"""Repairs of exporters' mistakes, for programs that are useless as written and whose intent is plain.

They are part of reading, so both engines get the repaired program.
"""

from collections.abc import Callable

import numpy as np

from ...mil.build import Builder
from ...mil.constants import Immediate
from ...mil.ir import Block, Op, Value


def repair(block: Block) -> None:
    """Apply every repair, in place, in nested blocks too."""
    ops = []
    for op in block.ops:
        for nested in op.blocks:
            repair(nested)
        if op.kind in REPAIRS:
            ops += REPAIRS[op.kind](op)
        ops.append(op)
    block.ops = ops


def keep_expanded_axes(tile: Op) -> list[Op]:
    """tile(x, concat(..., -1, ...) / shape)  ->  the same, with a count of 1 in place of each -1 / size

    For PyTorch's expand(..., -1), older coremltools divides the wanted shape by the input's, -1 included. MIL has no
    meaning for the count below 1 that results, and the network needs the axis as it is.
    """
    reps = tile["reps"]
    cast = _producer(reps, "cast")
    division = _producer(cast["x"] if cast else reps, "real_div")
    concat = _producer(division["x"], "concat") if division else None
    if concat is None:
        return []
    sizes = concat.many("values")
    if reps.shape != (len(sizes),) or any(size.shape not in ((), (1,)) for size in sizes):
        return []
    is_kept = [isinstance(size.constant, Immediate) and size.constant.values.item() == -1 for size in sizes]
    if not any(is_kept):
        return []
    builder = Builder(tile.opset, tile.where, reps.source_name)
    tile.inputs["reps"] = builder.op("select", cond=is_kept, a=Immediate(np.array(1), reps.dtype), b=reps)
    return builder.ops


def _producer(value: Value, kind: str) -> Op | None:
    return value.op if value.op and value.op.kind == kind else None


# By the kind of op. A repair changes that op's arguments, and returns the ops to put before it.
REPAIRS: dict[str, Callable[[Op], list[Op]]] = {
    "tile": keep_expanded_axes,
}
