"""Repairs of exporters' mistakes, for programs that are useless as written and whose intent is plain.

They are part of reading, so both engines get the repaired program.
"""

from collections.abc import Callable

from ....mil.description import Repair, RepairKind
from ....mil.ir import Function, Op
from .expand import keep_expanded_axes
from .masks import MaskRepairer


def repair(function: Function) -> None:
    """Apply every repair, in place, and list it in the function's `repairs`."""
    # By the kind of op. A repair changes that op, and returns the ops to put before it, or none if it does not apply.
    repairs: dict[str, tuple[RepairKind, Callable[[Op], list[Op]]]] = {
        "tile": ("expanded_axis", keep_expanded_axes),
        "mul": ("infinite_mask", MaskRepairer(function.body).repair),
    }
    inserted: dict[Op, list[Op]] = {}
    for op in function.body.walk():
        if op.kind in repairs:
            kind, apply = repairs[op.kind]
            repaired = Repair(kind, op.name, op.where)
            if new_ops := apply(op):
                inserted[op] = new_ops
                function.repairs += (repaired,)
    for block in function.body.blocks():
        block.ops = [new for op in block.ops for new in (*inserted.get(op, ()), op)]
