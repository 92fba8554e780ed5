"""A program as written, before names are resolved. The text and protobuf readers both produce this.

A `place` is a line in text, and the number of an op in a protobuf.
"""

from typing import Any, NamedTuple, TypeAlias

from ...mil.constants import Immediate
from ...mil.types import Type
from ..containers.weight_files import BlobReference

DAMAGED = "the program is damaged or was edited; export or copy it again"

Literal: TypeAlias = Immediate | BlobReference
Argument: TypeAlias = str | Literal  # a string is the name of a value


class Declaration(NamedTuple):
    name: str
    type: Type | None  # None for a dictionary, which only `classify` can give


class Statement(NamedTuple):
    """A `const` has its value as the argument `val`."""

    place: int
    kind: str
    results: list[Declaration]
    arguments: dict[str, tuple[Argument, ...]]
    blocks: list["Body"]
    opset: str = ""  # where the op names one of its own


class Body(NamedTuple):
    place: int
    inputs: list[Declaration]
    statements: list[Statement]
    outputs: list[str]
    end_place: int


class Definition(NamedTuple):
    """A function. Its attributes are plain Python values: a dictionary is a list of pairs."""

    name: str
    opset: str
    body: Body
    attributes: dict[str, Any]


def is_argument(kind: str, attribute: str) -> bool:
    """Whether an attribute of an op is really one of its arguments. The others only annotate."""
    if kind == "const":
        return attribute == "val"
    # This rule of MIL's goes by the prefix, and so also covers ops that have no schema here.
    return kind.startswith("constexpr_") and attribute != "name"
