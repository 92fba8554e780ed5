"""Decompression of weights. The results keep float32's precision, whatever type they are declared to have."""

import math

import numpy as np

from ...blob import unpack
from ...errors import InvalidModelError
from ...mil.types import Array
from ..registry import evaluates
from .quantization import dequantize

Shape = tuple[int, ...]

# NumPy widens indices to 64 bits before it looks them up. This many stay in the processor's cache.
_CHUNK = 1 << 16


def _unpacked(data: Array, bits: int, shape: Shape) -> Array:
    count = math.prod(shape)
    if data.size * 8 < count * bits:
        raise InvalidModelError(f"has {data.size:,} bytes, too few for {count:,} fields of {bits} bits")
    return unpack(data.ravel(), bits, count).reshape(shape)


def _blocks(shape: Shape, counts: Shape) -> tuple[list[int], list[int]]:
    """Shapes under which a tensor, and a value for each of its blocks, broadcast against each other."""
    if len(shape) != len(counts) or any(size % count for size, count in zip(shape, counts, strict=True)):
        raise InvalidModelError(f"cannot divide the shape {list(shape)} into {list(counts)} blocks")
    split = [n for size, count in zip(shape, counts, strict=True) for n in (count, size // count)]
    return split, [n for count in counts for n in (count, 1)]


def _looked_up(table: Array, indices: Array) -> Array:
    flat = indices.ravel()
    result = np.empty((flat.size, *table.shape[1:]), table.dtype)
    for start in range(0, flat.size, _CHUNK):
        # The caller has checked the range, and NumPy's own check would cost a copy.
        table.take(flat[start : start + _CHUNK], 0, result[start : start + _CHUNK], "wrap")
    return result.reshape(*indices.shape, *table.shape[1:])


@evaluates("constexpr_cast")
def constexpr_cast(source_val: Array) -> Array:
    return source_val


@evaluates("constexpr_affine_dequantize")
def affine_dequantize(quantized_data: Array, zero_point: Array, scale: Array, axis: int) -> Array:
    return dequantize(quantized_data, zero_point, scale, axis)


@evaluates("constexpr_blockwise_shift_scale")
def blockwise_shift_scale(data: Array, scale: Array, offset: Array | None) -> Array:
    split, per_block = _blocks(data.shape, scale.shape)
    result = data.astype(np.float32).reshape(split)
    if offset is not None:
        result -= offset.astype(np.float32).reshape(per_block)
    result *= scale.reshape(per_block)
    return result.reshape(data.shape)


@evaluates("constexpr_lut_to_dense")
def lut_to_dense(indices: Array, lut: Array, shape: Shape | None, vector_axis: int | None) -> Array:
    if shape is not None:
        bits = lut.size.bit_length() - 1
        if lut.size != 1 << bits or not 1 <= bits <= 8:
            raise InvalidModelError(f"has a table of {lut.size} entries, which is not a power of two from 2 to 256")
        return _looked_up(lut.ravel(), _unpacked(indices, bits, shape))
    *groups, entries, width = lut.shape
    split, per_block = _blocks(indices.shape, tuple(groups))
    if indices.max(initial=0) >= entries:
        raise InvalidModelError(f"has the index {indices.max()}, but a table of {entries} entries")
    rows = indices
    if math.prod(groups) > 1:
        firsts = np.arange(math.prod(groups), dtype=np.int32) * entries
        rows = (indices.reshape(split) + firsts.reshape(per_block)).reshape(indices.shape)
    if width == 1:
        return _looked_up(lut.ravel(), rows)
    if vector_axis is None:
        raise InvalidModelError("has a table of vectors, and needs a vector_axis")
    sizes = list(indices.shape)
    sizes[vector_axis] *= width
    return np.moveaxis(_looked_up(lut.reshape(-1, width), rows), -1, vector_axis % indices.ndim + 1).reshape(sizes)


@evaluates("constexpr_sparse_to_dense")
def sparse_to_dense(nonzero_data: Array, mask: Array, shape: Shape | None) -> Array:
    mask = mask if shape is None else _unpacked(mask, 1, shape)
    places = np.flatnonzero(mask != 0)
    if places.size != nonzero_data.size:
        raise InvalidModelError(f"has {nonzero_data.size:,} values, but a mask with {places.size:,} bits set")
    result = np.zeros(mask.size, nonzero_data.dtype)
    result[places] = nonzero_data.ravel()
    return result.reshape(mask.shape)


@evaluates("constexpr_lut_to_sparse")
def lut_to_sparse(
    indices_mask: Array, indices_nonzero_data: Array, lut: Array, vector_axis: int | None
) -> tuple[Array, Array]:
    dense = lut_to_dense(sparse_to_dense(indices_nonzero_data, indices_mask, None), lut, None, vector_axis)
    mask = indices_mask if vector_axis is None else indices_mask.repeat(lut.shape[-1], vector_axis)
    return mask, dense[mask != 0]


@evaluates("constexpr_sparse_blockwise_shift_scale")
def sparse_blockwise_shift_scale(
    data_mask: Array, nonzero_data: Array, scale: Array, offset: Array | None
) -> tuple[Array, Array]:
    dense = blockwise_shift_scale(sparse_to_dense(nonzero_data, data_mask, None), scale, offset)
    return data_mask, dense[data_mask != 0]
