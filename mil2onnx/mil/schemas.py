"""The parameters of every op."""

from .schema import Parameter, Schema, const, optional
from .types import IOS15

SCHEMAS: dict[str, Schema] = {}


def schema(family: str, kinds: str, *parameters: str | Parameter, since: int = IOS15) -> None:
    """Declare ops that share their parameters. A bare name is a required operand."""
    listed = [Parameter(p) if isinstance(p, str) else p for p in parameters]
    for kind in kinds.split():
        SCHEMAS[kind] = Schema(kind, family, {p.name: p for p in listed}, since)


schema("linear", "linear", "x", "weight", optional("bias"))
schema("activation", "softmax", "x", const("axis", -1))
