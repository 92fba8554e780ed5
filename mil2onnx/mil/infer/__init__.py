"""The shapes of an op's results, from the shapes of its operands and those operands that are held in memory."""

from ...errors import InvalidModelError
from ..program import Op
from ..types import Shape
from . import arithmetic, moves, weights, windows  # noqa: F401 - each fills the table
from .rules import RULES, Misfit

__all__ = ["infer"]


def infer(op: Op) -> list[Shape | None]:
    """An entry for each result: None if the operands do not settle its rank. Refuses operands that do not fit."""
    rule = RULES.get(op.kind)
    try:
        found = rule(op) if rule else None
    except Misfit as misfit:
        given = ", ".join(f"{name} = {value!r}" for name in op.inputs for value in op.many(name)[:4])
        raise InvalidModelError(f"{op!r} {misfit}", where=op.where or None, hint=f"it is given {given}") from None
    if found is None:
        return [None] * len(op.outputs)
    return [*found] if isinstance(found, list) else [found]
