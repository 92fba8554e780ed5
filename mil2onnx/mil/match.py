"""Patterns of ops, as data, and the one matcher.

    X = Name("x")
    E = P.exp(X - P.reduce_max(X))
    E / P.reduce_sum(E).named("total")

A match binds each `Name` to a value or a setting, and each named node to its op. The matcher tries both orders of an op
that commutes. A part that stands twice in a pattern must meet the same value both times.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

from .ir import Op, Value
from .trace import Kind, is_kind, scalar, source_of
from .traits import Trait


class Pattern:
    def __add__(self, other: Pattern | float) -> Node:
        return node("add", self, other)

    def __sub__(self, other: Pattern | float) -> Node:
        return node("sub", self, other)

    def __mul__(self, other: Pattern | float) -> Node:
        return node("mul", self, other)

    def __truediv__(self, other: Pattern | float) -> Node:
        return node("real_div", self, other)

    def __or__(self, other: Pattern) -> Either:
        return Either((self, other))

    def after(self, *kinds: Kind) -> Through:
        """With any number of ops of these kinds between it and its reader."""
        return Through(self, kinds)


@dataclass(frozen=True, eq=False)
class Name(Pattern):
    """Any value, or any setting."""

    name: str


@dataclass(frozen=True, eq=False)
class Number(Pattern):
    """A constant of one element that adds no axis to its reader's result. It binds the number."""

    name: str = ""
    equals: float | None = None


@dataclass(frozen=True, eq=False)
class Node(Pattern):
    """An op's result. Unless it is `shared`, nothing outside the pattern may read it, so a rule can absorb the op."""

    kinds: tuple[Kind, ...]
    leading: tuple[Pattern, ...]  # the first operands, in order
    arguments: Mapping[str, Any] = field(default_factory=dict)  # other operands and settings, by name
    name: str = ""
    may_be_shared: bool = False

    def named(self, name: str) -> Node:
        return replace(self, name=name)

    def shared(self) -> Node:
        return replace(self, may_be_shared=True)


@dataclass(frozen=True, eq=False)
class Either(Pattern):
    choices: tuple[Pattern, ...]


@dataclass(frozen=True, eq=False)
class Through(Pattern):
    inner: Pattern
    kinds: tuple[Kind, ...]


def node(kinds: Kind | Sequence[Kind], *leading: Pattern | float, **arguments: Any) -> Node:
    operands = tuple(entry if isinstance(entry, Pattern) else Number(equals=entry) for entry in leading)
    return Node((kinds,) if isinstance(kinds, str | Trait) else tuple(kinds), operands, arguments)


class _Nodes:
    def __getattr__(self, kind: str) -> Callable[..., Node]:
        return functools.partial(node, kind)


P = _Nodes()


def root_kinds(pattern: Pattern) -> list[Kind]:
    if isinstance(pattern, Either):
        return [kind for choice in pattern.choices for kind in root_kinds(choice)]
    assert isinstance(pattern, Node), "a rule's pattern ends in an op"
    return list(pattern.kinds)


class Scope(Protocol):
    """Where a rewrite stands."""

    @property
    def uses(self) -> Mapping[Value, int]: ...

    def is_local(self, op: Op) -> bool: ...


# What each part of the pattern has met so far, and how many times.
_State: TypeAlias = Mapping[Pattern, tuple[Any, int]]


