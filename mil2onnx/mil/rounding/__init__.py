"""Where rounding to a narrow float decides a result.

Both engines compute in fp32 and leave inner fp16 values unrounded. That only adds precision, except where a program
relies on the rounding. There a `round_to` op is put in:

- for an op that jumps at a threshold, in the elementwise arithmetic that leads to it (`jumps`, `chains`);
- where a mask overflows to infinity (`overflows`);
- after a cast to bf16 or fp8, which has no other purpose.
"""

from ..ir import Block, Function, Value
from ..levels import Levels
from ..types import NARROW_FLOATS
from .chains import Chains
from .jumps import deciding_operands
from .overflows import overflowing_masks


def keep_deciding_roundings(function: Function) -> Function:
    """The function itself if no rounding decides anything, and otherwise a copy."""
    has_narrow_floats = any(value.dtype in NARROW_FLOATS for op in function.body.walk() for value in op.outputs)
    if not has_narrow_floats or not _chains(function.body).rounds_anything:
        return function
    function = function.copy()
    _chains(function.body).round()
    return function


def _chains(body: Block) -> Chains:
    levels = Levels(body)
    return Chains(body, deciding_operands(body, levels), _coarse_casts(body) | overflowing_masks(body, levels))


def _coarse_casts(body: Block) -> set[Value]:
    casts = (op.output for op in body.walk() if op.kind == "cast")
    return {value for value in casts if value.dtype in NARROW_FLOATS and value.dtype != "fp16"}
