"""Where two right answers can differ, as MIL leaves the result open."""

from collections.abc import Mapping

import numpy as np

from ... import reference
from ...mil.build import Builder
from ...mil.ir import Block, Function, Op, Value
from ...mil.traits import Trait
from ...mil.types import NUMPY, Array, TensorType, holds_floats, is_float, is_integer
from ..probe.decisions import may_differ, overwrites
from .op_result import OpResult


def beyond_undefined(result: OpResult) -> Array:
    """The model's result, changed so that it differs from the reference's only in what MIL defines."""
    op, operands, got, want = result.op, result.operands, result.got, result.want
    is_comparable = got.shape == want.shape and want.size and all(value in operands for value in op.operands())
    if not may_differ(op) or not is_comparable:
        return got
    if op.has(Trait.RANKS):
        return _without_order(op, operands[op["x"]], got, want)
    if op.kind == "cast" and is_float(op["x"].dtype) and is_integer(op.output.dtype):
        limits, x = np.iinfo(NUMPY[op.output.dtype]), operands[op["x"]].astype(np.float64)
        undefined = ~((x > limits.min - 1) & (x < limits.max + 1))
    elif op.has(Trait.DIVIDES) and is_integer(op.output.dtype):
        undefined = operands[op["y"]] == 0
    elif overwrites(op):
        undefined = _write_counts(op, operands) > 1
    else:
        return got
    return np.where(undefined, want.astype(got.dtype), got)


def _without_order(op: Op, x: Array, got: Array, want: Array) -> Array:
    """Equal elements may come in any order, so positions are judged by the elements that they pick."""
    axis = op.settings["axis"] % max(x.ndim, 1)
    is_sorted = op.settings.get("sort", True)
    holds_positions = not holds_floats(want) and op.settings.get("return_indices", True)
    if not holds_positions:
        places = np.argsort(np.argsort(want, axis), axis)
        return got if is_sorted else np.take_along_axis(np.sort(got, axis), places, axis)

    def as_positions(result: Array) -> Array:
        return result.astype(np.int64) if result.ndim == x.ndim else np.expand_dims(result, axis)

    def picked(result: Array) -> Array:
        elements = np.take_along_axis(x, as_positions(result), axis).reshape(want.shape)
        return elements if is_sorted else np.sort(elements, axis)

    positions = as_positions(got)
    are_in_range = positions.min() >= 0 and positions.max() < x.shape[axis]
    are_distinct = np.diff(np.sort(positions, axis), axis=axis).all()
    if not (are_in_range and are_distinct):
        return got
    return np.where(picked(got) == picked(want), want, got)


def _write_counts(op: Op, operands: Mapping[Value, Array]) -> Array:
    """How often a scatter writes each element: the same scatter, adding ones to zeros."""
    builder = Builder(op.opset, op.where)
    zeros = np.zeros(operands[op["data"]].shape, np.int32)
    ones = np.ones(operands[op["updates"]].shape, np.int32)
    indices = operands[op["indices"]].astype(np.int32)
    counts = builder.value(TensorType("int32", zeros.shape), "counts")
    settings = op.settings | {"mode": "add"}
    builder.define(op.kind, [counts], data=zeros, indices=indices, updates=ones, **settings)
    outputs, _ = reference.run(Function("main", op.opset, Block([], builder.ops, [counts]), ["counts"]), {})
    return outputs["counts"]
