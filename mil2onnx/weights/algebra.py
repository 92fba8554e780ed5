"""Ways to combine recipes without reading them. Each keeps the compressed form on the outside where it can."""

import collections
import math

import numpy as np

from ..blob import Packed
from ..mil.constants import Constant, Immediate
from ..mil.ir import Block
from ..mil.types import BITS, NUMPY, Array, TensorType, is_float
from .recipes import (
    Affine,
    ComputedRows,
    Converted,
    Masked,
    Palette,
    Product,
    Reinterpreted,
    Reshaped,
    RowRange,
    Selected,
    Sparse,
    Summed,
    Transposed,
    widened,
)

SMALL = 1 << 14  # elements up to which a pass may compute with a constant
LARGE = 1 << 20  # elements from which the memory that a weight takes at load shapes how it is stored
_SHORTEST_CUT_ROW = 64  # a matrix with shorter rows is stored as one long row


def parts(constant: Constant) -> list[Constant]:
    """What a recipe is made from."""
    match constant:
        case Palette():
            return [constant.indices, constant.table]
        case Affine():
            return [constant.data, constant.scale, *([constant.offset] if constant.offset else [])]
        case Sparse():
            return [constant.mask, constant.values]
        case Masked() | Selected():
            return [constant.source, constant.mask]
        case Summed() | Product():
            return [constant.left, constant.right]
        case Reinterpreted() | Reshaped() | Converted() | Transposed() | RowRange():
            return [constant.source]
    return []


def leaves(constant: Constant) -> list[Constant]:
    """The source's own tensors that a recipe draws on."""
    return [leaf for part in parts(constant) for leaf in leaves(part)] or [constant]


def origin(constant: Constant) -> Constant:
    """The tensor whose elements these are, in whatever shape."""
    return constant.source if isinstance(constant, Reinterpreted | Reshaped) else constant


def terms(constant: Constant) -> int:
    """How many weights were added up to make this one."""
    counts = [terms(part) for part in parts(constant)]
    return sum(counts) if isinstance(constant, Summed) else max(counts, default=1)


def used_once(body: Block) -> set[Constant]:
    """The stored tensors that one operand of one op draws on, and nothing else."""
    values = [value for op in body.ops for value in op.reads()] + body.outputs
    counts = collections.Counter(leaf for value in values if value.constant for leaf in leaves(value.constant))
    return {leaf for leaf, count in counts.items() if count == 1}


def in_whole_bytes(constant: Constant) -> Constant:
    dtype = constant.type.dtype
    return constant if BITS[dtype] >= 8 else converted(constant, NUMPY[dtype].name)


def unmoved(constant: Constant) -> Constant:
    """The recipe before any reshapes and transposes."""
    while isinstance(constant, Reshaped | Transposed):
        constant = constant.source
    return constant


def is_quantized(constant: Constant) -> bool:
    """Whether it is integers with scales, in whatever shape."""
    return isinstance(unmoved(constant), Affine)


def numbers(constant: Constant) -> Array:
    """All elements, with floats as float32."""
    return widened(constant.array())


def converted(constant: Constant, dtype: str) -> Constant:
    return Converted(constant, dtype, NUMPY[dtype])


def evaluated(constant: Constant) -> Constant:
    """The same numbers as a tensor to store, in place of a recipe for nodes to carry out."""
    return ComputedRows(constant.type, constant.rows)


