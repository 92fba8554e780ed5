"""Repairs PyTorch's expand(..., -1), as older coremltools writes it."""

import numpy as np

from ....mil.build import Builder
from ....mil.constants import Immediate
from ....mil.ir import Op, Value


def keep_expanded_axes(tile: Op) -> list[Op]:
    """tile(x, concat(..., -1, ...) / shape)  ->  the same, with a count of 1 in place of each -1 / size

    For PyTorch's expand(..., -1), older coremltools divides the wanted shape by the input's, -1 included. MIL has no
    meaning for the count below 1 that results, and the network needs the axis as it is.
    """
    reps = tile["reps"]
    cast = _producer(reps, "cast")
    division = _producer(cast["x"] if cast else reps, "real_div")
    concat = _producer(division["x"], "concat") if division else None
    if concat is None:
        return []
    sizes = concat.many("values")
    if reps.shape != (len(sizes),) or any(size.shape not in ((), (1,)) for size in sizes):
        return []
    is_kept = [isinstance(size.constant, Immediate) and size.constant.values.item() == -1 for size in sizes]
    if not any(is_kept):
        return []
    builder = Builder(tile.opset, tile.where, reps.source_name)
    tile.inputs["reps"] = builder.op("select", cond=is_kept, a=Immediate(np.array(1), reps.dtype), b=reps)
    return builder.ops


def _producer(value: Value, kind: str) -> Op | None:
    return value.op if value.op and value.op.kind == kind else None
