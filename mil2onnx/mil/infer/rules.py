"""The table of shape rules, and what they share."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from ..constants import Immediate
from ..ir import Op, Value
from ..limits import MAX_DIMENSION
from ..sizes import Dim, Shape, broadcast_size, known, may_equal, merged, product, unknown
from ..types import is_integer
from .entries import LONGEST, entries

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
    return f"[{', '.join(map(str, shape))}]"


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


def listed(value: Value) -> Shape | None:
    """The sizes or positions that an operand lists. None if even their number is unknown."""
    if (numbers := integers(value)) is not None:
        return tuple(numbers)
    count = known(product(value.shape))
    if count is None:
        return None
    need(count <= LONGEST, f"cannot take {count} sizes from '{value.name}'")
    return entries(value) or tuple(unknown(-MAX_DIMENSION) for _ in range(count))


def divided(size: Dim, parts: int) -> Dim:
    need(parts > 0 and not (size or 0) % parts, f"cannot divide a size of {size} by {parts}")
    return size // parts


def replaced(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def same(a: Dim, b: Dim, what: str) -> Dim:
    need(may_equal(a, b), f"needs {what} to agree, but they are {a} and {b}")
    return merged([a], [b])[0]


def compatible(a: Shape, b: Shape) -> bool:
    """Whether two shapes may be equal."""
    return len(a) == len(b) and all(map(may_equal, a, b))


def agreed(a: Shape, b: Shape) -> Shape:
    if not compatible(a, b):
        raise Misfit(f"needs equal shapes, not {show(a)} and {show(b)}")
    return merged(a, b)


def broadcast(a: Shape, b: Shape) -> Shape:
    if a == b or not b:
        return a
    pairs = list(zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True))
    if not all(may_equal(m, n) or 1 in (m, n) for m, n in pairs):
        raise Misfit(f"cannot broadcast {show(a)} with {show(b)}")
    return tuple(broadcast_size(m, n) for m, n in pairs)


def per_channel(op: Op, channels: Dim, *parameters: str) -> None:
    for parameter in parameters:
        if (value := op.get(parameter)) and (count := product(value.shape)) != 1:
            same(channels, count, f"the channels and the length of '{parameter}'")
