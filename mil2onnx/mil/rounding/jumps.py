"""Finds the operands whose last bit can change an op's result by a whole step."""

import math

from ..ir import Block, Op, Value
from ..levels import Levels, rearranges
from ..traits import Role, Trait
from ..types import NARROW_FLOATS, is_float

_LEAST_MAGIC = 16  # a sum of this size has a spacing of 1/64 in fp16


def deciding_operands(body: Block, levels: Levels) -> dict[Op, list[Value]]:
    deciding: dict[Op, list[Value]] = {}
    shifts: dict[Value, float] = {}  # the magic number that was added to make each value
    for op in body.walk():
        operands = op.operands() if _jumps(op) else op.operands(Role.SIZE)
        if shifted := _shifted(op, levels):
            x, sign, number = shifted
            if x in shifts and sign * shifts[x] + number == 0:
                operands = [x]
            elif _is_magic(number, op.output.dtype):
                shifts[op.output] = number
        elif (rearranges(op) or op.kind == "clip") and op.get("x") in shifts:
            shifts.update(dict.fromkeys(op.outputs, shifts[op["x"]]))
        if floats := [value for value in operands if is_float(value.dtype)]:
            deciding[op] = floats
    return deciding


def _jumps(op: Op) -> bool:
    if op.kind == "cast":
        return not is_float(op.output.dtype)
    return (op.has(Trait.JUMPS) and op.has(Trait.ELEMENTWISE) and op.kind != "round_to") or op.kind == "non_zero"


def _shifted(op: Op, levels: Levels) -> tuple[Value, int, float] | None:
    """The x, sign and number of an op that gives sign * x + number."""
    if op.kind not in ("add", "sub"):
        return None
    sign = 1 if op.kind == "add" else -1
    if (number := levels.number(op["y"])) is not None:
        return op["x"], 1, sign * number
    if (number := levels.number(op["x"])) is not None:
        return op["y"], sign, number
    return None


def _is_magic(number: float, dtype: str) -> bool:
    """Whether adding the number and taking it away again is a way to round, as (x + 1536) - 1536 is in fp16.

    It is if the sum has no fraction left. For a finer grid, the number is a power of two or half as much again.
    """
    if not is_float(dtype) or not math.isfinite(number):
        return False
    form = NARROW_FLOATS.get(dtype, NARROW_FLOATS["fp16"])  # an fp32 sum may be cast on its way
    fraction, _ = math.frexp(abs(number))
    return abs(number) >= 2 ** (form.digits - 1) or (abs(number) >= _LEAST_MAGIC and fraction in (0.5, 0.75))
