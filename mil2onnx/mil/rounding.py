"""Where rounding to a narrow float decides a result.

Both engines compute in fp32 and leave inner fp16 values unrounded. That only adds precision, except where a program
relies on the rounding. There a `round_to` op is put in:

- in the elementwise arithmetic that leads to an op that jumps at a threshold, or to a size;
- where a mask overflows to infinity;
- after a cast to bf16 or fp8, which has no other purpose.
"""

import numpy as np

from .build import Builder
from .constants import Immediate
from .dataflow import passed_between_blocks
from .ir import Block, Function, Op, Value
from .traits import Role, Trait
from .types import BITS, NARROW_FLOATS, ListType, TensorType, is_float

_FP16_MAX = NARROW_FLOATS["fp16"].largest


def keep_deciding_roundings(function: Function) -> Function:
    """The function itself if no rounding decides anything, and otherwise a copy."""
    if not _deciding(function.body):
        return function
    function = function.copy()
    rounded = _deciding(function.body)
    for block in function.body.blocks():
        block.ops = [new for op in block.ops for new in _with_rounding(op, rounded)]
    return function


def _deciding(body: Block) -> set[Value]:
    casts = (op.output for op in body.walk() if op.kind == "cast")
    coarse = {value for value in casts if value.dtype in NARROW_FLOATS and value.dtype != "fp16"}
    return coarse | _before_jumps(body) | _overflowing_masks(body)


def _with_rounding(op: Op, rounded: set[Value]) -> list[Op]:
    ops = [op]
    for index, value in enumerate(op.outputs):
        if value in rounded:
            b = Builder(op.opset, op.where, value.source_name)
            unrounded = b.value(value.type, "unrounded")
            op.outputs[index], unrounded.op = unrounded, op
            ops.append(b.define("round_to", [value], x=unrounded, dtype=value.dtype))
    return ops


def _thresholded(op: Op) -> list[Value]:
    """The operands whose last bit can change an op's result by a whole step."""
    is_discrete_cast = op.kind == "cast" and not is_float(op.output.dtype)
    jumps = (op.has(Trait.JUMPS) and op.has(Trait.ELEMENTWISE) and op.kind != "round_to") or op.kind == "non_zero"
    return op.operands() if jumps or is_discrete_cast else op.operands(Role.SIZE)


def _before_jumps(body: Block) -> set[Value]:
    passed_in = passed_between_blocks(body)
    pending = [value for op in body.walk() for value in _thresholded(op)]
    reached: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in reached and is_float(value.dtype):
            reached.add(value)
            pending += passed_in.get(value, ())
            if value.op is not None and _works_element_by_element(value.op):
                pending += value.op.operands(Role.DATA)
    return {value for value in reached if _is_inexact(value)}


def _passes_elements_on(op: Op) -> bool:
    uses_a_list = any(isinstance(value.type, ListType) for value in op.operands())
    # Rows of a compressed table are rounded once they are picked, so that the table stays compressed.
    reads_a_table = op.has(Trait.GATHERS) and op["x"].op is not None and op["x"].op.has(Trait.DECOMPRESSES)
    return uses_a_list or (op.has(Trait.MOVES | Trait.PICKS | Trait.STATEFUL) and not reads_a_table)


def _works_element_by_element(op: Op) -> bool:
    return op.has(Trait.ELEMENTWISE) or _passes_elements_on(op)


def _is_inexact(value: Value) -> bool:
    """Whether an op can give a value more precision than its declared type has, from operands that have no more."""
    op = value.op
    if op is None or value.dtype not in NARROW_FLOATS or not isinstance(value.type, TensorType):
        return False
    if op.kind == "cast":
        source = op["x"].dtype
        return source != value.dtype and (is_float(source) or BITS[source] > 8)
    if op.has(Trait.DECOMPRESSES):
        return "scale" in op.inputs
    is_already_rounded = op.kind == "round_to" or op.has(Trait.BRANCHES | Trait.SIZES_ONLY)
    return not is_already_rounded and not _passes_elements_on(op)


def _magnitude(value: Value) -> float:
    """The largest finite size in a constant that is written in the program."""
    if not isinstance(value.constant, Immediate) or not is_float(value.dtype):
        return 0.0
    values = value.constant.values
    if values.size == 1:
        size = abs(float(values.item()))
        return size if size < np.inf else 0.0
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _overflowing_masks(body: Block) -> set[Value]:
    overflowing: set[Value] = set()
    # How large a value is if its unknown factors are 1, as they are in a mask. Only large ones are listed.
    sizes: dict[Value, float] = {}
    for op in body.walk():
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
            overflowing.add(op.output)
        elif size > 1:
            sizes.update(dict.fromkeys(op.outputs, size))
    return overflowing
