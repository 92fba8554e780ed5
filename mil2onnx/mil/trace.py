"""Steps back from a value to what made it."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from .ir import Op, Value
from .traits import Trait

# An op's name, or a trait for every op that has it.
Kind: TypeAlias = str | Trait


def is_kind(op: Op, *kinds: Kind) -> bool:
    return any(op.kind == kind if isinstance(kind, str) else op.has(kind) for kind in kinds)


def producer(value: Value, *kinds: Kind) -> Op | None:
    """The op that makes a value, if it is of one of these kinds."""
    return value.op if value.op is not None and is_kind(value.op, *kinds) else None


def steps_back(value: Value, *through: Kind, only: Callable[[Op], object] = bool) -> Iterator[Value]:
    """The value, and then the first operand of each op before it that is of these kinds and that `only` accepts."""
    yield value
    while (op := producer(value, *through)) is not None and only(op):
        value = op.operands()[0]
        yield value


def source_of(value: Value, *through: Kind, only: Callable[[Op], object] = bool) -> Value:
    """What a value was before such ops."""
    *_, source = steps_back(value, *through, only=only)
    return source


def operand_orders(op: Op) -> Iterator[tuple[Value, Value]]:
    """The operands of a binary op, and for one that commutes, the same the other way round."""
    yield op["x"], op["y"]
    if op.has(Trait.COMMUTES):
        yield op["y"], op["x"]


def scalar(value: Value) -> float | None:
    """The number in a constant of one element."""
    return value.constant.array().item() if value.constant is not None and value.tensor.size == 1 else None


def first_input(value: Value) -> Value:
    """Where the first operands lead."""
    while value.op is not None and value.op.operands():
        value = value.op.operands()[0]
    return value
