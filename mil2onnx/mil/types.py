"""MIL's types."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt

from .sizes import Dim, Outline, Shape, outline_of, with_symbols

Array: TypeAlias = npt.NDArray[Any]
_Size = TypeVar("_Size")

# Opsets are the iOS version that introduced them.
IOS15, IOS16, IOS17, IOS18, IOS26 = 15, 16, 17, 18, 26

# A classical model's numbers, which are fp64 to callers. MIL's own fp64 is computed in fp32, as every float is. This
# one is not among the floats, so no pass and no other op touches it.
DOUBLE = "double"

# Element type -> bits in a weight file, and the NumPy type that holds one element.
_ELEMENTS: dict[str, tuple[int, type]] = {
    "bool": (8, np.bool_),
    "string": (0, np.object_),
    "fp16": (16, np.float16),
    "bf16": (16, np.float32),
    "fp8e4m3fn": (8, np.float32),
    "fp8e5m2": (8, np.float32),
    "fp32": (32, np.float32),
    DOUBLE: (64, np.float64),
    "fp64": (64, np.float64),
    "int4": (4, np.int8),
    "int8": (8, np.int8),
    "int16": (16, np.int16),
    "int32": (32, np.int32),
    "int64": (64, np.int64),
    **{f"uint{bits}": (bits, np.uint8) for bits in range(1, 9)},
    "uint16": (16, np.uint16),
    "uint32": (32, np.uint32),
    "uint64": (64, np.uint64),
}
BITS = {name: bits for name, (bits, _) in _ELEMENTS.items()}
NUMPY: dict[str, np.dtype[Any]] = {name: np.dtype(held) for name, (_, held) in _ELEMENTS.items()}
_NAMES = {held: name for name, held in NUMPY.items() if BITS[name] == 8 * held.itemsize}


@dataclass(frozen=True)
class FloatFormat:
    digits: int  # binary, the leading one included
    smallest_normal: float
    largest: float
    has_infinity: bool = True


# Both engines hold these as fp32.
NARROW_FLOATS = {
    "fp16": FloatFormat(11, 2.0**-14, 65504.0),
    "bf16": FloatFormat(8, 2.0**-126, 2.0**128 - 2.0**120),
    "fp8e4m3fn": FloatFormat(4, 2.0**-6, 448.0, has_infinity=False),
    "fp8e5m2": FloatFormat(3, 2.0**-14, 57344.0),
}


def is_float(dtype: str) -> bool:
    return dtype.startswith(("fp", "bf"))


def is_integer(dtype: str) -> bool:
    return dtype.startswith(("int", "uint"))


def integer_range(dtype: str) -> tuple[int, int]:
    """The lowest and the highest value."""
    count = 1 << BITS[dtype]
    return (0, count - 1) if dtype.startswith("uint") else (-count // 2, count // 2 - 1)


def dtype_of(array: Array) -> str:
    """The MIL element type of a NumPy array."""
    return "string" if array.dtype.kind in "OU" else _NAMES[array.dtype]


@dataclass(frozen=True, slots=True)
class _Tensor(Generic[_Size]):
    dtype: str
    shape: tuple[_Size, ...]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_static(self) -> bool:
        return None not in self.outline

    @property
    def outline(self) -> Outline:
        return outline_of(self.shape)  # type: ignore[arg-type]

    @property
    def dims(self) -> tuple[int, ...]:
        """The shape, for a caller that knows it to be static."""
        if not self.is_static:
            raise ValueError(f"{self} has an unknown size")
        return self.shape  # type: ignore[return-value]

    @property
    def size(self) -> int:
        return math.prod(self.dims)

    @property
    def nbytes(self) -> int:
        """Bytes in a weight file, where sub-byte elements are packed."""
        return -(-self.size * BITS[self.dtype] // 8)

    def admits(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == self.rank and all(d in (None, n) for d, n in zip(self.outline, shape, strict=True))

    def __str__(self) -> str:
        return f"tensor<{self.dtype}, [{', '.join('?' if d is None else str(d) for d in self.outline)}]>"


class TensorType(_Tensor[Dim]):
    """A tensor. A scalar is a tensor of rank 0."""

    __slots__ = ()

    @staticmethod
    def of(dtype: str, sizes: Iterable[Dim | None]) -> "TensorType":
        """Each None becomes a size that equals no other."""
        return TensorType(dtype, with_symbols(sizes))


class PortType(_Tensor[int | None]):
    """A tensor as a signature gives it, with None for each flexible size."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class ListType:
    element: TensorType
    length: int | None

    def __str__(self) -> str:
        return f"list<{self.element}, {'?' if self.length is None else self.length}>"


@dataclass(frozen=True, slots=True)
class StateType:
    """A tensor that keeps its value between predictions."""

    element: TensorType

    def __str__(self) -> str:
        return f"state<{self.element}>"


Type: TypeAlias = TensorType | ListType | StateType


def with_shape(type: Type, shape: Shape) -> Type:
    """For a list or a state, that is the shape of the tensor in it."""
    if isinstance(type, TensorType):
        return TensorType(type.dtype, shape)
    return replace(type, element=TensorType(type.element.dtype, shape))


def with_new_sizes(type: Type) -> Type:
    """For another value that is declared alike, whose unknown sizes need not be this one's."""
    tensor = type if isinstance(type, TensorType) else type.element
    return type if tensor.is_static else with_shape(type, with_symbols(tensor.outline))


def holds_floats(array: Array) -> bool:
    return array.dtype.kind == "f"


def holds_nan(array: Array) -> bool:
    return holds_floats(array) and bool(np.isnan(array).any())
