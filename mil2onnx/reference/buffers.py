"""Which large arrays a run may overwrite. A model updates its cache in every layer, and a copy would cost the most."""

import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..mil.types import Array
from .values import TensorList

LEAST_BYTES = 1 << 20  # a smaller array is simply copied


class Buffers:
    """The large arrays that a run has made itself, and that nobody outside it has seen."""

    def __init__(self) -> None:
        self._own: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()

    def adopt(self, array: Array) -> Array:
        if array.nbytes >= LEAST_BYTES:
            self._own[id(array)] = array
        return array

    def is_own(self, array: Array) -> bool:
        return self._own.get(id(array)) is array

    def is_free(self, array: Array, others: Iterable[Any]) -> bool:
        """Whether it may be overwritten while the `others`, which are values of any kind, are still needed."""
        return self.is_own(array) and not any(np.may_share_memory(array, other) for other in _arrays(others))

    def lend(self, array: Array) -> Array:
        """The same elements, in an array that the run will not overwrite."""
        for key, buffer in list(self._own.items()):
            if np.may_share_memory(array, buffer):
                if array.size < buffer.size:
                    return array.copy()
                del self._own[key]
        return array


def _arrays(values: Iterable[Any]) -> Iterator[Array]:
    for value in values:
        if isinstance(value, TensorList):
            yield from _arrays(value.items)
        elif isinstance(value, np.ndarray):
            yield value
