"""Repairs of exporters' mistakes, for programs that are useless as written and whose intent is plain.

They are part of reading, so both engines get the repaired program.
"""

from collections.abc import Callable

from ....mil.description import Repair, RepairKind
from ....mil.ir import Function, Op
from .expand import keep_expanded_axes
from .masks import make_masks_finite
from .narrowing import widen_integers

# Each changes a function in place, and returns the ops at which it did.
_REPAIRS: dict[RepairKind, Callable[[Function], list[Op]]] = {
    "narrow_integers": widen_integers,
    "expanded_axis": keep_expanded_axes,
    "infinite_mask": make_masks_finite,
}


def repair(function: Function) -> None:
    """Apply every repair, in place, and list it in the function's `repairs`."""
    for kind, apply in _REPAIRS.items():
        function.repairs += tuple(Repair(kind, op.outputs[-1].name, op.where) for op in apply(function))
