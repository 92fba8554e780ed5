"""Questions that several passes ask about values."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...mil.ir import Op, Value
from ...mil.trace import producer
from ...mil.types import Array, is_float
from ...weights import algebra
from .axes import perm_of, swapped_order

# A larger number rounds what it is added to, or overflows a weight. Programs round to whole numbers that way.
_LARGEST_FOLDED = 1024


@dataclass(frozen=True)
class MatrixProduct:
    """A matmul read as x y. With `is_transposed`, the matmul's result is the transpose of that."""

    x: Value
    transpose_x: bool
    y: Value
    transpose_y: bool
    is_transposed: bool


def product_orders(matmul: Op) -> Iterator[MatrixProduct]:
    """A product of float matrices as x y, and as (y' x')'."""
    x, y = matmul["x"], matmul["y"]
    transpose_x, transpose_y = matmul.settings["transpose_x"], matmul.settings["transpose_y"]
    if min(x.rank, y.rank) >= 2 and is_float(x.dtype):
        yield MatrixProduct(x, transpose_x, y, transpose_y, is_transposed=False)
        yield MatrixProduct(y, not transpose_y, x, not transpose_x, is_transposed=True)


def right_operand(matmul: Op) -> tuple[Value, bool]:
    """It before any swap of its last two axes, and whether the product takes that transposed."""
    y, is_transposed = matmul["y"], matmul.settings["transpose_y"]
    if (transpose := producer(y, "transpose")) and perm_of(transpose) == swapped_order(y.rank):
        return transpose["x"], not is_transposed
    return y, is_transposed


def small(value: Value | None) -> Array | None:
    """The elements of a constant that is small enough to compute with. Floats are float32."""
    if value is None or value.constant is None or value.tensor.size > algebra.SMALL:
        return None
    return algebra.numbers(value.constant)


def integers(value: Value) -> list[int] | None:
    values = small(value)
    return None if values is None else [int(entry) for entry in values.ravel().tolist()]


def along(value: Value, axis: int, like: Value) -> Array | None:
    """A constant that varies along one axis of `like` only, as a vector of that axis's size or of size 1.

    It is small enough to be folded into the op that makes `like`.
    """
    values = small(value)
    if values is None or not is_float(like.dtype) or value.rank > like.rank:
        return None
    if not (np.abs(values) <= _LARGEST_FOLDED).all():
        return None
    shape = (1,) * (like.rank - value.rank) + values.shape
    if values.size != 1 and not values.size == shape[axis] == like.shape[axis]:
        return None
    return values.astype(np.float32, copy=False).reshape(-1)


def slice_mask(op: Op, name: str) -> tuple[bool, ...]:
    """A slice's begin_mask, end_mask or squeeze_mask, with an entry for each axis."""
    return op.settings[name] or (False,) * op["x"].rank


def has_unit_strides(op: Op) -> bool:
    return set(op.settings["stride"] or ()) <= {1}


def slice_bounds(op: Op) -> list[range] | None:
    """The positions that a slice takes from each axis, if they and the operand's shape are known."""
    x, is_by_size = op["x"], op.kind == "slice_by_size"
    begins, limits = integers(op["begin"]), integers(op["size" if is_by_size else "end"])
    if begins is None or limits is None or not x.tensor.is_static or not len(begins) == len(limits) == x.rank:
        return None
    bounds = []
    for axis, (size, begin, limit) in enumerate(zip(x.tensor.dims, begins, limits, strict=True)):
        if is_by_size:
            rest = range(size)[begin:]
            bounds.append(rest if limit < 0 else rest[:limit])
        else:
            bounds.append(_taken_by_index(op, axis, range(size), begin, limit))
    is_as_declared = math.prod(map(len, bounds)) == math.prod(size or 0 for size in op.output.shape)
    return bounds if is_as_declared else None


def _taken_by_index(op: Op, axis: int, positions: range, begin: int, end: int) -> range:
    start = None if slice_mask(op, "begin_mask")[axis] else begin
    if slice_mask(op, "squeeze_mask")[axis]:
        onward = positions[start:]
        return onward[:1]
    stop = None if slice_mask(op, "end_mask")[axis] else end
    strides = op.settings["stride"]
    return positions[start : stop : strides[axis] if strides else 1]


def start_in_last_axis(value: Value) -> int | None:
    """Where a value starts in its operand, if it is a run of that operand's last axis and whole along the others."""
    op = producer(value, "split") or producer(value, "slice_by_index")
    if op is None or op["x"].shape[:-1] != value.shape[:-1] or not value.shape[-1]:
        return None
    if op.kind == "split":
        earlier = [output.outline[-1] for output in op.outputs[: op.outputs.index(value)]]
        is_last_axis = op.settings["axis"] % value.rank == value.rank - 1
        return sum(filter(None, earlier)) if is_last_axis and None not in earlier else None
    begins, size = integers(op["begin"]), op["x"].shape[-1]
    if begins is None or not size or not has_unit_strides(op):
        return None
    return 0 if slice_mask(op, "begin_mask")[-1] else range(size)[begins[-1] :].start
