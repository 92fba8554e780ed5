"""Random constants that can be read in any range, and give the same bytes on every machine."""

import math

import numpy as np

from ..blob import Packed, decode, pack
from ..mil.types import BITS, NUMPY, Array, TensorType, is_float
from .distribution import UNIFORM_HALF_WIDTH, Distribution, Mask, Palette, integer_range

_CHUNK_BYTES = 3 << 17  # made at a time: a whole number of elements of every width
_UNIFORM_LEVELS = np.linspace(-1, 1, 256) * UNIFORM_HALF_WIDTH  # one for each value of a random byte
_LARGEST_FLOAT = 6e4  # finite in fp16


class RandomConstant(Packed):
    def __init__(self, type: TensorType, seed: int, distribution: Distribution) -> None:
        self.type, self._seed, self._distribution = type, seed, distribution

    def raw(self, start: int, stop: int) -> Array:
        if self._distribution.is_raw_bits:
            return self._random_bytes(start, stop)
        bits = 1 if self._distribution.mask else BITS[self.type.dtype]
        # Widen the range to borders that no element crosses.
        border = math.lcm(bits, 8) // 8
        first, last = start - start % border, stop + -stop % border
        data = np.empty(last - first, np.uint8)
        for chunk_start in range(first, last, _CHUNK_BYTES):
            chunk_stop = min(chunk_start + _CHUNK_BYTES, last)
            chunk = self._packed_elements(chunk_start * 8 // bits, chunk_stop * 8 // bits)
            data[chunk_start - first : chunk_stop - first] = chunk
        return data[start - first : stop - first]

    def _random_bytes(self, start: int, stop: int) -> Array:
        # NumPy keeps a bit generator's raw stream the same in every version, unlike its distributions.
        first_word, skipped = divmod(start, 8)
        word_count = (stop + 7) // 8 - first_word
        words = np.random.PCG64(self._seed).advance(first_word).random_raw(word_count)
        return words.astype("<u8", copy=False).view(np.uint8)[skipped : skipped + stop - start]

    def _packed_elements(self, start: int, stop: int) -> Array:
        distribution, dtype = self._distribution, self.type.dtype
        if distribution.mask:
            return np.packbits(self._mask_bits(start, stop, distribution.mask), bitorder="little")
        if distribution.palette:
            levels = _palette_levels(distribution.palette.entries)
            choices = self._palette_choices(start, stop, distribution.palette)
        else:
            levels, choices = _UNIFORM_LEVELS, self._random_bytes(start, stop)
        elements = _encoded(distribution.mean + distribution.std * levels, dtype).take(choices)
        return pack(elements, BITS[dtype]) if BITS[dtype] < 8 else elements.view(np.uint8)

    def _mask_bits(self, start: int, stop: int, mask: Mask) -> Array:
        """The mask is cut into as many equal stretches as it has ones, and each gets one, so the count is exact."""
        bits = np.zeros(stop - start, np.uint8)
        if 0 < mask.ones <= mask.bits and start < mask.bits:
            first = max(start * mask.ones // mask.bits - 1, 0)
            last = min(stop * mask.ones // mask.bits + 1, mask.ones)
            stretches = np.arange(first, last + 1)
            length, remainder = divmod(mask.bits, mask.ones)
            edges = stretches * length + stretches * remainder // mask.ones
            positions = edges[:-1] + self._random_bytes(4 * first, 4 * last).view("<u4") % np.diff(edges)
            bits[positions[(start <= positions) & (positions < stop)] - start] = 1
        return bits

    def _palette_choices(self, start: int, stop: int, palette: Palette) -> Array:
        """Each column of each table holds every level, rotated at random. A chance mean would grow with fan-in."""
        table, position = np.divmod(np.arange(start, stop), palette.entries * palette.vector_size)
        entry, component = np.divmod(position, palette.vector_size)
        column = table * palette.vector_size + component
        first_column = int(column.min())
        rotations = self._random_bytes(first_column, int(column.max()) + 1)
        return np.asarray((entry + rotations[column - first_column]) % palette.entries)


def _palette_levels(entries: int) -> Array:
    """With a mean of 0 and a spread of 1, and unevenly spaced, as clustering leaves them."""
    even = np.linspace(-1, 1, entries)
    levels = even * (1 + 0.3 * even * even)
    return np.asarray(levels / (levels.std() or 1))


def _encoded(values: Array, dtype: str) -> Array:
    """Elements near these values, as a weight file holds them before packing."""
    little_endian = NUMPY[dtype].newbyteorder("<")
    if not is_float(dtype):
        return np.asarray(np.clip(np.rint(values), *integer_range(dtype)).astype(little_endian))
    if dtype == "bf16":  # the upper half of an fp32
        return np.asarray((values.astype(np.float32).view(np.uint32) >> 16).astype("<u2"))
    if BITS[dtype] == 8:
        value_of_code = decode(np.arange(256, dtype=np.uint8), dtype, 256)
        return np.asarray(np.nanargmin(np.abs(values[:, None] - value_of_code), 1).astype(np.uint8))
    return np.asarray(np.clip(values, -_LARGEST_FLOAT, _LARGEST_FLOAT).astype(little_endian))
