"""Several matrices as one, row after row, in the encoding that they share."""

import itertools
from collections.abc import Hashable, Sequence

import numpy as np

from ..blob import Packed
from ..mil.constants import Constant, Immediate
from ..mil.types import BITS, Array, TensorType
from .recipes import Affine, Palette, packed_bytes


class Stacked(Packed):
    def __init__(self, members: Sequence[Constant]) -> None:
        self.members = members
        first = members[0].type
        self.type = TensorType(first.dtype, (sum(member.type.dims[0] for member in members), *first.dims[1:]))
        self._starts = [0, *itertools.accumulate(member.type.nbytes for member in members)]

    def raw(self, start: int, stop: int) -> Array:
        pieces = [np.zeros(0, np.uint8)]
        for member, (first, last) in zip(self.members, itertools.pairwise(self._starts), strict=True):
            if max(start, first) < min(stop, last):
                pieces.append(_bytes(member, max(start, first) - first, min(stop, last) - first))
        return np.concatenate(pieces)


def _bytes(member: Constant, start: int, stop: int) -> Array:
    if isinstance(member, Immediate) and BITS[member.type.dtype] > 8:
        return member.values.reshape(-1).view(np.uint8)[start:stop]
    return packed_bytes(member, start, stop)


def _tensors(matrix: Constant) -> list[Constant]:
    match matrix:
        case Affine():
            return [matrix.data, matrix.scale, *([matrix.offset] if matrix.offset else [])]
        case Palette() if matrix.vector == 1:
            return [matrix.indices, matrix.table]
    return [matrix]


def _is_in_bytes(tensor: Constant) -> bool:
    bits = BITS[tensor.type.dtype]
    is_stored = isinstance(tensor, Packed) or (
        isinstance(tensor, Immediate) and tensor.values.itemsize * 8 <= max(bits, 8)
    )
    return is_stored and tensor.type.size * bits % 8 == 0


def layout(matrix: Constant) -> Hashable | None:
    """Equal for matrices that can be stacked. None for one that has a table for all its rows, or is computed."""
    tensors, rows = _tensors(matrix), matrix.type.dims[0]
    if not all(_is_in_bytes(tensor) and tensor.type.dims[0] > 1 for tensor in tensors):
        return None
    return tuple((tensor.type.dtype, rows // tensor.type.dims[0], tensor.type.dims[1:]) for tensor in tensors)


def stacked(matrices: Sequence[Constant]) -> Constant:
    tensors = [Stacked(members) for members in zip(*map(_tensors, matrices), strict=True)]
    match matrices[0]:
        case Affine():
            data, scale, *offset = tensors
            return Affine(data, scale, offset[0] if offset else None)
        case Palette():
            return Palette(tensors[0], tensors[1])
    return tensors[0]
