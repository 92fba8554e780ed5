"""Arithmetic on shapes and axis orders."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from ...mil.ir import Op
from ...mil.sizes import Shape, outline_of

Order = tuple[int, ...]
Item = TypeVar("Item")


def perm_of(transpose: Op) -> Order:
    return tuple(axis % transpose.output.rank for axis in transpose.settings["perm"])


def axes_of(op: Op) -> Order:
    """The axes that a reduction, a norm or a softmax works on, counted from the front and in order."""
    rank = op["x"].rank
    listed = op.settings["axes"] if "axes" in op.settings else (op.settings["axis"],)
    return tuple(sorted({axis % max(rank, 1) for axis in (range(rank) if listed is None else listed)}))


def axes_setting(op: Op, axes: Order) -> dict[str, object]:
    """The argument that makes such an op work on these axes."""
    return {"axes": axes} if "axes" in op.settings else {"axis": axes[0]}


def renumbered(axes: Sequence[int]) -> Order:
    """The same order, once the axes that are not listed are gone."""
    return tuple(sorted(axes).index(axis) for axis in axes)


def inverse(order: Sequence[int]) -> Order:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def permuted(items: Sequence[Item], order: Iterable[int]) -> tuple[Item, ...]:
    return tuple(items[axis] for axis in order)


def swapped_order(rank: int) -> Order:
    return (*range(rank - 2), rank - 1, rank - 2)


def moved_last(axes: Sequence[int], order: Iterable[int]) -> Order:
    return (*(axis for axis in order if axis not in axes), *axes)


def significant(shape: Shape, order: Iterable[int]) -> Order:
    """Without the axes of size 1, whose place makes no difference to memory."""
    return tuple(axis for axis in order if shape[axis] != 1)


def is_free(shape: Shape, order: Iterable[int]) -> bool:
    """Whether a transpose leaves every element where it is."""
    moved = significant(shape, order)
    return moved == tuple(sorted(moved))


def is_pinned(shape: Shape) -> bool:
    """Whether the number of elements settles the shape, so that a reshape with a constant operand can make it."""
    return outline_of(shape).count(None) <= 1 and 0 not in shape
