"""Rearrangements that many lowerings need. Each adds no node when nothing changes, and keeps the shape known."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..graph import Graph, Tensor
from .sizes import Size, all_static, static, vector

# Slice bounds that lie beyond either end of any axis.
PAST_END = 2**63 - 1
BEFORE_START = -PAST_END


def normalized(axes: Iterable[int] | int | None, rank: int) -> list[int]:
    """Distinct axes counted from the front, in order. None is every axis."""
    if axes is None:
        return list(range(rank))
    return sorted({axis % max(rank, 1) for axis in ([axes] if isinstance(axes, int) else axes)})


def reshaped(g: Graph, x: Tensor, sizes: Sequence[Size]) -> Tensor:
    shape = tuple(map(static, sizes))
    if None not in shape and shape == x.shape:
        return x
    if shape.count(None) == 1 and 0 not in shape:
        return g.Reshape(x, [-1 if size is None else size for size in shape]).shaped(shape)
    may_be_zero = 0 in shape or None in shape
    return g.Reshape(x, vector(g, sizes), allowzero=1 if may_be_zero else None).shaped(shape)


def as_scalar(g: Graph, x: Tensor) -> Tensor:
    """MIL also takes a tensor of one element where it asks for a scalar."""
    return reshaped(g, x, [])


def unsqueezed(g: Graph, x: Tensor, axes: Iterable[int]) -> Tensor:
    """`axes` are places in the result, counted from the front."""
    listed, shape = sorted(axes), list(x.sizes)
    for axis in listed:
        shape.insert(axis, 1)
    return g.Unsqueeze(x, listed).shaped(tuple(shape)) if listed else x


def along(g: Graph, x: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along one axis of a tensor of that rank."""
    return unsqueezed(g, x, range(1, rank - axis % rank)) if x.rank else x


def transposed(g: Graph, x: Tensor, perm: Iterable[int]) -> Tensor:
    order = [axis % x.rank for axis in perm]
    if order == sorted(order):
        return x
    shape = tuple(x.sizes[axis] for axis in order)
    moved = [axis for axis in order if x.sizes[axis] != 1]
    if moved == sorted(moved) and (known := all_static(shape)) is not None:
        return reshaped(g, x, known)
    return g.Transpose(x, perm=order).shaped(shape)


def inverse(perm: Sequence[int]) -> list[int]:
    return sorted(range(len(perm)), key=perm.__getitem__)


def swapped(g: Graph, x: Tensor) -> Tensor:
    """The last two axes exchanged."""
    return transposed(g, x, [*range(x.rank - 2), -1, -2]) if x.rank > 1 else x


def flipped(g: Graph, x: Tensor, axes: Sequence[int]) -> Tensor:
    axes = [axis for axis in axes if x.sizes[axis] not in (0, 1)]
    count = len(axes)
    return g.Slice(x, [-1] * count, [BEFORE_START] * count, axes, [-1] * count).shaped(x.shape) if axes else x


def cropped(g: Graph, x: Tensor, amounts: Sequence[int], axes: Sequence[int]) -> Tensor:
    """`amounts` has what to drop from the start and from the end of each axis."""
    if not any(amounts):
        return x
    return g.Slice(x, amounts[::2], [-amount or PAST_END for amount in amounts[1::2]], axes)


def padded(g: Graph, x: Tensor, before: Sequence[Size], after: Sequence[Size], value: Any = 0) -> Tensor:
    """A constant added around the last axes."""
    if all(amount == 0 for amount in (*before, *after)):
        return x
    rest = [0] * (x.rank - len(before))
    amounts = [*rest, *before, *rest, *after]
    shape = tuple(
        None if size is None or (extra := all_static(amounts[axis :: x.rank])) is None else size + sum(extra)
        for axis, size in enumerate(x.sizes)
    )
    return g.Pad(x, vector(g, amounts), g.like(x, value) if value else None).shaped(shape)


def filled(g: Graph, sizes: Sequence[Size], value: Any, dtype: str = "fp32") -> Tensor:
    return g.Expand(g.const(value, dtype), vector(g, sizes)).shaped(tuple(map(static, sizes)))
