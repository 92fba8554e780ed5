"""What the elements of a random weight should be like."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..mil.sizes import Shape
from ..mil.types import BITS, is_float

UNIFORM_HALF_WIDTH = math.sqrt(3)  # of a uniform distribution, in standard deviations


class Palette(NamedTuple):
    entries: int
    vector_size: int


class Mask(NamedTuple):
    ones: int
    bits: int


@dataclass(frozen=True)
class Distribution:
    """Uniform, unless one of the last three fields is set. Elements stay within two `std` of `mean`."""

    mean: float = 0.0
    std: float = 0.0
    palette: Palette | None = None  # the tensor holds lookup tables of this size
    mask: Mask | None = None  # the tensor is the mask of a sparse weight
    is_raw_bits: bool = False  # every bit pattern is as likely, as for indices into a palette

    def reconciled(self, other: Distribution | None) -> Distribution:
        """For a tensor with two uses: prefer a positive mean, which a gain needs, and then the smaller spread."""
        if other is None:
            return self
        return min(other, self, key=lambda distribution: (distribution.mean <= 0, distribution.std))


def default_distribution(dtype: str) -> Distribution:
    """For a tensor whose use says nothing. Zero is the one integer that is a valid index, offset and length."""
    return Distribution(0, 0.5 if is_float(dtype) else 0)


def integer_range(dtype: str) -> tuple[int, int]:
    span = 1 << BITS[dtype]
    low = 0 if dtype.startswith("u") else -span // 2
    return low, low + span - 1


def element_count(shape: Shape) -> int:
    """An unknown or empty axis counts as 1, so that the count can be divided by."""
    return math.prod(size or 1 for size in shape)
