"""What a program may not say."""

from .extensions import EXTENSIONS
from .program import Function, Op
from .schemas import SCHEMAS


def unsupported(function: Function) -> list[Op]:
    """Every op that cannot be converted, nested ones included."""
    return [op for op in function.body.walk() if op.kind not in SCHEMAS and op.kind not in EXTENSIONS]


def check_op(op: Op) -> None:
    """Refuse an op whose declared types contradict it."""
