"""Weights that share one tensor of indices.

Looking fields up takes 32-bit indices, so expanding a weight at load makes a tensor as large as the result. When two
4-bit weights of one shape keep their fields side by side in a byte, one such tensor serves both, each through a table
of 256 entries. It has their shape too, so no Reshape copies them.
"""

import collections
import math
from collections.abc import Iterable, Iterator

import numpy as np

from ..blob import Packed
from ..mil.constants import Constant
from ..mil.types import BITS, Array, TensorType
from . import algebra
from .recipes import Affine, Palette, Product, RowRange, Sparse, Summed
from .storage import stored_bits

_MOST_SPARE_ROWS = 8


class SharedIndices(Packed):
    """uint8, with the first member in the low bits. The `spare` rows at the end are zeros."""

    def __init__(self, members: list[Constant], spare: int) -> None:
        self.members, self.spare = members, spare
        rows, *rest = members[0].type.dims
        self.type = TensorType("uint8", (rows + spare, *rest))

    def raw(self, start: int, stop: int) -> Array:
        packed = np.zeros(stop - start, np.uint8)
        width, size = 8 // len(self.members), self.members[0].type.size
        for place, member in enumerate(self.members):
            fields = member.flat(min(start, size), min(stop, size)).view(np.uint8) & np.uint8((1 << width) - 1)
            packed[: fields.size] |= fields * np.uint8(1 << place * width)  # quicker in NumPy than a shift
        return packed


def _fields(constant: Constant) -> Iterator[Constant]:
    """The indices and integers in a recipe that one step can look up."""
    if isinstance(constant, Palette):
        # Several tables need an axis along which they can be repeated with all 256 entries.
        sizes = (size for size, count in zip(constant.type.dims, constant.groups, strict=True) if count == 1)
        has_room = math.prod(constant.groups) == 1 or max(sizes, default=0) >= 256
        if has_room and constant.vector == 1 and constant.entries == 1 << BITS[constant.indices.type.dtype]:
            yield constant.indices
    elif isinstance(constant, Affine):
        if constant.scale.type.dims[0] == constant.scale.type.size in (1, constant.type.dims[0]):
            yield constant.data
    else:
        for part in algebra.parts(constant):
            yield from _fields(part)


def _is_stored(fields: Constant) -> bool:
    return isinstance(fields.source if isinstance(fields, RowRange) else fields, Packed)


def _wants_spare_rows(weight: Constant) -> bool:
    """Whether it is a large palette with outliers or an adapter, which takes several tensors of its own size to make.

    glibc cannot reuse the hole that an aligned tensor leaves for another of just that size. So those tensors get
    spare rows, fewer for each later weight.
    """
    if not isinstance(weight, Summed) or not isinstance(weight.left, Palette) or weight.left.groups != (1, 1):
        return False
    is_scattered = isinstance(weight.right, Sparse) and weight.right.has_few_values
    return weight.type.size >= algebra.LARGE and (is_scattered or isinstance(weight.right, Product))


def share_indices(weights: Iterable[Constant], alone: set[Constant]) -> dict[Constant, tuple[SharedIndices, int]]:
    """For each tensor of fields that can share: the shared tensor, and its place there.

    `alone` has the stored tensors that nothing else uses. Any other would end up in the file twice.
    """
    alike: dict[tuple[TensorType, bool], list[Constant]] = collections.defaultdict(list)
    for weight in (weight for weight in weights if weight.type.size > algebra.SMALL):
        for fields in _fields(weight):
            fits = fields.type.size == weight.type.size and stored_bits(fields.type.dtype) in (1, 2, 4)
            if fits and _is_stored(fields) and alone.issuperset(algebra.leaves(fields)):
                alike[fields.type, _wants_spare_rows(weight)].append(fields)
    places: dict[Constant, tuple[SharedIndices, int]] = {}
    for (type, has_spare_rows), members in alike.items():
        count = 8 // stored_bits(type.dtype)
        for start in range(0, len(members) - count + 1, count):
            spare = _MOST_SPARE_ROWS - _MOST_SPARE_ROWS * start // len(members) if has_spare_rows else 0
            shared = SharedIndices(members[start : start + count], spare)
            places.update({member: (shared, place) for place, member in enumerate(shared.members)})
    return places
