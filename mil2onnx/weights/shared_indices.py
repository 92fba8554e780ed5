"""Palettes that share one tensor of indices.

Gather takes 32-bit indices, so expanding a palette at load makes a tensor as large as the weight, and ONNX Runtime
holds all of those until it has expanded the last. When two 4-bit palettes of one shape keep their indices side by
side in a byte, one such tensor serves both, each through a table of 256 entries.
"""

import collections
from collections.abc import Iterable, Iterator

import numpy as np

from ..blob import Packed
from ..mil.constants import Constant
from ..mil.types import BITS, Array, TensorType
from . import algebra
from .recipes import Palette


class SharedIndices(Packed):
    """uint8, with the first member in the low bits."""

    def __init__(self, members: list[Constant]) -> None:
        self.members, self.bits = members, BITS[members[0].type.dtype]
        self.type = TensorType("uint8", members[0].type.shape)

    def raw(self, start: int, stop: int) -> Array:
        packed = np.zeros(stop - start, np.uint8)
        for place, member in enumerate(self.members):
            packed |= member.flat(start, stop) << np.uint8(place * self.bits)
        return packed


def _palettes(constant: Constant) -> Iterator[Palette]:
    if isinstance(constant, Palette):
        yield constant
    else:
        for part in algebra.parts(constant):
            yield from _palettes(part)


def share_indices(constants: Iterable[Constant], alone: set[Constant]) -> dict[Constant, tuple[SharedIndices, int]]:
    """For the indices of each palette that can share: the shared tensor, and its place there.

    `alone` has the stored tensors that nothing else uses. Any other would end up in the file twice.
    """
    alike: dict[TensorType, list[Constant]] = collections.defaultdict(list)
    for palette in (palette for constant in constants for palette in _palettes(constant)):
        indices, type = palette.indices, palette.indices.type
        fits = type.size >= algebra.LARGE and BITS[type.dtype] in (1, 2, 4)
        is_plain = palette.table.type.size == palette.entries == 1 << BITS[type.dtype]
        if fits and is_plain and isinstance(indices, Packed) and alone.issuperset(algebra.leaves(indices)):
            alike[type].append(indices)
    places: dict[Constant, tuple[SharedIndices, int]] = {}
    for type, members in alike.items():
        count = 8 // BITS[type.dtype]
        for start in range(0, len(members) - count + 1, count):
            shared = SharedIndices(members[start : start + count])
            places.update({member: (shared, place) for place, member in enumerate(shared.members)})
    return places
