"""Where fp16 rounding decides a result.

Both engines compute in fp32 and leave inner fp16 values unrounded. That only adds precision, except where a program
relies on the rounding: an overflow to infinity, or an exact comparison. There, a `round_fp16` op is put in.
"""

import numpy as np

from .build import Builder
from .constants import Immediate
from .ir import Block, Function, Value
from .traits import Trait
from .types import is_float

_FP16_MAX = 65504.0


def keep_deciding_roundings(function: Function) -> Function:
    """The function itself if no rounding decides anything, and otherwise a copy."""
    if not _deciding(function.body):
        return function
    function = function.copy()
    _insert(function.body, _deciding(function.body))
    return function


def _magnitude(value: Value) -> float:
    """The largest finite size in a constant that is written in the program."""
    if not isinstance(value.constant, Immediate) or not is_float(value.dtype):
        return 0.0
    values = value.constant.values
    if values.size == 1:
        size = abs(float(values.item()))
        return size if size < np.inf else 0.0
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _deciding(body: Block) -> set[Value]:
    found: set[Value] = set()
    # How large a value is if its unknown factors are 1, as they are in a mask. Only large ones are listed.
    sizes: dict[Value, float] = {}
    for op in body.walk():
        if op.kind in ("equal", "not_equal"):
            found.update(value for value in op.operands() if value.dtype == "fp16" and _is_inexact(value))
        rounds = op.has(Trait.ARITHMETIC) or op.kind == "cast"
        if not (rounds or op.has(Trait.MOVES | Trait.SIZES_ONLY)) or not is_float(op.output.dtype):
            continue
        known = [sizes.get(value) or _magnitude(value) for value in op.operands()]
        size = max(known, default=0.0)
        if op.kind == "mul":
            size = (known[0] or 1.0) * (known[1] or 1.0)
        elif op.kind == "real_div":
            size = (known[0] or 1.0) / (known[1] or 1.0)
        if size > _FP16_MAX and op.output.dtype == "fp16" and rounds:
            found.add(op.output)
        elif size > 1:
            sizes.update(dict.fromkeys(op.outputs, size))
    return found


def _is_inexact(value: Value) -> bool:
    """Whether a value declared fp16 can hold more precision than that."""
    while value.op is not None and value.op.has(Trait.MOVES | Trait.SIZES_ONLY):
        operands = [operand for operand in value.op.operands() if is_float(operand.dtype)]
        if len(operands) != 1:
            return True
        value = operands[0]
    if value.op is None or value.op.has(Trait.DECOMPRESSES) or value.op.kind == "round_fp16":
        return False
    return value.op.kind != "cast" or is_float(value.op["x"].dtype)


def _insert(block: Block, rounded: set[Value]) -> None:
    ops = []
    for op in block.ops:
        for inner in op.blocks:
            _insert(inner, rounded)
        ops.append(op)
        for index, value in enumerate(op.outputs):
            if value in rounded:
                b = Builder(op.opset, op.where, value.source_name)
                unrounded = b.value(value.type, "unrounded")
                op.outputs[index], unrounded.op = unrounded, op
                ops.append(b.define("round_fp16", [value], x=unrounded))
    block.ops = ops
