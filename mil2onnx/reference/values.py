"""How the interpreter holds each kind of MIL value."""

import enum
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from ..errors import RunError
from ..mil.ir import Op, Value
from ..mil.traits import Role, Trait
from ..mil.types import NUMPY, Array, is_float, is_integer

NARROW_TYPES: dict[str, Any] = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp8e4m3fn": ml_dtypes.float8_e4m3fn,
    "fp8e5m2": ml_dtypes.float8_e5m2,
}


class Arithmetic(enum.Enum):
    """How floats are held between ops."""

    FP32 = enum.auto()  # what a program means
    FP64 = enum.auto()  # shows how much of a result is fp32's own rounding
    DECLARED = enum.auto()  # each result is rounded to its declared type, as on a device that computes in fp16

    @property
    def floats(self) -> type:
        return np.float64 if self is Arithmetic.FP64 else np.float32

    def result(self, values: Any, result: Value) -> Array:
        """What an op has computed, as later ops get it."""
        array = carried(values, result.dtype, self.floats)
        rounds = self is Arithmetic.DECLARED and result.dtype in NARROW_TYPES
        return nearest(array, result.dtype) if rounds and not (result.op and _keeps_rounding(result.op)) else array


def _keeps_rounding(op: Op) -> bool:
    """Whether its result has only elements of operands of the same type, which need no second rounding."""
    if op.kind == "constexpr_lut_to_dense":
        return op["lut"].dtype == op.output.dtype
    if not op.has(Trait.MOVES | Trait.STATEFUL) or op.kind == "pad":
        return False
    return all(value.dtype == op.output.dtype for value in op.operands(Role.DATA))


@dataclass(frozen=True)
class TensorList:
    items: tuple[Array | None, ...]  # None has not been written yet
    can_grow: bool


@dataclass
class State:
    value: Array


def carried(values: Any, dtype: str, floats: type = np.float32) -> Array:
    """`values` in the NumPy type that carries `dtype`: floats are `floats`, and integers wrap around."""
    array = np.asarray(values)
    if is_float(dtype):
        return array.astype(floats, copy=False)
    if is_integer(dtype) and array.dtype.kind == "f":
        # Straight to a narrow type, what happens out of range depends on the processor.
        array = np.where(np.abs(array) < 2.0**63, array, 0).astype(np.int64)
    return array.astype(NUMPY[dtype], copy=False)


def nearest(values: Array, dtype: str) -> Array:
    """Rounded to a narrow float type, and held as before."""
    return values.astype(NARROW_TYPES[dtype]).astype(values.dtype)


def integers(values: Array) -> list[int]:
    """A shape or a list of positions as Python integers, which no narrow type can wrap."""
    return [int(value) for value in values.ravel().tolist()]


def positions(indices: Array, size: int, validate: bool) -> Array:
    """Indices counted from the start. ios17 leaves negative ones undefined unless asked to refuse them."""
    indices = indices.astype(np.int64)
    outside = (indices < (0 if validate else -size)) | (indices >= size)
    if outside.any():
        raise RunError(f"has the index {indices[outside][0]}, which is out of range for an axis of size {size}")
    return np.where(indices < 0, indices + size, indices)


def expect_shape(parameter: str, values: Array, *shape: int) -> Array:
    """Refuses what NumPy would broadcast, and MIL does not."""
    if values.shape != shape:
        raise RunError(f"needs the shape {list(shape)} for '{parameter}', not {list(values.shape)}")
    return values


def per_channel(parameter: str, values: Array, x: Array) -> Array:
    return along(expect_shape(parameter, values.ravel(), x.shape[1]), 1, x.ndim)


def along(values: Array, axis: int, rank: int) -> Array:
    """A scalar or a vector, shaped to broadcast along one axis."""
    shape = [1] * rank
    if rank:
        shape[axis] = -1
    return values.reshape(shape)
