"""Runs a layer or a look-up on a few rows of its weight at a time, so that a large weight is never whole in memory."""

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from ..mil.ir import Op
from ..mil.types import Array
from .rows import ALIGNMENT, has_rows
from .values import positions

# As floats, this many elements stay in the processor's cache from their decompression to their product.
BLOCK_ELEMENTS = 1 << 20
# A smaller weight gains nothing.
LEAST_ELEMENTS = 1 << 21

ReadRows: TypeAlias = Callable[[int, int], Array]
Evaluate: TypeAlias = Callable[[Mapping[str, Any]], Any]


def streamed_parameter(op: Op) -> str | None:
    """The parameter that holds a large weight, each of whose rows gives its own part of the result."""
    match op.kind:
        case "linear":
            parameter = "weight"
        case "conv" if op.settings["groups"] == 1 and set(op["weight"].shape[2:]) == {1}:
            parameter = "weight"
        case "matmul" if op.settings["transpose_y"] and op["y"].rank == 2:
            parameter = "y"
        case "gather" if op.settings["axis"] in (0, -op["x"].rank) and not op.settings.get("batch_dims"):
            parameter = "x"
        case _:
            return None
    weight = op[parameter]
    is_large = weight.tensor.is_static and weight.tensor.size >= LEAST_ELEMENTS
    return parameter if is_large and weight.rank > 1 and has_rows(weight) else None


def streamed(op: Op, parameter: str, arguments: Mapping[str, Any], read: ReadRows, evaluate: Evaluate) -> Array:
    """The op's result. `arguments` has all but the weight."""
    if op.kind == "gather":
        return _looked_up(op, arguments, read)
    row_count, *rest = op[parameter].tensor.dims
    # Each block passes over all of x, so a large x gets large blocks.
    elements = max(BLOCK_ELEMENTS, 4 * arguments["x"].size)
    step = math.ceil(elements / math.prod(rest) / ALIGNMENT) * ALIGNMENT
    bias, parts = arguments.get("bias"), []
    for start in range(0, row_count, step):
        stop = min(start + step, row_count)
        block = {parameter: read(start, stop)}
        if bias is not None and bias.shape == (row_count,):
            block["bias"] = bias[start:stop]
        parts.append(evaluate({**arguments, **block}))
    return np.concatenate(parts, 1 if op.kind == "conv" else -1)


def _looked_up(op: Op, arguments: Mapping[str, Any], read: ReadRows) -> Array:
    row_count, *rest = op["x"].tensor.dims
    wanted = positions(arguments["indices"], row_count, bool(arguments.get("validate_indices")))
    groups, group_places = np.unique(wanted.ravel() // ALIGNMENT, return_inverse=True)
    if not groups.size:
        return np.zeros((*wanted.shape, *rest))
    starts = (groups * ALIGNMENT).tolist()
    rows = np.concatenate([read(start, min(start + ALIGNMENT, row_count)) for start in starts])
    return np.asarray(rows[group_places.reshape(wanted.shape) * ALIGNMENT + wanted % ALIGNMENT])
