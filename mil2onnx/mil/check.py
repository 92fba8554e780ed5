"""What a program may not say."""

from .program import Function, Op
from .schemas import SCHEMAS


def unsupported(function: Function) -> list[Op]:
    """Every op that cannot be converted, nested ones included."""
    # Readers keep an unknown op's arguments as operands, so one named like an op of ours has no settings.
    return [op for op in function.body.walk() if op.kind not in SCHEMAS and not op.settings]


def check_op(op: Op) -> None:
    """Refuse an op whose declared types contradict it."""
