"""Sizes that are unknown until run time, and the arithmetic on them.

An unknown size is a `Symbol`. Two sizes compare equal only if they are sure to be equal, so `!=` means "perhaps not".
Within a loop, a symbol stands for its number on the current trip.
"""

from __future__ import annotations

import collections
import weakref
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from .limits import MAX_DIMENSION

_BEYOND_ANY_TYPE = 2**128  # bounds stop here, or repeated squaring would fill the memory with their digits


@dataclass(frozen=True, eq=False)
class _Unknown:
    """An integer from `low` to `high`. Compared by identity."""

    low: int
    high: int
    broadcast_of: frozenset[Dim] = frozenset()
    before_wrapping: Dim | None = None


@dataclass(frozen=True)
class Symbol:
    """A sum of multiples of unknown integers, and an offset. Arithmetic gives an int where the unknowns cancel."""

    terms: frozenset[tuple[_Unknown, int]]
    offset: int = 0

    def __bool__(self) -> Literal[False]:
        """A size is true only if it is a known number above zero, so `size or 1` is a number."""
        return False

    def __repr__(self) -> str:
        return "?"

    def __add__(self, other: Dim) -> Dim:
        if not isinstance(other, Symbol):
            return Symbol(self.terms, self.offset + other)
        factors = collections.Counter(dict(self.terms))
        factors.update(dict(other.terms))
        terms = frozenset((unknown, factor) for unknown, factor in factors.items() if factor)
        offset = self.offset + other.offset
        return Symbol(terms, offset) if terms else offset

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, Symbol):
            corners = [a * b for a in (low(self), high(self)) for b in (low(other), high(other))]
            return _derived(("product", frozenset({self, other})), _Unknown(*_limited(corners)))
        if other == 0:
            return 0
        return Symbol(frozenset((unknown, factor * other) for unknown, factor in self.terms), self.offset * other)

    def __floordiv__(self, divisor: int) -> Dim:
        assert divisor > 0
        if any(factor % divisor for _, factor in self.terms):
            return _derived(("quotient", self, divisor), _Unknown(low(self) // divisor, high(self) // divisor))
        return Symbol(frozenset((unknown, factor // divisor) for unknown, factor in self.terms), self.offset // divisor)

    __radd__ = __add__
    __rmul__ = __mul__


Dim: TypeAlias = int | Symbol
Shape: TypeAlias = tuple[Dim, ...]
# A shape with None for each unknown size, as files, signatures and ONNX nodes have it. Equal outlines prove nothing.
Outline: TypeAlias = tuple[int | None, ...]

# What is no sum is a new unknown. The same operation on the same sizes gives the same one.
_DERIVED: weakref.WeakValueDictionary[Hashable, _Unknown] = weakref.WeakValueDictionary()


def _symbol(unknown: _Unknown) -> Symbol:
    return Symbol(frozenset({(unknown, 1)}))


def _derived(key: Hashable, new: _Unknown) -> Dim:
    return new.low if new.low == new.high else _symbol(_DERIVED.setdefault(key, new))


def _limited(bounds: list[int]) -> tuple[int, int]:
    return max(min(bounds), -_BEYOND_ANY_TYPE), min(max(bounds), _BEYOND_ANY_TYPE)


def unknown(low: int = 0, high: int = MAX_DIMENSION) -> Symbol:
    """A new size, which equals no other."""
    return _symbol(_Unknown(low, high))


def known(size: Dim | None) -> int | None:
    return None if isinstance(size, Symbol) else size


def outline_of(sizes: Iterable[Dim | None]) -> Outline:
    return tuple(map(known, sizes))


def with_symbols(sizes: Iterable[Dim | None]) -> Shape:
    """With a new size for each None."""
    return tuple(unknown() if size is None else size for size in sizes)


def merged(first: Iterable[Dim | None], second: Iterable[Dim]) -> Shape:
    """Two accounts of one shape. A number says more than a symbol, and otherwise the first counts."""
    return tuple(map(_surer, first, second))


def _surer(a: Dim | None, b: Dim) -> Dim:
    return b if a is None or (isinstance(a, Symbol) and not isinstance(b, Symbol)) else a


def evaluated(size: Dim, numbers: Mapping[Dim, int]) -> int | None:
    """Its number, if it is a sum of the symbols that have one."""
    if not isinstance(size, Symbol):
        return size
    if any(_symbol(term) not in numbers for term, _ in size.terms):
        return None
    return size.offset + sum(factor * numbers[_symbol(term)] for term, factor in size.terms)


def low(size: Dim) -> int:
    """The least that it can be."""
    if not isinstance(size, Symbol):
        return size
    return size.offset + sum(min(factor * term.low, factor * term.high) for term, factor in size.terms)


def high(size: Dim) -> int:
    """The most that it can be."""
    return -low(-size)


def is_at_most(a: Dim, b: Dim) -> bool:
    """Whether a <= b is sure."""
    return low(b - a) >= 0


def may_equal(a: Dim, b: Dim) -> bool:
    """False only for two different numbers. A source may run outside the bounds that it declares."""
    return a == b or isinstance(a, Symbol) or isinstance(b, Symbol)


def total(sizes: Iterable[Dim]) -> Dim:
    result: Dim = 0
    for size in sizes:
        result = result + size
    return result


def product(sizes: Iterable[Dim]) -> Dim:
    """The numbers are multiplied apart from the symbols, so that their places make no difference."""
    number = 1
    symbols: Dim = 1
    for size in sizes:
        if isinstance(size, Symbol):
            symbols = symbols * size
        else:
            number *= size
    return symbols * number


def remaining_factor(whole: Iterable[Dim], others: Iterable[Dim]) -> Dim:
    """What the product of `others`, which is not 0, must be multiplied by to give that of `whole`."""
    factors, divisors = list(whole), []
    for size in others:
        if size in factors:
            factors.remove(size)
        else:
            divisors.append(size)
    divisor = product(divisors)
    return product(factors) // divisor if divisor else unknown()


def minimum(a: Dim, b: Dim) -> Dim:
    if is_at_most(a, b):
        return a
    if is_at_most(b, a):
        return b
    return _derived(("minimum", frozenset({a, b})), _Unknown(min(low(a), low(b)), min(high(a), high(b))))


def maximum(a: Dim, b: Dim) -> Dim:
    return -minimum(-a, -b)


def broadcast_size(a: Dim, b: Dim) -> Dim:
    """Of two sizes that are equal unless one is 1. Two unknown ones give a third, whatever their order."""
    if b == 1 or a == b:
        return a
    if a == 1 or not isinstance(b, Symbol):
        return b
    if not isinstance(a, Symbol) or low(a) > 1:
        return a
    if low(b) > 1:
        return b
    parts = _broadcast_parts(a) | _broadcast_parts(b)
    return _derived(("broadcast", parts), _Unknown(min(low(a), low(b)), max(high(a), high(b)), broadcast_of=parts))


def _broadcast_parts(size: Symbol) -> frozenset[Dim]:
    (term, _), *_ = size.terms
    return term.broadcast_of if term.broadcast_of and size == _symbol(term) else frozenset({size})


def position(index: Dim, length: Dim) -> Dim:
    """Where a bound of a slice lies, as in Python: a negative one counts from the end, and none lies outside."""
    if index in (0, length):
        return index
    if low(index) >= 0:
        return minimum(index, length)
    if high(index) < 0:
        return maximum(index + length, 0)
    return _derived(("position", index, length), _Unknown(0, high(length)))


def wrapped(size: Dim, least: int, most: int) -> Dim:
    """As an integer type of that range holds it. A sum that wraps around is right again once a term is taken off."""
    exact = _unwrapped(size, least, most)
    if least <= low(exact) and high(exact) <= most:
        return exact
    if not isinstance(exact, Symbol):
        return unknown(least, most)
    return _derived(("wrapped", exact, least, most), _Unknown(least, most, before_wrapping=exact))


def _unwrapped(size: Dim, least: int, most: int) -> Dim:
    """A size that differs from this one by a multiple of the range's length."""
    if not isinstance(size, Symbol):
        return size
    result: Dim = size
    for term, factor in size.terms:
        if term.before_wrapping is not None and (term.low, term.high) == (least, most):
            result = result + (term.before_wrapping - _symbol(term)) * factor
    return result
