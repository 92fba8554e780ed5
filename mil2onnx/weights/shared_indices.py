"""Palettes that share one tensor of indices.

Gather takes 32-bit indices, so expanding a palette at load makes a tensor as large as the weight, and ONNX Runtime
holds all of those until it has expanded the last. When four 4-bit palettes of one shape keep their indices side by
side in 16 bits, one such tensor serves all four, each through a table of 65,536 entries.
"""

import collections
from collections.abc import Iterable, Iterator

import numpy as np

from ..blob import Packed
from ..mil.constants import Constant
from ..mil.types import BITS, Array, TensorType
from . import algebra
from .recipes import Palette

WORD = 16


class SharedIndices(Packed):
    """uint16, with the first member in the low bits."""

    def __init__(self, members: list[Packed]) -> None:
        self.members, self.bits = members, BITS[members[0].type.dtype]
        self.type = TensorType("uint16", members[0].type.shape)

    def raw(self, start: int, stop: int) -> Array:
        # A word of each member holds `count` indices, so the words of all the members form a square of fields,
        # and its transpose is the result. That is done by swapping ever smaller blocks.
        count = len(self.members)
        first, last = start // (2 * count), -(-stop // (2 * count))
        rows = [np.array(member.raw(2 * first, 2 * last)).view("<u2") for member in self.members]
        half = count // 2
        while half:
            width = half * self.bits
            mask = np.uint16(sum(((1 << width) - 1) << at for at in range(0, WORD, 2 * width)))
            for upper in (row for row in range(count) if not row & half):
                moved = rows[upper] >> np.uint16(width)
                moved ^= rows[upper + half]
                moved &= mask
                rows[upper + half] ^= moved
                moved <<= np.uint16(width)
                rows[upper] ^= moved
            half //= 2
        words = np.stack(rows, axis=1).reshape(-1).view(np.uint8)
        return words[start - 2 * count * first : stop - 2 * count * first]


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
    alike: dict[TensorType, list[Packed]] = collections.defaultdict(list)
    for palette in (palette for constant in constants for palette in _palettes(constant)):
        indices, type = palette.indices, palette.indices.type
        fits = type.size >= algebra.LARGE and type.size % WORD == 0 and WORD % BITS[type.dtype] == 0
        is_plain = palette.table.type.size == palette.entries == 1 << BITS[type.dtype]
        if fits and is_plain and isinstance(indices, Packed) and alone.issuperset(algebra.leaves(indices)):
            alike[type].append(indices)
    places: dict[Constant, tuple[SharedIndices, int]] = {}
    for type, members in alike.items():
        count = WORD // BITS[type.dtype]
        for start in range(0, len(members) - count + 1, count):
            shared = SharedIndices(members[start : start + count])
            places.update({member: (shared, place) for place, member in enumerate(shared.members)})
    return places
