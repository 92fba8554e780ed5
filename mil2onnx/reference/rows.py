"""Reads a range of a weight's first axis, and decompresses nothing else."""

import math
from typing import Any

import numpy as np

from ..mil.ir import Op, Value
from ..mil.traits import Trait
from ..mil.types import Array
from .registry import evaluators
from .values import Arithmetic, carried

ALIGNMENT = 8  # this many rows of packed indices always end on a byte border


def has_rows(value: Value) -> bool:
    """Whether `read_rows` can read it."""
    if not value.rank or not value.tensor.is_static:
        return False
    op = value.op
    if op is None or not op.has(Trait.DECOMPRESSES):
        return value.constant is not None
    if op.kind == "constexpr_lut_to_dense" and op.settings["shape"] is not None:
        return _is_plain_packing(op)
    by_rows = _row_parameters(op)
    if not by_rows or not all(op[name].constant is not None for name in op.inputs if name not in by_rows):
        return False
    row_count = value.tensor.dims[0]
    if not all(
        has_rows(op[name]) and op[name].shape[0] and not row_count % op[name].tensor.dims[0] for name in by_rows
    ):
        return False
    return op[by_rows[0]].shape[0] == row_count


def read_rows(value: Value, start: int, stop: int, arithmetic: Arithmetic) -> Array:
    """`start` is a multiple of ALIGNMENT."""
    if value.constant is not None:
        return carried(value.constant.rows(start, stop), value.dtype, arithmetic.floats)
    op = value.op
    assert op is not None
    by_rows, row_count = _row_parameters(op), value.tensor.dims[0]
    arguments: dict[str, Any] = dict(op.settings)
    if op.settings.get("shape") is not None:
        arguments |= _packed_indices(op, start, stop)
        by_rows = []
    for name in op.inputs.keys() - arguments.keys():
        if name in by_rows:
            arguments[name] = _one_for_each_row(op[name], row_count, start, stop, arithmetic)
        else:
            arguments[name] = _whole(op[name], arithmetic)
    evaluator = evaluators()[op.kind]
    rows = evaluator.function(**{name: arguments.get(name) for name in evaluator.parameters})
    return arithmetic.result(rows, value)


def _row_parameters(op: Op) -> list[str]:
    """The operands whose first axis runs along the result's, the data first. None for a sparse weight."""
    match op.kind:
        case "constexpr_cast":
            return ["source_val"]
        case "constexpr_blockwise_shift_scale":
            return [name for name in ("data", "scale", "offset") if name in op.inputs]
        case "constexpr_lut_to_dense":
            return ["indices", "lut"]
        case "constexpr_affine_dequantize":
            is_per_row = op.settings["axis"] in (0, -op.output.rank)
            return ["quantized_data", *(name for name in ("scale", "zero_point") if is_per_row and op[name].rank == 1)]
    return []


def _is_plain_packing(op: Op) -> bool:
    """Whether a palette's packed bytes are stored constants of the right size. Otherwise the whole op says why not."""
    if op["indices"].constant is None or op["lut"].constant is None or op.settings["shape"] != op.output.shape:
        return False
    return op["indices"].tensor.size * 8 >= op.output.tensor.size * _index_bits(op)


def _index_bits(op: Op) -> int:
    return op["lut"].tensor.size.bit_length() - 1


def _packed_indices(op: Op, start: int, stop: int) -> dict[str, Any]:
    packed, rest = op["indices"].constant, op.output.tensor.dims[1:]
    assert packed is not None
    row_bits = math.prod(rest) * _index_bits(op)
    return {"indices": packed.flat(start * row_bits // 8, (stop * row_bits + 7) // 8), "shape": (stop - start, *rest)}


def _whole(value: Value, arithmetic: Arithmetic) -> Array:
    assert value.constant is not None
    return carried(value.constant.array(), value.dtype, arithmetic.floats)


def _one_for_each_row(operand: Value, row_count: int, start: int, stop: int, arithmetic: Arithmetic) -> Array:
    """An operand has an entry for each group of rows. One that all rows share is left to broadcast."""
    group_count = operand.tensor.dims[0]
    if group_count == row_count:
        return read_rows(operand, start, stop, arithmetic)
    groups = np.arange(start, stop) // (row_count // group_count)
    first = int(groups[0]) // ALIGNMENT * ALIGNMENT
    entries = read_rows(operand, first, int(groups[-1]) + 1, arithmetic)
    return entries if group_count == 1 else entries[groups - first]
