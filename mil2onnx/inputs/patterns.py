"""Holds a large array as a few positions that repeat, and the places that differ from those.

A language model's cache can take a gigabyte, and a trial changes a few positions of it. Made-up caches are such
patterns, so every version of one that a batch keeps is small.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..mil.types import Array
from . import bounds

_CHUNK = 1 << 20  # about this many elements are compared at a time


@dataclass(frozen=True)
class Pattern:
    """The array `block.take(positions, axis)`."""

    block: Array
    positions: Array
    axis: int

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.block.shape[: self.axis], len(self.positions), *self.block.shape[self.axis + 1 :])

    def astype(self, dtype: np.dtype[np.generic]) -> "Pattern":
        return replace(self, block=self.block.astype(dtype))

    def equals(self, other: "Pattern") -> bool:
        is_alike = self.axis == other.axis and np.array_equal(self.positions, other.positions)
        return is_alike and np.array_equal(self.block, other.block)

    def at(self, places: Array) -> Array:
        """`places` count in C order."""
        index = list(np.unravel_index(places, self.shape))
        index[self.axis] = self.positions[index[self.axis]]
        return np.asarray(self.block[tuple(index)])

    def chunks(self) -> Iterator[Array]:
        """All its elements, in C order."""
        inner = math.prod(self.block.shape[self.axis + 1 :])
        block = self.block.reshape(-1, self.block.shape[self.axis], inner)
        step = max(1, _CHUNK // (len(self.positions) * inner))
        for start in range(0, len(block), step):
            yield block[start : start + step].take(self.positions, 1).ravel()


@dataclass(frozen=True)
class Patched:
    pattern: Pattern
    places: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # in C order, ascending
    values: Array = field(default_factory=lambda: np.zeros(0, np.float16))  # at those places

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pattern.shape

    def array(self) -> Array:
        array = self.pattern.block.take(self.pattern.positions, self.pattern.axis)
        np.put(array, self.places, self.values)
        return array

    def at(self, places: Array) -> Array:
        """The elements at ascending places, which include all of its own."""
        elements = self.pattern.at(places)
        elements[np.searchsorted(places, self.places)] = self.values
        return elements

    def astype(self, dtype: np.dtype[np.generic]) -> "Patched":
        return Patched(self.pattern.astype(dtype), self.places, self.values.astype(dtype))


def as_array(entry: Array | Patched) -> Array:
    return entry.array() if isinstance(entry, Patched) else entry


def _patched(array: Array, pattern: Pattern) -> Patched | None:
    """None if it differs from the pattern in too many places."""
    pattern, flat = pattern.astype(array.dtype), array.reshape(-1)
    bits = f"u{array.itemsize}"  # NumPy compares fp16 slowly, and NaN with nothing
    places, count, start = [], 0, 0
    for chunk in pattern.chunks():
        places.append(start + np.flatnonzero(flat[start : start + chunk.size].view(bits) != chunk.view(bits)))
        count, start = count + places[-1].size, start + chunk.size
        if count > bounds.MOST_PATCHED_SHARE * flat.size:
            return None
    all_places = np.concatenate(places)
    return Patched(pattern, all_places, flat[all_places])


class NamedArrays(Mapping[str, Array]):
    """Inputs or outputs. Each look-up of a patched one builds it anew."""

    def __init__(self, stored: Mapping[str, Array | Patched] | None = None) -> None:
        self.stored = dict(stored or {})

    def __getitem__(self, name: str) -> Array:
        return as_array(self.stored[name])

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: entry.shape for name, entry in self.stored.items()}

    @property
    def nbytes(self) -> int:
        """Once they are all built."""
        return sum(math.prod(shape) * self.elements(name).itemsize for name, shape in self.shapes.items())

    def is_patched(self, name: str) -> bool:
        return isinstance(self.stored[name], Patched)

    def elements(self, name: str) -> Array:
        """The array, or for a patched one a vector with each of its values."""
        entry = self.stored[name]
        return np.concatenate([entry.pattern.block.ravel(), entry.values]) if isinstance(entry, Patched) else entry

    def results(self, arrays: Mapping[str, Array]) -> "NamedArrays":
        """Outputs for these inputs. One that is a slightly changed copy of a patched input is patched too."""
        return NamedArrays({name: self._compact(array) for name, array in arrays.items()})

    def _compact(self, array: Array) -> Array | Patched:
        alike = [entry for entry in self.stored.values() if isinstance(entry, Patched) and entry.shape == array.shape]
        if not alike or array.dtype.kind != "f":
            return array
        places = np.linspace(0, array.size - 1, 64).astype(np.int64)
        glimpse = array.flat[places]
        likeliest = max(alike, key=lambda entry: np.sum(entry.pattern.at(places) == glimpse))
        return _patched(array, likeliest.pattern) or array
