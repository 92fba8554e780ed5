"""MIL's constexpr ops, in both their forms, as recipes."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ..errors import InvalidModelError
from ..mil.constants import Constant, Immediate
from ..mil.ir import Block, Op, Value
from ..mil.traits import Trait
from ..mil.types import TensorType
from .algebra import numbers, reshape
from .recipes import Affine, Masked, Palette, Reinterpreted, Selected, Sparse

_Maker = Callable[..., list[Constant]]


def decoded_weights(body: Block) -> dict[Value, Constant]:
    """The recipe for each result of the constexpr ops that no pass has replaced."""
    decoded: dict[Value, Constant] = {}
    for op in body.walk():
        if op.has(Trait.DECOMPRESSES):
            operands = {name: decoded.get(op[name]) or op[name].constant for name in op.inputs}
            decoded.update(zip(op.outputs, recipes(op, operands), strict=True))
    return decoded


def recipes(op: Op, operands: Mapping[str, Constant | None]) -> list[Constant]:
    """A recipe for each result of a constexpr op."""
    for name in op.inputs:
        if operands.get(name) is None:
            raise InvalidModelError(
                f"{op!r} needs a constant for '{name}'", where=op.where, hint="export the model again"
            )
    results = _MAKERS[op.kind](**{**op.settings, **operands})
    for value, recipe in zip(op.outputs, results, strict=True):
        if not value.tensor.admits(recipe.type.dims):
            raise InvalidModelError(
                f"'{value.name}' is declared {value.type}, but its data has shape {list(recipe.type.dims)}",
                where=op.where,
                hint="export the model again",
            )
    return results


def _unpacked(data: Constant, bits: int, shape: tuple[int, ...]) -> Constant:
    return Reinterpreted(data, TensorType(f"uint{bits}", tuple(shape)))


def _affine(data: Constant, scale: Constant, offset: Constant | None) -> Affine:
    if offset is not None and not numbers(offset).any():
        offset = None
    return Affine(data, scale, offset)


def _affine_dequantize(quantized_data: Constant, zero_point: Constant, scale: Constant, axis: int) -> list[Constant]:
    blocks = [1] * quantized_data.type.rank
    blocks[axis] = max(scale.type.size, zero_point.type.size)

    def per_block(given: Constant) -> Constant:
        if given.type.size != math.prod(blocks):
            given = Immediate(np.repeat(given.array(), math.prod(blocks)), given.type.dtype)
        return reshape(given, tuple(blocks))

    return [_affine(quantized_data, per_block(scale), per_block(zero_point))]


def _blockwise(data: Constant, scale: Constant, offset: Constant | None = None) -> list[Constant]:
    return [_affine(data, scale, offset)]


def _cast(source_val: Constant, **_: Any) -> list[Constant]:
    return [source_val]  # fp16 to fp32, which is how every float is carried


def _lut_to_dense(
    indices: Constant, lut: Constant, shape: tuple[int, ...] | None = None, vector_axis: int | None = None
) -> list[Constant]:
    if shape is not None:
        indices = _unpacked(indices, lut.type.size.bit_length() - 1, shape)
        lut = reshape(lut, (*(1,) * len(shape), lut.type.size, 1))
    return [Palette(indices, lut, (vector_axis or 0) % indices.type.rank)]


def _sparse_to_dense(nonzero_data: Constant, mask: Constant, shape: tuple[int, ...] | None = None) -> list[Constant]:
    if isinstance(nonzero_data, Selected) and nonzero_data.mask is mask:
        return [Masked(nonzero_data.source, mask)]
    return [Sparse(mask if shape is None else _unpacked(mask, 1, shape), nonzero_data)]


def _lut_to_sparse(
    indices_mask: Constant, indices_nonzero_data: Constant, lut: Constant, vector_axis: int | None = None
) -> list[Constant]:
    *groups, entries, vector = lut.type.dims
    if math.prod(groups) == 1 and vector == 1:
        return [indices_mask, Palette(indices_nonzero_data, reshape(lut, (1, entries, 1)))]
    axis = (vector_axis or 0) % indices_mask.type.rank
    mask = indices_mask
    if vector > 1:
        spread = np.repeat(np.arange(2, dtype=np.uint8), vector).reshape(*(1,) * len(groups), 2, vector)
        mask = Palette(indices_mask, Immediate(spread, "uint1"), axis)
    dense = Palette(Sparse(indices_mask, indices_nonzero_data), lut, axis)
    return [mask, Selected(dense, mask, indices_nonzero_data.type.size * vector)]


def _sparse_blockwise(
    data_mask: Constant, nonzero_data: Constant, scale: Constant, offset: Constant | None = None
) -> list[Constant]:
    dense = _affine(Sparse(data_mask, nonzero_data), scale, offset)
    return [data_mask, Selected(dense, data_mask, nonzero_data.type.size)]


_MAKERS: dict[str, _Maker] = {
    "constexpr_affine_dequantize": _affine_dequantize,
    "constexpr_blockwise_shift_scale": _blockwise,
    "constexpr_cast": _cast,
    "constexpr_lut_to_dense": _lut_to_dense,
    "constexpr_lut_to_sparse": _lut_to_sparse,
    "constexpr_sparse_blockwise_shift_scale": _sparse_blockwise,
    "constexpr_sparse_to_dense": _sparse_to_dense,
}
