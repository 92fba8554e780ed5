"""A program as written, before names are resolved. The text and protobuf readers both produce this."""

import math
from typing import Any, NamedTuple, TypeAlias

from ..errors import InvalidModelError, UnsupportedError
from ..mil import limits
from ..mil.constants import Immediate
from ..mil.types import BITS, Shape, TensorType, Type


class BlobReference(NamedTuple):
    type: TensorType
    path: str
    offset: int


Literal: TypeAlias = Immediate | BlobReference
Argument: TypeAlias = str | Literal
# The type is None for a dictionary, which only `classify` can give.
Declaration: TypeAlias = tuple[str, Type | None]


class Statement(NamedTuple):
    """A `const` has its value as the argument `val`. `place` is a line in text, and a count of ops in a protobuf."""

    place: int
    kind: str
    results: list[Declaration]
    arguments: dict[str, tuple[Argument, ...]]
    blocks: list["Body"]


class Body(NamedTuple):
    place: int
    inputs: list[Declaration]
    statements: list[Statement]
    outputs: list[str]
    end: int


class Definition(NamedTuple):
    """A function. Its attributes are plain Python values: a dictionary is a list of pairs."""

    name: str
    opset: str
    body: Body
    attributes: dict[str, Any]


def takes_attribute(kind: str, name: str) -> bool:
    """Whether an attribute is really an operand. The others only annotate."""
    return name == "val" if kind == "const" else name != "name" and kind.startswith("constexpr_")


def tensor_type(dtype: str, shape: Shape) -> TensorType:
    """A type read from a file, held to the limits."""
    if dtype not in BITS:
        raise InvalidModelError(f"'{dtype[:40]}' is not an element type", hint=f"the types are {', '.join(BITS)}")
    hint = "no real model comes near this; the file is probably damaged"
    if len(shape) > limits.MAX_RANK:
        raise UnsupportedError(f"a tensor has rank {len(shape):,}, over the limit of {limits.MAX_RANK}", hint=hint)
    made = TensorType(dtype, shape)
    sizes = [size for size in shape if size]
    if max(sizes, default=0) > limits.MAX_DIMENSION or math.prod(sizes) > limits.MAX_ELEMENTS:
        bounds = f"{limits.MAX_ELEMENTS:,} elements, {limits.MAX_DIMENSION:,} along one axis"
        raise UnsupportedError(f"{made} is too large: the limit is {bounds}", hint=hint)
    return made
