"""Counts the bytes of the tensors that the nodes of `encodings.py` make on the way to a weight."""

import math

from ...mil.constants import Constant
from ...mil.types import BITS
from ...weights import algebra
from ...weights.recipes import Affine, Palette, Product, Reinterpreted, RowRange, Sparse, Summed
from ...weights.storage import stored_bits
from .encodings import is_looked_up_by_bytes, lookup_axis
from .plan import Plan

WORD = 4  # bytes of an fp32 weight, and of an index
_ENTRIES_FOR_A_BYTE = 256
_INDEX_STEPS = 5 * 8  # for a scattered value: its position in 64 bits, then two steps with a row and a column


def expanded_bytes(plan: Plan) -> int:
    return sum(WORD * weight.type.size for weight in plan.at_load)


def all_at_load(plan: Plan) -> float:
    if not plan.options.mode.keeps_encoding:
        return 0
    return sum(of(_as_expanded(part, weight, plan), plan) for weight in plan.at_load for part in plan.parts(weight))


def _as_expanded(part: Constant, weight: Constant, plan: Plan) -> Constant:
    return part.data if isinstance(part, Affine) and plan.scales_results(weight) else part


def of(weight: Constant, plan: Plan) -> float:
    """Without the weight itself."""
    size = weight.type.size
    whole = WORD * size
    match weight:
        case Palette() if is_looked_up_by_bytes(weight) and weight.indices not in plan.shared_indices:
            return whole * (1 + stored_bits(weight.indices.type.dtype) / 8)
        case Palette() if weight.vector > 1:  # a Gather, and a Transpose before the Reshape
            return _looking_up(weight.indices, weight.groups, 0, plan) + 2 * whole
        case Palette():
            return _looking_up(weight.indices, weight.groups, weight.entries, plan)
        case Affine():
            has_blocks = weight.scale.type.size > weight.type.dims[0]
            steps = 1 + (weight.offset is not None) + has_blocks  # the integers as floats, a Sub, a Mul before Reshape
            return of(weight.data, plan) + steps * whole
        case Summed(right=Sparse() as sparse) if sparse.has_few_values:
            return _base(weight, plan) + _INDEX_STEPS * sparse.values.type.size
        case Summed(right=Product()):
            return _base(weight, plan)
        case Sparse():
            # The values are joined with as many zeros. Two steps give each element its place among those.
            values = of(weight.values, plan) + 4 * WORD * weight.values.type.size
            return whole if weight.has_few_values else values + 3 * whole
        case Reinterpreted() | RowRange():
            pass
        case _ if parts := algebra.parts(weight):
            return sum(of(part, plan) + WORD * part.type.size for part in parts)
    if BITS[weight.type.dtype] >= 8:
        return 0
    return (
        _looking_up(weight, (1,) * weight.type.rank, 0, plan) if weight in plan.shared_indices else _unpacking(weight)
    )


def _base(summed: Summed, plan: Plan) -> float:
    """The first term, and the sum too if that has rows to drop."""
    return of(summed.left, plan) + WORD * summed.type.size * (2 if plan.spare_rows(summed) else 1)


def _unpacking(fields: Constant) -> float:
    """An index for each stored byte, and then the fields in bytes, before and after a Reshape."""
    bits = stored_bits(fields.type.dtype)
    return 0 if bits == 8 else fields.type.size * (WORD * bits / 8 + 2)


def _looking_up(fields: Constant, groups: tuple[int, ...], entries: int, plan: Plan) -> float:
    """The indices, and the tables as often as they are repeated."""
    shape, whole = fields.type.dims, WORD * fields.type.size
    indices = _unpacking(fields) + whole
    if fields in plan.shared_indices:
        indices, entries = whole * stored_bits(fields.type.dtype) / 8, _ENTRIES_FOR_A_BYTE
    if (axis := lookup_axis(shape, groups, entries)) is not None:
        return indices + whole * entries / shape[axis]
    # Each index is moved on to its group's table, between two Reshapes, and a third follows the Gather.
    return indices + (4 * whole if math.prod(groups) > 1 else 0)
