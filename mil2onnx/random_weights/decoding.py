"""Passes a wish for a weight back to the stored parts that it is decoded from."""

import math
from collections.abc import Iterator

import numpy as np

from ..mil.constants import Immediate
from ..mil.ir import Function, Op, Value
from ..mil.types import is_float
from .draws import Wish, integer_range

# The operand whose elements come out unchanged.
MOVES = {
    **dict.fromkeys(("cast", "expand_dims", "identity", "reshape", "reverse", "squeeze", "tile", "transpose"), "x"),
    **dict.fromkeys(("gather", "slice_by_index", "slice_by_size", "split"), "x"),
    "constexpr_cast": "source_val",
}
# Data and offset.
AFFINE = {
    "constexpr_affine_dequantize": ("quantized_data", "zero_point"),
    "constexpr_blockwise_shift_scale": ("data", "offset"),
    "constexpr_sparse_blockwise_shift_scale": ("nonzero_data", "offset"),
    "dequantize": ("input", "zero_point"),
}
# Mask, and the values that it places.
_SPARSE = {
    "constexpr_sparse_to_dense": ("mask", "nonzero_data"),
    "constexpr_lut_to_sparse": ("indices_mask", "indices_nonzero_data"),
    "constexpr_sparse_blockwise_shift_scale": ("data_mask", "nonzero_data"),
}


def wishes_for_parts(function: Function, unknown: set[Value], wishes: dict[Value, Wish]) -> dict[Value, Wish]:
    """`unknown` holds the missing constants and what is decoded from them."""
    wishes = dict(wishes)
    for op in reversed(list(function.body.walk())):
        if op.outputs and op.outputs[-1] in unknown:
            wanted = [wishes[value] for value in op.outputs if value in wishes and not wishes[value].mask]
            default = Wish(0, 0.5 if is_float(op.outputs[-1].dtype) else 0)
            for parameter, wish in _parts(op, wanted[-1] if wanted else default):
                if (value := op.get(parameter)) in unknown and value is not None:
                    wishes[value] = wish.reconciled(wishes.get(value))
    return wishes


def _parts(op: Op, wish: Wish) -> Iterator[tuple[str, Wish]]:
    if op.kind in MOVES:
        yield MOVES[op.kind], wish
    if op.kind in _SPARSE:
        mask, values = _SPARSE[op.kind]
        ones, total = _size(op[values]), math.prod(op.settings.get("shape") or (_size(op[mask]),))
        yield mask, Wish(mask=(ones, total))
        if op.kind == "constexpr_sparse_to_dense":
            yield values, wish if wish.mean else wish._replace(std=wish.std * math.sqrt(total / max(ones, 1)))
    if op.kind in AFFINE:
        yield from _affine(op, wish)
    elif lut := op.get("lut"):
        entries, width = lut.shape[-2:] if lut.rank > 1 else (_size(lut), 1)
        yield "lut", wish._replace(table=(entries or 1, width or 1))
        yield "indices" if "indices" in op.inputs else "indices_nonzero_data", Wish(any_bits=True)


def _affine(op: Op, wish: Wish) -> Iterator[tuple[str, Wish]]:
    """(data - offset) * scale. A scale or offset that the program spells out is kept, and the data suits it."""
    data, offset = AFFINE[op.kind]
    low, high = (-1, 1) if is_float(op[data].dtype) else integer_range(op[data].dtype)
    zero = _typical(op[offset], (low + high + 1) // 2) if offset in op.inputs else 0
    room = max(min(high - zero, zero - low), 1)
    scale = _typical(op["scale"], (abs(wish.mean) + math.sqrt(3) * wish.std) / room, signed=False) or 1
    # Less than a step would round to all zeros.
    spread = min(max(wish.std / scale, 0 if wish.mean else 0.5), room / math.sqrt(3))
    yield data, wish._replace(mean=zero + wish.mean / scale, std=spread)
    yield "scale", Wish(scale, 0.1 * scale)
    yield offset, Wish(zero)


def _typical(value: Value, otherwise: float, signed: bool = True) -> float:
    if not isinstance(value.constant, Immediate) or value.dtype == "string":
        return otherwise
    values = value.constant.values.astype(np.float64)
    values = values[np.isfinite(values)]
    return float((values if signed else np.abs(values)).mean()) if values.size else otherwise


def _size(value: Value) -> int:
    return math.prod(1 if size is None else size for size in value.shape)
