"""Questions that several passes ask about values."""

from collections.abc import Iterator

import numpy as np

from ..mil.ir import Op, Value
from ..mil.ops import SCHEMAS
from ..mil.types import Array, is_float
from ..weights import algebra

# Ops whose every result element depends only on the operands' elements at the same place, after broadcasting.
ELEMENTWISE = frozenset(
    {kind for kind, schema in SCHEMAS.items() if schema.family in ("elementwise", "activation")} | {"round_fp16"}
) - {"softmax", "prelu", "softplus_parametric"}
REDUCTIONS = frozenset(kind for kind, schema in SCHEMAS.items() if schema.family == "reduction")


def either_way(op: Op) -> Iterator[tuple[Value, Value]]:
    """The operands of a commutative op, in both orders."""
    yield op["x"], op["y"]
    yield op["y"], op["x"]


def either_side(matmul: Op) -> Iterator[tuple[Value, bool, Value, bool, bool]]:
    """A product of float matrices as x y, and as (y' x')'.

    Each operand comes with whether it is transposed. Last is whether the result is.
    """
    x, y, flip_x, flip_y = matmul["x"], matmul["y"], matmul.settings["transpose_x"], matmul.settings["transpose_y"]
    if min(x.rank, y.rank) >= 2 and is_float(x.dtype):
        yield x, flip_x, y, flip_y, False
        yield y, not flip_y, x, not flip_x, True


def small(value: Value | None) -> Array | None:
    """The elements of a constant that is small enough to compute with. Floats are float32."""
    if value is None or value.constant is None or value.tensor.size > algebra.SMALL:
        return None
    return algebra.numbers(value.constant)


def scalar(value: Value) -> float | None:
    """The number in a constant of one element."""
    return value.constant.array().item() if value.constant is not None and value.tensor.size == 1 else None


def integers(value: Value) -> list[int] | None:
    values = small(value)
    return None if values is None else [int(entry) for entry in values.ravel().tolist()]


def along(value: Value, axis: int, like: Value) -> Array | None:
    """A finite constant that varies along one axis of `like` only, as a vector of that axis's size or of size 1."""
    values = small(value)
    if values is None or not is_float(like.dtype) or value.rank > like.rank or not np.isfinite(values).all():
        return None
    shape = (1,) * (like.rank - value.rank) + values.shape
    if values.size != 1 and not values.size == shape[axis] == like.shape[axis]:
        return None
    return values.astype(np.float32, copy=False).reshape(-1)


def slice_bounds(op: Op) -> list[range] | None:
    """The positions that a slice takes from each axis, if they and the operand's shape are known."""
    x = op["x"]
    begin, other = integers(op["begin"]), integers(op["size" if op.kind == "slice_by_size" else "end"])
    if begin is None or other is None or not x.tensor.is_static or not len(begin) == len(other) == x.rank:
        return None
    bounds = []
    for axis, size in enumerate(x.tensor.dims):
        start, whole = begin[axis], range(size)
        if op.kind == "slice_by_size":
            bounds.append(whole[start:] if other[axis] < 0 else whole[start:][: other[axis]])
            continue
        step, first, last, squeeze = (
            (op.settings[name] or (0,) * x.rank)[axis] for name in ("stride", "begin_mask", "end_mask", "squeeze_mask")
        )
        if squeeze:
            bounds.append(whole[0 if first else start :][:1])
        else:
            bounds.append(whole[None if first else start : None if last else other[axis] : step or 1])
    return (
        bounds
        if np.prod([len(taken) for taken in bounds]) == np.prod([size or 0 for size in op.output.shape])
        else None
    )


def cut_along_last(value: Value) -> int | None:
    """Where a value starts in its operand, if it is a run of that operand's last axis and whole along the others."""
    op, width = value.op, value.shape[-1]
    if op is None or op.kind not in ("split", "slice_by_index") or op["x"].shape[:-1] != value.shape[:-1] or not width:
        return None
    if op.kind == "split":
        earlier = [output.shape[-1] for output in op.outputs[: op.outputs.index(value)]]
        return (
            None
            if op.settings["axis"] % value.rank != value.rank - 1 or None in earlier
            else sum(filter(None, earlier))
        )
    begin, size = integers(op["begin"]), op["x"].shape[-1]
    first, last = (op.settings[name] or (False,) * value.rank for name in ("begin_mask", "end_mask"))
    if begin is None or not size or set(op.settings["stride"] or ()) - {1}:
        return None
    for axis in range(value.rank - 1):
        if value.shape[axis] is None and not (last[axis] and (first[axis] or begin[axis] == 0)):
            return None
    return 0 if first[-1] else range(size)[begin[-1] :].start
