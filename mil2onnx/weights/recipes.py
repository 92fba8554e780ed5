"""The recipes, and how each is evaluated."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from ..blob import Packed, pack
from ..errors import InvalidModelError
from ..mil.constants import Constant
from ..mil.types import BITS, Array, TensorType, is_float

CHUNK = 1 << 21  # elements evaluated at once


def row_ranges(constant: Constant) -> Iterator[tuple[int, int]]:
    """Ranges of the first axis, each of about `CHUNK` elements."""
    count, *rest = constant.type.dims
    step = max(1, CHUNK // max(1, math.prod(rest)))
    return ((start, min(start + step, count)) for start in range(0, count, step))


def widened(values: Array) -> Array:
    return values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values


def packed_bytes(constant: Constant, start: int, stop: int) -> Array:
    """A range of the bytes that a weight file would hold for a constant of at most 8 bits."""
    if isinstance(constant, Packed):
        return constant.raw(start, stop)
    bits = BITS[constant.type.dtype]
    first = start // bits  # groups of eight elements
    values = constant.flat(first * 8, min(-(-stop // bits) * 8, constant.type.size))
    return pack(values, bits)[start - first * bits : stop - first * bits]


class Reinterpreted(Packed):
    """The bytes of another constant, seen as a different type."""

    def __init__(self, source: Constant, type: TensorType) -> None:
        self.source: Constant = source.source if isinstance(source, Reinterpreted) else source
        self.type = type

    def raw(self, start: int, stop: int) -> Array:
        return packed_bytes(self.source, start, stop)


class Reshaped(Constant):
    def __init__(self, source: Constant, shape: tuple[int, ...]) -> None:
        self.source, self.type = source, TensorType(source.type.dtype, shape)

    def flat(self, start: int, stop: int) -> Array:
        return self.source.flat(start, stop)


class Converted(Constant):
    """The same numbers in another element type."""

    def __init__(self, source: Constant, dtype: str, held: np.dtype[np.generic]) -> None:
        self.source, self.type, self._held = source, TensorType(dtype, source.type.shape), held

    def flat(self, start: int, stop: int) -> Array:
        with np.errstate(over="ignore"):
            return self.source.flat(start, stop).astype(self._held, copy=False)


class Recipe(Constant):
    """A constant of rank 1 or more that is computed by rows. Floats come out as float32."""

    @abstractmethod
    def rows(self, start: int, stop: int) -> Array: ...

    def flat(self, start: int, stop: int) -> Array:
        step = max(1, math.prod(self.type.dims[1:]))
        first = start // step
        return self.rows(first, -(-stop // step)).reshape(-1)[start - first * step : stop - first * step]


class ComputedRows(Recipe):
    def __init__(self, type: TensorType, make: Callable[[int, int], Array]) -> None:
        self.type, self._make = type, make

    def rows(self, start: int, stop: int) -> Array:
        return self._make(start, stop)


class RowRange(Recipe):
    """Some rows of a stored tensor."""

    def __init__(self, source: Constant, rows: range) -> None:
        self.source, self.range = source, rows
        self.type = TensorType(source.type.dtype, (len(rows), *source.type.shape[1:]))

    def rows(self, start: int, stop: int) -> Array:
        return self.source.rows(self.range.start + start, self.range.start + stop)


def _spread(blocks: Array, shape: tuple[int, ...], start: int, stop: int) -> Array:
    """One entry per block, made to broadcast against rows `start` to `stop` of a tensor of `shape`."""
    if blocks.shape[0] > 1:
        blocks = blocks[np.arange(start, stop) // (shape[0] // blocks.shape[0])]
    for axis in range(1, len(shape)):
        if 1 < blocks.shape[axis] < shape[axis]:
            blocks = np.repeat(blocks, shape[axis] // blocks.shape[axis], axis)
    return blocks


class Palette(Recipe):
    """`table` is [*groups, entries, vector]: each block of `indices` has its own entries.

    An entry of several numbers is laid out along `vector_axis`.
    """

    def __init__(self, indices: Constant, table: Constant, vector_axis: int = 0) -> None:
        self.indices, self.table, self.vector_axis = indices, table, vector_axis
        *groups, self.entries, self.vector = table.type.dims
        self.groups = tuple(groups)
        shape = list(indices.type.dims)
        shape[vector_axis] *= self.vector
        self.type = TensorType(table.type.dtype, tuple(shape))

    @property
    def has_row_groups(self) -> bool:
        """Whether each table has plain numbers, and serves whole rows."""
        return self.vector == 1 and math.prod(self.groups[1:]) == 1

    def rows(self, start: int, stop: int) -> Array:
        per_index = self.vector if self.vector_axis == 0 else 1
        first, last = start // per_index, -(-stop // per_index)
        indices = self.indices.rows(first, last)
        if math.prod(self.groups) > 1:
            starts = np.arange(math.prod(self.groups), dtype=np.int32).reshape(self.groups) * self.entries
            indices = indices + _spread(starts, self.indices.type.dims, first, last)
        table = widened(self.table.array())
        if self.vector == 1:
            return table.reshape(-1).take(indices)
        values = np.moveaxis(table.reshape(-1, self.vector).take(indices, 0), -1, self.vector_axis + 1)
        return values.reshape(-1, *self.type.dims[1:])[start - first * per_index : stop - first * per_index]


class Affine(Recipe):
    """scale * (data - offset). `scale` and `offset` have the data's rank, and one entry for each block."""

    def __init__(self, data: Constant, scale: Constant, offset: Constant | None) -> None:
        self.data, self.scale, self.offset = data, scale, offset
        self.type = TensorType(scale.type.dtype, data.type.shape)

    def rows(self, start: int, stop: int) -> Array:
        values = self.data.rows(start, stop).astype(np.float32)
        if self.offset is not None:
            values -= _spread(self.offset.array().astype(np.float32), self.type.dims, start, stop)
        with np.errstate(all="ignore"):
            values *= _spread(widened(self.scale.array()), self.type.dims, start, stop)
        return values