def in_row_ranges(matrix: Constant, most: int) -> list[Constant]:
    """Parts of about `most` elements at most. A recipe that cannot be cut stays whole."""
    count = matrix.type.dims[0]
    unit = _row_unit(matrix)
    if unit is None or matrix.type.size <= most:
        return [matrix]
    parts = -(-matrix.type.size // most)
    step = -(-count // (parts * unit)) * unit
    return [_row_range(matrix, range(start, min(start + step, count)), count) for start in range(0, count, step)]


def _row_unit(matrix: Constant) -> int | None:
    """The number of rows that share a table."""
    count = matrix.type.dims[0]
    if isinstance(matrix, Palette) and matrix.vector == 1:
        stored, table = matrix.indices, matrix.table
    elif isinstance(matrix, Affine):
        stored, table = matrix.data, matrix.scale
    else:
        stored, table = matrix, None
    if parts(origin(stored)) or stored.type.size < _SHORTEST_CUT_ROW * count:
        return None
    groups = 1 if table is None else table.type.dims[0]
    return count // groups if groups > 1 else 1


def _row_range(constant: Constant, rows: range, count: int) -> Constant:
    """`rows` are of `count`. A table with fewer rows is cut in proportion."""
    groups = constant.type.dims[0]
    if groups == 1:
        return constant
    rows = range(rows.start * groups // count, rows.stop * groups // count)
    match constant:
        case Palette():
            return Palette(_row_range(constant.indices, rows, groups), _row_range(constant.table, rows, groups))
        case Affine():
            offset = constant.offset and evaluated(_row_range(in_whole_bytes(constant.offset), rows, groups))
            return Affine(_row_range(constant.data, rows, groups), _row_range(constant.scale, rows, groups), offset)
    return RowRange(constant, rows)


def _regrouped(blocks: tuple[int, ...], old: tuple[int, ...], new: tuple[int, ...]) -> tuple[int, ...] | None:
    """The shape of a per-block table once its tensor is reshaped, or None if the blocks would not survive."""
    if math.prod(blocks) == 1:
        return (1,) * len(new)
    if [d for d in old if d != 1] == [d for d in new if d != 1]:
        counts = iter([count for count, d in zip(blocks, old, strict=True) if d != 1])
        return tuple(1 if d == 1 else next(counts) for d in new)
    if math.prod(blocks[1:]) == 1 and blocks[0] == old[0]:  # per row, and rows are only split or kept
        for cut in range(len(new) + 1):
            if math.prod(new[:cut]) == old[0]:
                return new[:cut] + (1,) * (len(new) - cut)
    return None


def reshape(constant: Constant, shape: tuple[int, ...]) -> Constant:
    old = constant.type.dims
    if old == shape:
        return constant
    match constant:
        case Immediate():
            return Immediate(constant.values.reshape(shape), constant.type.dtype)
        case Packed():
            return Reinterpreted(constant, TensorType(constant.type.dtype, shape))
        case Reshaped():
            return reshape(constant.source, shape)
        case _ if not shape:
            pass
        case Palette() if constant.vector == 1 and (groups := _regrouped(constant.groups, old, shape)):
            return Palette(reshape(constant.indices, shape), reshape(constant.table, (*groups, constant.entries, 1)))
        case Affine() if blocks := _regrouped(constant.scale.type.dims, old, shape):
            offset = constant.offset and reshape(constant.offset, blocks)
            return Affine(reshape(constant.data, shape), reshape(constant.scale, blocks), offset)
        case Sparse():
            return Sparse(reshape(constant.mask, shape), constant.values)
        case Masked():
            return Masked(reshape(constant.source, shape), reshape(constant.mask, shape))
        case Summed() if not isinstance(constant.right, Product):  # which is added to a matrix in one step
            return Summed(reshape(constant.left, shape), reshape(constant.right, shape))
    return Reshaped(constant, shape)


def transpose(constant: Constant, perm: tuple[int, ...]) -> Constant:
    dims = constant.type.dims
    moved = [axis for axis in perm if dims[axis] != 1]
    if moved == sorted(moved):
        return reshape(constant, tuple(dims[axis] for axis in perm))
    if isinstance(constant, Transposed):
        return transpose(constant.source, tuple(constant.perm[axis] for axis in perm))
    if isinstance(constant, Immediate) and constant.type.size <= SMALL:
        return Immediate(constant.values.transpose(perm), constant.type.dtype)
    return Transposed(constant, perm)


def add(left: Constant, right: Constant) -> Constant:
    """The sum of two float tensors of one shape."""
    if left.type.size <= SMALL and left.type.rank < 2:
        return Immediate(numbers(left) + numbers(right))
    # The encoder scatters a sparse term, or multiplies out a low-rank one, straight onto the other.
    return Summed(right, left) if isinstance(left, Sparse | Product) else Summed(left, right)


def try_scale(constant: Constant, factor: Array) -> Constant | None:
    """A matrix with its rows multiplied by `factor`, if a small table of the recipe can take the factor."""
    factor = factor.astype(np.float32).reshape(-1, *(1,) * (constant.type.rank - 1))
    match constant:
        case Palette() if factor.size == 1 and constant.table.type.size <= SMALL and is_float(constant.type.dtype):
            table = Immediate(numbers(constant.table) * factor.item())
            return Palette(constant.indices, table, constant.vector_axis)
        case Affine() if constant.scale.type.size <= SMALL and factor.size in (1, constant.scale.type.dims[0]):
            return Affine(constant.data, Immediate(numbers(constant.scale) * factor), constant.offset)
    return None
