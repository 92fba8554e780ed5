"""Random constants that can be read in any range, and give the same bytes on every machine."""

import math
from typing import NamedTuple

import numpy as np

from ..blob import Packed, decode, pack
from ..mil.types import BITS, NUMPY, Array, TensorType, is_float

_PIECE = 3 << 17  # bytes made at a time: a whole number of elements of every width
_EVEN = np.linspace(-1, 1, 256)


class Wish(NamedTuple):
    """What a tensor's elements should be like. They stay within two `std` of `mean`."""

    mean: float = 0.0
    std: float = 0.0
    table: tuple[int, int] | None = None  # a palette: its entries, and the length of each
    mask: tuple[int, int] | None = None  # bits: how many are set, and how many there are
    any_bits: bool = False  # indices into a palette

    def reconciled(self, other: "Wish | None") -> "Wish":
        """For a tensor with two uses. A gain must stay positive, and a weight that is too small does no harm."""
        return self if other is None else min(other, self, key=lambda wish: (wish.mean <= 0, wish.std))


def integer_range(dtype: str) -> tuple[int, int]:
    low = 0 if dtype.startswith("u") else -(1 << BITS[dtype] - 1)
    return low, low + (1 << BITS[dtype]) - 1


def draw(type: TensorType, seed: int, wish: Wish | None) -> Packed:
    # Zero is the one integer that is a valid index, offset and length.
    return _Drawn(type, seed, wish or Wish(0, 0.5 if is_float(type.dtype) else 0))


class _Drawn(Packed):
    def __init__(self, type: TensorType, seed: int, wish: Wish) -> None:
        self.type, self._seed, self._wish = type, seed, wish

    def raw(self, start: int, stop: int) -> Array:
        if self._wish.any_bits:
            return self._bytes(start, stop)
        bits = 1 if self._wish.mask else BITS[self.type.dtype]
        unit = math.lcm(bits, 8) // 8
        first, last = start - start % unit, stop + -stop % unit
        data = np.empty(last - first, np.uint8)
        for at in range(first, last, _PIECE):
            end = min(at + _PIECE, last)
            data[at - first : end - first] = self._piece(at * 8 // bits, end * 8 // bits)
        return data[start - first : stop - first]

    def _bytes(self, start: int, stop: int) -> Array:
        # NumPy keeps a bit generator's raw stream the same in every version, unlike its distributions.
        words = np.random.PCG64(self._seed).advance(start // 8).random_raw(-(-stop // 8) - start // 8)
        return words.astype("<u8", copy=False).view(np.uint8)[start % 8 :][: stop - start]

    def _piece(self, start: int, stop: int) -> Array:
        """Elements `start` to `stop`, packed."""
        wish, dtype = self._wish, self.type.dtype
        if wish.mask:
            return np.packbits(self._mask(start, stop, *wish.mask), bitorder="little")
        if wish.table:
            levels, choices = self._palette(start, stop, *wish.table)
        else:
            levels, choices = _EVEN * math.sqrt(3), self._bytes(start, stop)
        values = _encoded(wish.mean + wish.std * levels, dtype).take(choices)
        return pack(values, BITS[dtype]) if BITS[dtype] < 8 else values.view(np.uint8)

    def _mask(self, start: int, stop: int, ones: int, total: int) -> Array:
        """One bit in each of `ones` equal stretches, so that the count is exact."""
        bits = np.zeros(stop - start, np.uint8)
        if 0 < ones <= total and start < total:
            first, last = max(start * ones // total - 1, 0), min(stop * ones // total + 1, ones)
            stretch = np.arange(first, last + 1)
            edges = stretch * (total // ones) + stretch * (total % ones) // ones
            places = edges[:-1] + self._bytes(4 * first, 4 * last).view("<u4") % np.diff(edges)
            bits[places[(start <= places) & (places < stop)] - start] = 1
        return bits

    def _palette(self, start: int, stop: int, entries: int, width: int) -> tuple[Array, Array]:
        """Every table holds the same levels in an order of its own. A mean left to chance would grow with fan-in."""
        even = np.linspace(-1, 1, entries)
        levels = even * (1 + 0.3 * even * even)  # unevenly spaced, as clustering leaves them
        table, place = np.divmod(np.arange(start, stop), entries * width)
        column = table * width + place % width
        first = int(column.min())
        turns = self._bytes(first, int(column.max()) + 1)[column - first]
        return levels / (levels.std() or 1), (place // width + turns) % entries


def _encoded(values: Array, dtype: str) -> Array:
    """The nearest elements, as a weight file holds them before packing."""
    if not is_float(dtype):
        return np.asarray(np.clip(np.rint(values), *integer_range(dtype)).astype(NUMPY[dtype].newbyteorder("<")))
    if dtype == "bf16":
        return np.asarray((values.astype(np.float32).view(np.uint32) >> 16).astype("<u2"))
    if BITS[dtype] == 8:
        every = decode(np.arange(256, dtype=np.uint8), dtype, 256)
        return np.asarray(np.nanargmin(np.abs(values[:, None] - every), 1).astype(np.uint8))
    return np.asarray(np.clip(values, -6e4, 6e4).astype(NUMPY[dtype].newbyteorder("<")))
