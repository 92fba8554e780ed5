"""Tensors known at conversion time. They are read in ranges, so that a large one is never whole in memory."""

import math
from abc import ABC, abstractmethod

import numpy as np

from .types import NUMPY, Array, TensorType, dtype_of


class Constant(ABC):
    """Elements come back in `NUMPY[type.dtype]`, or in float32 when they are computed. Never write to them."""

    type: TensorType

    @abstractmethod
    def flat(self, start: int, stop: int) -> Array:
        """Elements `start` to `stop` in C order."""

    def rows(self, start: int, stop: int) -> Array:
        """A range of the first axis."""
        rest = self.type.dims[1:]
        step = math.prod(rest)
        return self.flat(start * step, stop * step).reshape((stop - start, *rest))

    def array(self) -> Array:
        return self.flat(0, self.type.size).reshape(self.type.dims)


class Immediate(Constant):
    """A constant held in memory."""

    def __init__(self, values: Array, dtype: str | None = None) -> None:
        dtype = dtype or dtype_of(values)
        self.values = np.asarray(values, NUMPY[dtype], order="C").view()
        self.values.flags.writeable = False
        self.type = TensorType(dtype, self.values.shape)

    def flat(self, start: int, stop: int) -> Array:
        return self.values.reshape(-1)[start:stop]

    def array(self) -> Array:
        return self.values
