"""Holds a large array as a short repeating pattern and the places that differ from it.

A language model's cache can take a gigabyte, and a trial changes a few rows of it. Made-up caches are such patterns, so
every version of one that a batch keeps is small.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..mil.types import Array
from . import policy

_CHUNK = 1 << 20  # about this many elements are compared at a time


@dataclass(frozen=True)
class Patched:
    shape: tuple[int, ...]
    pattern: Array
    places: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # in C order, ascending
    values: Array = field(default_factory=lambda: np.zeros(0, np.float16))  # at those places

    def array(self) -> Array:
        size = math.prod(self.shape)
        flat = np.empty(size, self.pattern.dtype)
        whole_repeats = size - size % self.pattern.size
        flat[:whole_repeats].reshape(-1, self.pattern.size)[:] = self.pattern
        flat[whole_repeats:] = self.pattern[: size - whole_repeats]
        flat[self.places] = self.values
        return flat.reshape(self.shape)

    def at(self, places: Array) -> Array:
        """The elements at ascending places, which include all of its own."""
        elements = self.pattern[places % self.pattern.size]
        elements[np.searchsorted(places, self.places)] = self.values
        return np.asarray(elements)

    def astype(self, dtype: np.dtype[np.generic]) -> "Patched":
        return replace(self, pattern=self.pattern.astype(dtype), values=self.values.astype(dtype))


def _patched(array: Array, pattern: Array) -> Patched | None:
    """None if it differs from the pattern in too many places."""
    pattern = pattern.astype(array.dtype)
    bits = f"u{array.itemsize}"  # NumPy compares fp16 slowly, and NaN with nothing
    flat, repeats = array.reshape(-1), np.tile(pattern, _CHUNK // pattern.size).view(bits)
    places, count = [], 0
    for start in range(0, flat.size, repeats.size):
        chunk = flat[start : start + repeats.size].view(bits)
        places.append(start + np.flatnonzero(chunk != repeats[: chunk.size]))
        count += places[-1].size
        if count > policy.MOST_PATCHED_SHARE * flat.size:
            return None
    all_places = np.concatenate(places)
    return Patched(array.shape, pattern, all_places, flat[all_places])


class NamedArrays(Mapping[str, Array]):
    """Inputs or outputs. Each look-up of a patched one builds it anew."""

    def __init__(self, stored: Mapping[str, Array | Patched] | None = None) -> None:
        self.stored = dict(stored or {})

    def __getitem__(self, name: str) -> Array:
        entry = self.stored[name]
        return entry.array() if isinstance(entry, Patched) else entry

    def __contains__(self, name: object) -> bool:
        return name in self.stored

    def __iter__(self) -> Iterator[str]:
        return iter(self.stored)

    def __len__(self) -> int:
        return len(self.stored)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: entry.shape for name, entry in self.stored.items()}

    def is_patched(self, name: str) -> bool:
        return isinstance(self.stored[name], Patched)

    def elements(self, name: str) -> Array:
        """The array, or for a patched one a short vector with each of its values."""
        entry = self.stored[name]
        return np.concatenate([entry.pattern, entry.values]) if isinstance(entry, Patched) else entry

    def results(self, arrays: Mapping[str, Array]) -> "NamedArrays":
        """Outputs for these inputs. One that is a slightly changed copy of a patched input is patched too."""
        return NamedArrays({name: self._compact(array) for name, array in arrays.items()})

    def _compact(self, array: Array) -> Array | Patched:
        alike = [entry for entry in self.stored.values() if isinstance(entry, Patched) and entry.shape == array.shape]
        if not alike or array.dtype.kind != "f":
            return array
        places = np.linspace(0, array.size - 1, 64).astype(np.int64)
        glimpse = array.flat[places]
        likeliest = max(alike, key=lambda entry: np.sum(entry.pattern[places % entry.pattern.size] == glimpse))
        return _patched(array, likeliest.pattern) or array
