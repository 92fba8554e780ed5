"""Finds the masks that overflow fp16, and whose infinity is meant."""

from ..dataflow import leading_to
from ..ir import Block, Op, Value
from ..levels import Levels, rearranges
from ..traits import Role, Trait
from ..types import NARROW_FLOATS, is_float

_FP16_MAX = NARROW_FLOATS["fp16"].largest
_LEAST_FP32_MASK = 1e9
# They give for an infinity what they give for any large number.
_SATURATING = ("softmax", "reduce_log_sum_exp", "exp", "sigmoid", "tanh")


def overflowing_masks(body: Block, levels: Levels) -> set[Value]:
    """A value that some op scales down again, or does other arithmetic on, is a large number and no mask."""
    overflowing = _overflowing(body, levels)
    if not overflowing:
        return overflowing
    ends = [value for op in body.walk() if not _carries(op, levels) for value in _used_as_numbers(op)]
    return overflowing - leading_to(body, ends, lambda op: op.operands(Role.DATA) if _carries(op, levels) else [])


def _overflowing(body: Block, levels: Levels) -> set[Value]:
    overflowing: set[Value] = set()
    sizes: dict[Value, float] = {}  # of each mask's elements that are not 0
    for op in body.walk():
        if len(op.outputs) != 1 or not is_float(op.output.dtype):
            continue
        if size := _mask_size(op, levels, sizes):
            sizes[op.output] = size
        if size > _FP16_MAX and op.kind in ("mul", "real_div", "cast"):
            overflowing.add(op.output)
        if op.kind == "select":  # it makes a mask of a single number
            choices = [value for value in op.operands(Role.DATA) if value.op is not None]
            overflowing.update(value for value in choices if abs(levels.number(value) or 0) > _FP16_MAX)
    return {value for value in overflowing if value.dtype == "fp16"}


def _mask_size(op: Op, levels: Levels, sizes: dict[Value, float]) -> float:
    """0 for a result that is not known to be a mask.

    A mask is made of zeros and known numbers, or it is a product with a number that stands for the largest there is.
    """
    if (known := levels.of(op.output)) is not None:
        return max(map(abs, known)) if 0 in known else 0.0
    if rearranges(op) and "x" in op.inputs:
        return sizes.get(op["x"], 0.0)
    if scaled := _scaled(op, levels):
        x, factor = scaled
        is_largest = factor == _FP16_MAX or factor >= _LEAST_FP32_MASK
        return sizes.get(x, 1.0 if is_largest else 0.0) * factor
    return 0.0


def _scaled(op: Op, levels: Levels) -> tuple[Value, float] | None:
    """The operand that an op multiplies by one number, and the size of that number."""
    if op.kind == "real_div" and (divisor := levels.number(op["y"])):
        return op["x"], 1 / abs(divisor)
    if op.kind == "mul":
        for x, y in ((op["x"], op["y"]), (op["y"], op["x"])):
            if (factor := levels.number(y)) is not None:
                return x, abs(factor)
    return None


def _carries(op: Op, levels: Levels) -> bool:
    """Whether a large operand stays as large in the result."""
    if scaled := _scaled(op, levels):
        return scaled[1] >= 1
    return rearranges(op) or op.has(Trait.PICKS | Trait.STATEFUL | Trait.BRANCHES) or op.kind in ("add", "sub")


def _used_as_numbers(op: Op) -> list[Value]:
    if op.kind in _SATURATING or op.has(Trait.COMPARES | Trait.SIZES_ONLY):
        return []
    return [value for value in op.operands() if value is not op.inputs.get("attn_mask")]