class Matcher:
    """With no `scope` it matches across blocks, and does not count readers. The `replaced` op may have any readers."""

    def __init__(self, scope: Scope | None = None, replaced: Op | None = None) -> None:
        self._scope, self._replaced = scope, replaced
        self._furthest = -1
        self.miss = ""  # why the attempt that got furthest failed

    def matches(self, pattern: Pattern, value: Value) -> Iterator[dict[str, Any]]:
        """The bindings of each way in which the pattern makes this value."""
        for state in self._value(pattern, value, {}, None):
            if self._absorbs_all(state):
                yield {
                    part.name: met.op if isinstance(part, Node) else met
                    for part, (met, _) in state.items()
                    if isinstance(part, Name | Number | Node) and part.name
                }

    def first(self, pattern: Pattern, value: Value) -> dict[str, Any] | None:
        return next(self.matches(pattern, value), None)

    def _missed(self, state: _State, reason: str) -> None:
        if len(state) > self._furthest:
            self._furthest, self.miss = len(state), reason

    def _absorbs_all(self, state: _State) -> bool:
        if self._scope is None:
            return True
        inside: collections.Counter[Value] = collections.Counter()
        for part, (value, count) in state.items():
            if isinstance(part, Node) and not part.may_be_shared and value.op is not self._replaced:
                inside[value] = max(inside[value], count)
        for value, count in inside.items():
            if self._scope.uses[value] > count:
                self._missed(state, f"'{value.name}' has other readers")
                return False
        return True

    def _value(self, pattern: Pattern, value: Value, state: _State, reader: Op | None) -> Iterator[_State]:
        match pattern:
            case Either():
                for choice in pattern.choices:
                    yield from self._value(choice, value, state, reader)
            case Through():
                source = source_of(value, *pattern.kinds, only=self._may_absorb)
                yield from self._value(pattern.inner, source, state, reader)
            case Number():
                number, others = scalar(value), [x for x in reader.operands() if x is not value] if reader else []
                adds_axes = value.rank > max((x.rank for x in others), default=value.rank)
                if number is None or adds_axes or pattern.equals not in (None, number):
                    self._missed(state, f"'{value.name}' is not the number that is needed")
                else:
                    yield from self._bound(pattern, number, state)
            case Node() if pattern not in state:
                yield from self._node(pattern, value, state)
            case _:
                yield from self._bound(pattern, value, state)

    def _may_absorb(self, op: Op) -> bool:
        return self._scope is None or (self._scope.is_local(op) and self._scope.uses[op.output] <= 1)

    def _bound(self, pattern: Pattern, met: Any, state: _State) -> Iterator[_State]:
        earlier, count = state.get(pattern, (met, 0))
        if earlier is met or earlier == met:
            yield {**state, pattern: (met, count + 1)}
        else:
            self._missed(state, f"{met} is not {earlier}")

    def _node(self, pattern: Node, value: Value, state: _State) -> Iterator[_State]:
        op = value.op
        if op is None or not is_kind(op, *pattern.kinds):
            self._missed(state, f"'{value.name}' comes from {f'the op {op.kind}' if op else 'no op'}")
        elif op is not self._replaced and self._scope is not None and not self._scope.is_local(op):
            self._missed(state, f"'{value.name}' is made in another block")
        elif len(operands := op.operands()) >= len(pattern.leading):
            orders = [operands, operands[::-1]] if op.has(Trait.COMMUTES) and pattern.leading else [operands]
            for order in orders:
                pairs = [*zip(pattern.leading, order, strict=False), *_by_name(pattern, op)]
                yield from self._all(pairs, {**state, pattern: (value, 1)}, op)

    def _all(self, pairs: Sequence[tuple[Any, Any]], state: _State, op: Op) -> Iterator[_State]:
        if not pairs:
            yield state
            return
        (wanted, found), *rest = pairs
        for extended in self._argument(wanted, found, state, op):
            yield from self._all(rest, extended, op)

    def _argument(self, wanted: Any, found: Any, state: _State, op: Op) -> Iterator[_State]:
        if isinstance(wanted, Pattern) and isinstance(found, Value):
            yield from self._value(wanted, found, state, op)
        elif isinstance(wanted, Name):
            yield from self._bound(wanted, found, state)
        elif wanted == found:
            yield state
        else:
            self._missed(state, f"{op!r} has {found!r} in place of {wanted!r}")


def _by_name(pattern: Node, op: Op) -> list[tuple[Any, Any]]:
    """An operand that was left out is None."""
    return [(wanted, op.settings.get(name, op.inputs.get(name))) for name, wanted in pattern.arguments.items()]
