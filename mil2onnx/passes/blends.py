"""Attends to a cache and to its new entry apart, in place of blending them first.

A decoder without states writes its new key into the cache with a mask, which rewrites the whole cache three times.
The masks vary only along the positions, so they can go on the few rows that the cache is multiplied by:

    q (C a + k b)  =  (q C) a + (q k) b          p (C a + v b)'  =  (p a) C' + (p b) v'
"""

from dataclasses import dataclass

from ..mil.ir import Op, Value
from .editor import Editor, Rules
from .patterns import either_side, either_way

rules = Rules(revisit=False)

# The other operand has at most one row for this many of the cache's. With more, masking it saves too little.
_LEAST_GAIN = 8


@dataclass(frozen=True)
class _Blend:
    """cache * keep + entry * write, with the positions on the last axis."""

    cache: Value
    keep: Value
    entry: Value
    write: Value


def _masked(b: Editor, value: Value, shape: tuple[int, ...], positions: int) -> tuple[Value, Value] | None:
    """x and the mask, if `value` is an x of this shape times a vector along the positions."""
    op = b.sole(value, "mul")
    for x, mask in either_way(op) if op else ():
        if x.shape == shape and mask.shape[-1:] == (positions,) and set(mask.shape[:-1]) <= {1}:
            return x, mask
    return None


def _blend(b: Editor, operand: Value) -> _Blend | None:
    source = b.unreshaped(operand)
    total = b.sole(source, "add")
    if total is None or not source.tensor.is_static or source.shape[-1:] != operand.shape[-1:]:
        return None
    (*outer, positions), sizes = source.tensor.dims, operand.tensor.dims
    for old, new in either_way(total):
        kept, written = _masked(b, old, (*outer, positions), positions), _masked(b, new, (*outer, 1), positions)
        if kept and written:
            keep, write = (b.reshape(mask, (positions,)) for _, mask in (kept, written))
            return _Blend(b.reshape(kept[0], sizes), keep, b.reshape(written[0], (*sizes[:-1], 1)), write)
    return None


@rules("matmul")
def multiply_apart(b: Editor, op: Op) -> Value | None:
    if not all(value.tensor.is_static and value.tensor.size for value in op.operands()):
        return None
    for x, flip_x, y, flip_y, is_swapped in either_side(op):
        if (result := _apart(b, x, flip_x, y, flip_y)) is not None:
            return b.swapped(result) if is_swapped else result
    return None


def _apart(b: Editor, x: Value, flip_x: bool, y: Value, sums_positions: bool) -> Value | None:
    rows, (width, positions) = x.tensor.dims[-1 if flip_x else -2], y.tensor.dims[-2:]
    blend = _blend(b, y) if _LEAST_GAIN * rows <= min(width, positions) else None
    if blend is None:
        return None
    x = b.swapped(x) if flip_x else x
    if sums_positions:
        old = b.matmul(b.binary("mul", x, blend.keep), blend.cache, transpose_y=True)
        new = b.binary("mul", b.matmul(x, b.reshape(blend.write, (positions, 1))), b.swapped(blend.entry))
    else:
        old = b.binary("mul", b.matmul(x, blend.cache), blend.keep)
        new = b.binary("mul", b.matmul(x, blend.entry), blend.write)
    return b.binary("add", old, new)
