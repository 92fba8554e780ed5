"""From the distribution that a weight should have to those of the stored parts that it is decoded from."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ..mil.constants import Immediate
from ..mil.ir import Function, Op, Value
from ..mil.types import Array, is_float
from .distribution import UNIFORM_HALF_WIDTH, Distribution, Mask, Palette, default_distribution, integer_range

Parts = dict[str, Distribution]  # by the name of an operand


def is_decoding(op: Op, missing: set[Value]) -> bool:
    """Whether the op is a step from missing constants towards a weight, rather than a use of one."""
    rule = _PART_RULES.get(op.kind)
    if rule is None:
        return False
    if op.kind == "gather" and is_float(op["x"].dtype):  # a lookup in an embedding table
        return False
    operands = [op["x"]] if rule is _unchanged else op.operands()
    return not missing.isdisjoint(operands)


def distributions_of_parts(
    function: Function, missing: set[Value], distributions: dict[Value, Distribution]
) -> dict[Value, Distribution]:
    """`distributions`, extended backwards. `missing` has the missing constants and what is decoded from them."""
    distributions = dict(distributions)
    for op in reversed(list(function.body.walk())):
        if op.kind not in _PART_RULES or missing.isdisjoint(op.outputs):
            continue
        for parameter, distribution in _PART_RULES[op.kind](op, _result_distribution(op, distributions)).items():
            operand = op.get(parameter)
            if operand is not None and operand in missing:
                distributions[operand] = distribution.reconciled(distributions.get(operand))
    return distributions


def _result_distribution(op: Op, distributions: dict[Value, Distribution]) -> Distribution:
    """A sparse op gives a mask beside its values, and only the values count."""
    for result in reversed(op.outputs):
        if result in distributions and not distributions[result].mask:
            return distributions[result]
    return default_distribution(op.outputs[-1].dtype)


def _unchanged(op: Op, result: Distribution) -> Parts:
    return {"x": result}


def _affine(op: Op, result: Distribution, data: str, offset: str) -> Parts:
    """(data - offset) * scale. A scale or offset that the program spells out is kept, and the data suits it."""
    low, high = (-1, 1) if is_float(op[data].dtype) else integer_range(op[data].dtype)
    zero: float = 0
    if offset in op.inputs:
        offsets = _finite_values(op[offset])
        zero = float(offsets.mean()) if offsets.size else (low + high + 1) // 2
    steps_each_way = max(min(high - zero, zero - low), 1)
    largest_result = abs(result.mean) + UNIFORM_HALF_WIDTH * result.std
    scales = _finite_values(op["scale"])
    scale = float(np.abs(scales).mean()) if scales.size else largest_result / steps_each_way
    scale = scale or 1
    least_std = 0 if result.mean else 0.5  # less than a step would round to all zeros
    std = min(max(result.std / scale, least_std), steps_each_way / UNIFORM_HALF_WIDTH)
    return {
        data: replace(result, mean=zero + result.mean / scale, std=std),
        "scale": Distribution(scale, 0.1 * scale),
        offset: Distribution(zero),
    }


def _palette(op: Op, result: Distribution, indices: str) -> Parts:
    lut = op["lut"]
    entries, vector_size = lut.shape[-2:] if lut.rank > 1 else (_size(lut), 1)
    return {
        "lut": replace(result, palette=Palette(entries or 1, vector_size or 1)),
        indices: Distribution(is_raw_bits=True),
    }


def _sparse_to_dense(op: Op, result: Distribution) -> Parts:
    mask = _mask(op, "mask", "nonzero_data")
    if not result.mean:  # fewer values must be larger, for the whole to have the same spread
        result = replace(result, std=result.std * math.sqrt(mask.bits / max(mask.ones, 1)))
    return {"mask": Distribution(mask=mask), "nonzero_data": result}


def _sparse_palette(op: Op, result: Distribution) -> Parts:
    mask = _mask(op, "indices_mask", "indices_nonzero_data")
    return {"indices_mask": Distribution(mask=mask)} | _palette(op, result, "indices_nonzero_data")


def _sparse_affine(op: Op, result: Distribution) -> Parts:
    mask = _mask(op, "data_mask", "nonzero_data")
    return {"data_mask": Distribution(mask=mask)} | _affine(op, result, "nonzero_data", "offset")


def _mask(op: Op, mask: str, values: str) -> Mask:
    """The older form packs its mask into bytes, and has the setting `shape`."""
    shape = op.settings.get("shape")
    return Mask(ones=_size(op[values]), bits=math.prod(shape) if shape else _size(op[mask]))


def _finite_values(value: Value) -> Array:
    """Empty unless the program spells them out."""
    if not isinstance(value.constant, Immediate):
        return np.empty(0)
    values = value.constant.values.astype(np.float64)
    return np.asarray(values[np.isfinite(values)])


def _size(value: Value) -> int:
    return math.prod(1 if size is None else size for size in value.outline)


# The ops through which a weight is followed back to what is stored. The trait MOVES has more than are listed here,
# and following those too would change the bytes drawn for programs that use them.
_PART_RULES: dict[str, Callable[[Op, Distribution], Parts]] = {
    "constexpr_affine_dequantize": partial(_affine, data="quantized_data", offset="zero_point"),
    "constexpr_blockwise_shift_scale": partial(_affine, data="data", offset="offset"),
    "constexpr_cast": lambda op, result: {"source_val": result},
    "constexpr_lut_to_dense": partial(_palette, indices="indices"),
    "constexpr_lut_to_sparse": _sparse_palette,
    "constexpr_sparse_blockwise_shift_scale": _sparse_affine,
    "constexpr_sparse_to_dense": _sparse_to_dense,
    "dequantize": partial(_affine, data="input", offset="zero_point"),
    "cast": _unchanged,
    "expand_dims": _unchanged,
    "gather": _unchanged,
    "identity": _unchanged,
    "reshape": _unchanged,
    "reverse": _unchanged,
    "slice_by_index": _unchanged,
    "slice_by_size": _unchanged,
    "split": _unchanged,
    "squeeze": _unchanged,
    "tile": _unchanged,
    "transpose": _unchanged,
}