class Sparse(Recipe):
    """Zeros, with `values` in order where the one-bit `mask` is set."""

    def __init__(self, mask: Constant, values: Constant) -> None:
        self.mask, self.values = mask, values
        self.type = TensorType(values.type.dtype, mask.type.shape)
        self._before = {0: 0}  # element -> how many ones come before it

    @property
    def has_few_values(self) -> bool:
        """Whether their positions, in 32 bits, take less room than the mask."""
        return self.values.type.size * 32 <= self.type.size < 2**31

    def count(self, stop: int) -> int:
        known = max(at for at in self._before if at <= stop)
        ranges = ((at, min(at + CHUNK, stop)) for at in range(known, stop, CHUNK))
        self._before[stop] = self._before[known] + sum(int(np.count_nonzero(self.mask.flat(*r))) for r in ranges)
        return self._before[stop]

    def check(self, ones: int) -> None:
        if ones != self.values.type.size:
            raise InvalidModelError(
                f"a sparse weight's mask has {ones:,} ones, but there are {self.values.type.size:,} values",
                where=getattr(self.values, "where", None),
                hint="the weight file is damaged or belongs to another model; copy the whole model again",
            )

    def rows(self, start: int, stop: int) -> Array:
        mask = self.mask.rows(start, stop)
        step = math.prod(self.type.dims[1:])
        where = np.flatnonzero(mask.view(np.bool_))
        first = self.count(start * step)
        last = self._before[stop * step] = first + len(where)
        if stop == self.type.dims[0] or last > self.values.type.size:
            self.check(last)
        values = widened(self.values.flat(first, last))
        dense = np.zeros(mask.size, values.dtype)
        dense[where] = values
        return dense.reshape(mask.shape)


class ComputedWhole(Constant):
    """A vector that cannot be computed in parts. It is kept only until its last element has been read."""

    _whole: Array | None = None

    @abstractmethod
    def _compute(self) -> Array: ...

    def flat(self, start: int, stop: int) -> Array:
        whole = self._compute() if self._whole is None else self._whole
        self._whole = whole if stop < self.type.size else None
        return whole[start:stop]


class Selected(ComputedWhole):
    """The elements of `source` where `mask` is set: the inverse of `Sparse`."""

    def __init__(self, source: Constant, mask: Constant, count: int) -> None:
        self.source, self.mask, self.type = source, mask, TensorType(source.type.dtype, (count,))

    def _compute(self) -> Array:
        parts = [self.source.rows(*rows)[self.mask.rows(*rows) != 0] for rows in row_ranges(self.source)]
        return np.concatenate(parts)


class Masked(Recipe):
    """`source` where `mask` is set, and zero elsewhere."""

    def __init__(self, source: Constant, mask: Constant) -> None:
        self.source, self.mask, self.type = source, mask, source.type

    def rows(self, start: int, stop: int) -> Array:
        values = widened(self.source.rows(start, stop))
        return np.where(self.mask.rows(start, stop) != 0, values, values.dtype.type(0))


class Transposed(Recipe):
    def __init__(self, source: Constant, perm: tuple[int, ...]) -> None:
        self.source, self.perm = source, perm
        self.type = TensorType(source.type.dtype, tuple(source.type.shape[axis] for axis in perm))
        self._whole: Array | None = None

    def rows(self, start: int, stop: int) -> Array:
        if self.perm[0] == 0:
            return widened(self.source.rows(start, stop).transpose(self.perm))
        # Every row draws on all of the source, so that is kept until the last row has been read.
        whole = self._whole
        if whole is None:
            whole = np.concatenate([self.source.rows(*rows) for rows in row_ranges(self.source)])
        self._whole = whole if stop < self.type.dims[0] else None
        return widened(whole.transpose(self.perm)[start:stop])


class Summed(Recipe):
    def __init__(self, left: Constant, right: Constant) -> None:
        assert left.type.shape == right.type.shape and is_float(left.type.dtype)
        self.left, self.right, self.type = left, right, TensorType("fp32", left.type.shape)

    def rows(self, start: int, stop: int) -> Array:
        total: Array = widened(self.left.rows(start, stop)) + widened(self.right.rows(start, stop))
        return total


class Product(Recipe):
    """A matrix product, such as the two factors of a LoRA adapter."""

    def __init__(self, left: Constant, right: Constant) -> None:
        self.left, self.right = left, right
        self.type = TensorType("fp32", (left.type.shape[0], right.type.shape[1]))

    def rows(self, start: int, stop: int) -> Array:
        product: Array = widened(self.left.rows(start, stop)) @ widened(self.right.array())
        return product
