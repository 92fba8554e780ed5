"""Arithmetic on sizes. It is done here where they are known, and in the graph where they are not."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias

from ...errors import UnsupportedError
from ...mil.ir import Value
from ..graph import Graph, Tensor


@dataclass(frozen=True, eq=False)
class Unknown:
    """An integer that is computed at run time, as an int64 tensor of shape [1]."""

    g: Graph
    tensor: Tensor

    def apply(self, op_type: str, left: Size, right: Size) -> Unknown:
        return Unknown(self.g, getattr(self.g, op_type)(vector(self.g, [left]), vector(self.g, [right])))

    def __add__(self, other: Size) -> Unknown:
        return self if other == 0 else self.apply("Add", self, other)

    def __sub__(self, other: Size) -> Unknown:
        return self if other == 0 else self.apply("Sub", self, other)

    def __rsub__(self, other: Size) -> Unknown:
        return self.apply("Sub", other, self)

    def __mul__(self, other: Size) -> Unknown:
        return self if other == 1 else self.apply("Mul", self, other)

    def __floordiv__(self, other: Size) -> Unknown:
        """Only for operands that are not negative: ONNX's Div rounds towards zero."""
        return self if other == 1 else self.apply("Div", self, other)

    def __rfloordiv__(self, other: Size) -> Unknown:
        return self.apply("Div", other, self)

    __radd__ = __add__
    __rmul__ = __mul__


Size: TypeAlias = int | Unknown


def size_of(g: Graph, x: Tensor, axis: int) -> Size:
    axis %= x.rank
    size = x.sizes[axis]
    return Unknown(g, g.Shape(x, start=axis, end=axis + 1)) if size is None else size


def sizes_of(g: Graph, x: Tensor, axes: Iterable[int] | None = None) -> list[Size]:
    return [size_of(g, x, axis) for axis in (range(x.rank) if axes is None else axes)]


def shape_of(g: Graph, x: Tensor) -> Tensor:
    return g.Shape(x) if x.shape is None or None in x.shape else g.const(x.shape, "int64")


def static(size: Size) -> int | None:
    return None if isinstance(size, Unknown) else size


def all_static(sizes: Iterable[Size | None]) -> list[int] | None:
    """The sizes, if every one is known."""
    listed = list(sizes)
    known = [size for size in listed if isinstance(size, int)]
    return known if len(known) == len(listed) else None


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def larger(a: Size, b: Size) -> Size:
    if isinstance(a, Unknown):
        return a.apply("Max", a, b)
    return b.apply("Max", a, b) if isinstance(b, Unknown) else max(a, b)


def vector(g: Graph, sizes: Sequence[Size]) -> Tensor:
    """An int64 tensor of rank 1."""
    parts: list[Tensor] = []
    for _, run in groupby(sizes, key=lambda size: size if isinstance(size, Unknown) else None):
        listed = list(run)
        parts += [size.tensor for size in listed if isinstance(size, Unknown)] or [g.const(listed, "int64")]
    if len(parts) > 1:
        return g.Concat(*parts, axis=0)
    return parts[0] if parts else g.const([], "int64")


def scalar(g: Graph, size: Size, dtype: str = "int64") -> Tensor:
    return g.cast(g.Squeeze(size.tensor, [0]), dtype) if isinstance(size, Unknown) else g.const(size, dtype)


def arange(g: Graph, size: Size, dtype: str = "int64") -> Tensor:
    return g.Range(g.const(0, dtype), scalar(g, size, dtype), g.const(1, dtype)).shaped((static(size),))


def integers(x: Tensor) -> list[int] | None:
    """The elements of a small constant."""
    values = x.values()
    return None if values is None else [int(value) for value in values.ravel()]


def entries(g: Graph, value: Value, count: int | None = None) -> list[Size]:
    """The elements of an integer scalar or vector. Those that a concat took from constants stay known.

    Of a vector of unknown length, these are the last `count`.
    """
    if value.constant is not None:
        return [int(entry) for entry in value.constant.array().ravel()]
    if value.op is not None and value.op.kind == "concat" and not value.op.settings["interleave"]:
        parts = value.op.many("values")
        if all(part.tensor.is_static for part in parts):
            return [entry for part in parts for entry in entries(g, part)]
    tensor = g.cast(g.values[value], "int64")
    if not value.tensor.is_static:
        if count is None:
            raise UnsupportedError(
                f"needs to know the length of '{value.name}'", hint="export the model with fixed shapes"
            )
        return [Unknown(g, g.Gather(tensor, [i])) for i in range(-count, 0)]
    if value.rank == 0:
        return [Unknown(g, g.Unsqueeze(tensor, [0]))]
    if value.shape == (1,):
        return [Unknown(g, tensor)]
    return [Unknown(g, g.Slice(tensor, [i], [i + 1])) for i in range(value.tensor.size)]
