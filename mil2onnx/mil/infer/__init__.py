"""The shapes of an op's results, from the shapes of its operands and those operands that are held in memory."""

from ...errors import InvalidModelError
from ..ir import Op
from ..sizes import Shape
from . import arithmetic, classical, moves, weights, windows  # noqa: F401 - each fills the table
from .rules import RULES, Misfit

__all__ = ["infer"]


def infer(op: Op) -> list[Shape | None]:
    """An entry for each result: None if the operands do not settle its rank. Refuses operands that do not fit."""
    rule = RULES.get(op.kind)
    try:
        shapes = rule(op) if rule else None
    except Misfit as misfit:
        operands = ", ".join(f"{name} = {value!r}" for name in op.inputs for value in op.many(name)[:4])
        raise InvalidModelError(f"{op!r} {misfit}", where=op.where or None, hint=f"it is given {operands}") from None
    if shapes is None:
        return [None] * max(len(op.outputs), 1)
    return [*shapes] if isinstance(shapes, list) else [shapes]
