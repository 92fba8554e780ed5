"""The table of shape rules, and arithmetic on sizes that may be unknown."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from ..constants import Immediate
from ..ir import Op, Value
from ..types import Dim, Shape, is_integer

Rule: TypeAlias = Callable[[Op], Shape | list[Shape] | None]
RULES: dict[str, Rule] = {}


class Misfit(Exception):
    """What is wrong, as the rest of a sentence that starts with the op."""


def infers(*kinds: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def need(condition: object, problem: str) -> None:
    if not condition:
        raise Misfit(problem)


def show(shape: Iterable[Dim]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def ranked(op: Op, parameter: str, low: int, high: int | None = None) -> Shape:
    """An operand's shape, whose rank must be from `low` to `high`."""
    shape = op[parameter].shape
    if len(shape) < low or (high is not None and len(shape) > high):
        wanted = {None: f"at least {low}", low: str(low)}.get(high, f"{low} to {high}")
        raise Misfit(f"needs rank {wanted} for '{parameter}', not {len(shape)}")
    return shape


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Misfit(f"has the axis {axis}, which a tensor of rank {rank} lacks")
    return axis % rank


def axes_of(axes: Sequence[int] | None, rank: int) -> Sequence[int]:
    if axes is None or rank == 0:
        return range(rank)
    return [axis_of(axis, rank) for axis in axes]


def integers(value: Value) -> list[int] | None:
    if isinstance(value.constant, Immediate) and is_integer(value.dtype):
        return list(value.constant.values.ravel().tolist())
    return None


def entries(value: Value) -> list[Dim] | None:
    """The elements of a short vector, as far as they are known. None if even its length is not."""
    if (known := integers(value)) is not None:
        return list(known)
    count = product(value.shape)
    need(count is None or count <= 64, f"cannot take {count} sizes from '{value.name}'")
    return None if count is None else [None] * count


def product(sizes: Iterable[Dim]) -> Dim:
    listed = list(sizes)
    return None if None in listed else math.prod(listed)  # type: ignore[arg-type]


def total(sizes: Iterable[Dim]) -> Dim:
    listed = list(sizes)
    return None if None in listed else sum(listed)  # type: ignore[arg-type]


def divided(size: Dim, parts: int) -> Dim:
    need(parts > 0 and not (size or 0) % parts, f"cannot divide a size of {size} by {parts}")
    return None if size is None else size // parts


def replaced(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def same(a: Dim, b: Dim, what: str) -> Dim:
    if a != b and a is not None and b is not None:
        raise Misfit(f"needs {what} to agree, but they are {a} and {b}")
    return b if a is None else a


def agreed(a: Shape, b: Shape) -> Shape:
    if a == b:
        return a
    if len(a) != len(b) or any(m != n and None not in (m, n) for m, n in zip(a, b, strict=True)):
        raise Misfit(f"needs equal shapes, not {show(a)} and {show(b)}")
    return tuple(n if m is None else m for m, n in zip(a, b, strict=True))


def broadcast(a: Shape, b: Shape) -> Shape:
    if a == b or not b:
        return a
    pairs = list(zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True))
    if any(m != n and m not in (1, None) and n not in (1, None) for m, n in pairs):
        raise Misfit(f"cannot broadcast {show(a)} with {show(b)}")
    return tuple(n if m == 1 or (m is None and n != 1) else m for m, n in pairs)


def per_channel(op: Op, channels: Dim, *parameters: str) -> None:
    for parameter in parameters:
        if (value := op.get(parameter)) and (count := product(value.shape)) != 1:
            same(channels, count, f"the channels and the length of '{parameter}'")
