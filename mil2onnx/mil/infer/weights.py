"""Shapes of decompressed weights."""

import math

from ..ir import Op
from ..sizes import Shape, known, product
from ..types import BITS, is_integer
from .rules import agreed, axis_of, divided, infers, need, per_channel, ranked, replaced, same, show


def _packed(op: Op, parameter: str, bits: int) -> Shape:
    """The older form: bytes, and a `shape` for what they hold."""
    shape: tuple[int, ...] = op.settings["shape"]
    needed, held = -(-math.prod(shape) * bits // 8), known(product(op[parameter].shape))
    need(op[parameter].dtype == "uint8", f"needs bytes for '{parameter}', as it has a 'shape'")
    need(held is None or held >= needed, f"needs {needed:,} bytes of '{parameter}' for {show(shape)}, but has {held}")
    return shape


def _in_blocks(shape: Shape, counts: Shape) -> None:
    need(len(shape) == len(counts), f"cannot divide {show(shape)} into {show(counts)} blocks")
    for size, count in zip(shape, counts, strict=True):
        divided(size, count if isinstance(count, int) else 1)


@infers("constexpr_cast")
def cast(op: Op) -> Shape:
    return op["source_val"].shape


@infers("constexpr_affine_dequantize")
def affine_dequantize(op: Op) -> Shape:
    shape = op["quantized_data"].shape
    if shape:
        per_channel(op, shape[axis_of(op.settings["axis"], len(shape))], "scale", "zero_point")
    return shape


@infers("constexpr_blockwise_shift_scale", "constexpr_sparse_blockwise_shift_scale")
def blockwise_shift_scale(op: Op) -> list[Shape]:
    shape = (op.get("data") or op["data_mask"]).shape
    _in_blocks(shape, op["scale"].shape)
    if offset := op.get("offset"):
        agreed(op["scale"].shape, offset.shape)
    return [shape, op["nonzero_data"].shape] if "nonzero_data" in op.inputs else [shape]


def _looked_up(op: Op, shape: Shape, dtype: str) -> Shape:
    *groups, entries, width = ranked(op, "lut", len(shape) + 2, len(shape) + 2)
    _in_blocks(shape, tuple(groups))
    need(is_integer(dtype), f"cannot take indices of type {dtype}")
    same(entries, 1 << BITS[dtype], f"the entries of the table and the values of a {dtype}")
    if width == 1:
        return shape
    need(op.settings["vector_axis"] is not None, "has a table of vectors, and needs a vector_axis")
    axis = axis_of(op.settings["vector_axis"], len(shape))
    return replaced(shape, axis, product((shape[axis], width)))


@infers("constexpr_lut_to_dense")
def lut_to_dense(op: Op) -> Shape:
    if op.settings["shape"] is None:
        return _looked_up(op, op["indices"].shape, op["indices"].dtype)
    entries = product(op["lut"].shape) or 0
    need(entries in (2, 4, 8, 16, 32, 64, 128, 256), f"has a table of {entries} entries, not a power of two up to 256")
    return _packed(op, "indices", entries.bit_length() - 1)


@infers("constexpr_lut_to_sparse")
def lut_to_sparse(op: Op) -> list[Shape]:
    values = op["indices_nonzero_data"]
    mask = _looked_up(op, op["indices_mask"].shape, values.dtype)
    return [mask, (product((*values.shape, op["lut"].shape[-1])),)]


@infers("constexpr_sparse_to_dense")
def sparse_to_dense(op: Op) -> Shape:
    return op["mask"].shape if op.settings["shape"] is None else _packed(op, "mask", 1)
