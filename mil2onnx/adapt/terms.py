"""Arithmetic on MIL values, written with Python's operators."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..mil.build import Builder
from ..mil.ir import Value


@dataclass(frozen=True)
class Term:
    """The other operand is a term, or numbers of this one's kind."""

    b: Builder
    value: Value

    def apply(self, kind: str, **arguments: Any) -> Term:
        arguments = {name: given.value if isinstance(given, Term) else given for name, given in arguments.items()}
        return Term(self.b, self.b.op(kind, x=self.value, **arguments))

    def __add__(self, other: Any) -> Term:
        return self.apply("add", y=other)

    def __sub__(self, other: Any) -> Term:
        return self.apply("sub", y=other)

    def __mul__(self, other: Any) -> Term:
        return self.apply("mul", y=other)

    def __truediv__(self, other: Any) -> Term:
        return self.apply("real_div", y=other)

    def __floordiv__(self, other: Any) -> Term:
        return self.apply("floor_div", y=other)

    def __abs__(self) -> Term:
        return self.apply("abs")

    def at_least(self, other: Any) -> Term:
        return self.apply("maximum", y=other)

    def at_most(self, other: Any) -> Term:
        return self.apply("minimum", y=other)

    def cast(self, dtype: str) -> Term:
        return self.apply("cast", dtype=dtype)

    def picked(self, indices: Any, axis: int = 0) -> Term:
        return self.apply("gather", indices=indices, axis=axis)
