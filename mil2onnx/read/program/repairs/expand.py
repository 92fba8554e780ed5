"""Repairs PyTorch's expand(..., -1), as older coremltools writes it."""

import numpy as np

from ....mil.build import Builder
from ....mil.constants import Immediate
from ....mil.ir import Function, Op, Value
from ....mil.trace import producer, source_of


def keep_expanded_axes(function: Function) -> list[Op]:
    """tile(x, concat(..., -1, ...) / shape(x))  ->  the same, with a count of 1 in place of each -1 / size

    For PyTorch's expand(..., -1), older coremltools divides the wanted shape by the input's, -1 included. MIL has no
    meaning for the count below 1 that results, and the network needs the axis as it is.
    """
    repaired = []
    for block in function.body.blocks():
        ops = []
        for op in block.ops:
            if op.kind == "tile" and any(is_kept := _kept_axes(op)):
                reps = op["reps"]
                builder = Builder(op.opset, op.where, reps.source_name)
                op.inputs["reps"] = builder.op("select", cond=is_kept, a=Immediate(np.array(1), reps.dtype), b=reps)
                ops += builder.ops
                repaired.append(op)
            ops.append(op)
        block.ops = ops
    return repaired


def _kept_axes(tile: Op) -> list[bool]:
    division = _producer(tile["reps"], "real_div")
    concat = _producer(division["x"], "concat") if division else None
    if division is None or concat is None or not _lists_sizes(division["y"], tile["x"]):
        return []
    sizes = concat.many("values")
    if tile["reps"].shape != (len(sizes),) or any(size.shape not in ((), (1,)) for size in sizes):
        return []
    return [isinstance(size.constant, Immediate) and size.constant.values.item() == -1 for size in sizes]


def _lists_sizes(sizes: Value, x: Value) -> bool:
    if isinstance(sizes.constant, Immediate):
        return tuple(sizes.constant.values.ravel().tolist()) == x.outline
    measure = _producer(sizes, "shape")
    return measure is not None and measure["x"].outline == x.outline


def _producer(value: Value, kind: str) -> Op | None:
    """The op that makes a value before any casts, if it is of this kind."""
    return producer(source_of(value, "cast"), kind)
