"""Repairs a mask that is multiplied by an infinity.

PyTorch code writes `(1 - mask) * finfo.min`. In fp16 the factor becomes infinite, and each 0 of the mask gives NaN.
"""

import functools
from collections.abc import Callable, Iterable

from ....mil.build import Builder
from ....mil.constants import Immediate
from ....mil.dataflow import passed_between_blocks
from ....mil.ir import Block, Op, Value
from ....mil.traits import Role, Trait
from ....mil.types import is_float
from .infinities import Spelled, in_fp32, rearranges

# The operand in which each takes a large negative number and minus infinity alike.
_EXPONENTS = {"softmax": "x", "reduce_log_sum_exp": "x", "exp": "x", "scaled_dot_product_attention": "attn_mask"}


class MaskRepairer:
    """For one function. What it needs to know of the whole is worked out once, and only if a product asks."""

    def __init__(self, body: Block) -> None:
        self._body = body

    def repair(self, product: Op) -> list[Op]:
        """mul(mask, infinity)  ->  the same in fp32, with a large number in place of the infinity"""
        if not is_float(product.output.dtype):
            return []
        for mask, factor in ((product["x"], product["y"]), (product["y"], product["x"])):
            if self._is_slip(product.output, mask, factor):
                return self._rebuild(product, mask, factor)
        return []

    def _is_slip(self, product: Value, mask: Value, factor: Value) -> bool:
        """Other products with an infinity have a meaning, such as the sign of a number."""
        if factor not in self._spelled:
            return False
        is_mask = (
            product in self._exponents
            or (mask in self._flags and product in self._used_as_numbers)
            or (_complemented(_stripped(mask)) is not None and product in self._summands)
        )
        if not (is_mask and self._spelled.has_infinity(factor)):
            return False
        if mask in self._spelled:
            return self._spelled.may_have_zero(mask) and not self._spelled.has_infinity(mask)
        return True

    def _rebuild(self, product: Op, mask: Value, factor: Value) -> list[Op]:
        """The op itself becomes the cast back to the declared type, which neither engine rounds."""
        builder = Builder(product.opset, product.where, product.output.source_name)
        finite = builder.op("mul", x=in_fp32(builder, mask), y=self._spelled.finite(builder, factor))
        product.kind, product.inputs, product.settings = "cast", {"x": finite}, {"dtype": product.output.dtype}
        del self._spelled  # the product may have been part of another factor
        return builder.ops

    @functools.cached_property
    def _spelled(self) -> Spelled:
        return Spelled(self._body)

    @functools.cached_property
    def _flags(self) -> set[Value]:
        """The floats that are booleans, or 1 less some integers, or are combined from such."""
        flags: set[Value] = set()
        for op in self._body.walk():
            if not op.is_known or len(op.outputs) != 1:
                continue
            complemented = _complemented(op.output)
            if complemented is not None:
                is_flag = complemented in flags or not is_float(_stripped(complemented).dtype)
            elif rearranges(op) or op.kind in ("mul", "maximum", "minimum"):
                operands = [value for value in op.operands(Role.DATA) if _number(value) not in (0, 1, -1)]
                is_flag = all(value in flags or value.dtype == "bool" for value in operands)
            else:
                is_flag = False
            if is_flag:
                flags.add(op.output)
        return flags

    @functools.cached_property
    def _exponents(self) -> set[Value]:
        """What is added to the scores of a softmax. Here the repair changes no result that was a number."""
        ends = [value for op in self._ops() if op.kind in _EXPONENTS for value in op.many(_EXPONENTS[op.kind])]
        return self._leading_to(ends, lambda op: rearranges(op) or op.has(Trait.ARITHMETIC | Trait.PICKS))

    @functools.cached_property
    def _summands(self) -> set[Value]:
        """What is added to a computed tensor, or taken from one."""
        sums = [op for op in self._ops() if op.kind in ("add", "sub")]
        ends = [value for op in sums if not any(x in self._spelled for x in op.operands()) for value in op.operands()]
        return self._leading_to(ends, lambda op: _only_rearranges(op) or _negates(op))

    @functools.cached_property
    def _used_as_numbers(self) -> set[Value]:
        """A program that only tests a product, or selects from it, may expect its NaNs."""
        users = [op for op in self._ops() if not (rearranges(op) or op.has(Trait.COMPARES))]
        ends = [value for op in users for value in op.operands()]
        return self._leading_to(ends + self._body.outputs, _only_rearranges)

    def _ops(self) -> Iterable[Op]:
        return (op for op in self._body.walk() if op.is_known)

    def _leading_to(self, ends: list[Value], passes: Callable[[Op], bool]) -> set[Value]:
        """The values from which one of `ends` is reached through such ops alone."""
        passed_in = passed_between_blocks(self._body)
        reached: set[Value] = set()
        while ends:
            value = ends.pop()
            if value not in reached:
                reached.add(value)
                ends += passed_in.get(value, ())
                if value.op is not None and passes(value.op):
                    ends += value.op.operands(Role.DATA)
        return reached


def _only_rearranges(op: Op) -> bool:
    return rearranges(op) and op.kind != "select"


def _negates(op: Op) -> bool:
    if op.kind == "sub":
        return _number(op["x"]) == 0
    return op.kind == "mul" and -1 in map(_number, op.operands())


def _stripped(value: Value) -> Value:
    """What it is, before any casts, reshapes and other moves of one tensor."""
    while value.op is not None and rearranges(value.op) and "x" in value.op.inputs:
        value = value.op["x"]
    return value


def _number(value: Value) -> float | None:
    """The one number that fills a constant."""
    value = _stripped(value)
    if value.op is not None and value.op.has(Trait.SIZES_ONLY):
        return value.op.settings.get("value")
    if not isinstance(value.constant, Immediate) or value.tensor.size != 1 or value.dtype == "string":
        return None
    return float(value.constant.values.item())


def _complemented(value: Value) -> Value | None:
    """The x of 1 - x, x - 1 or x + -1."""
    op = value.op
    if op is None or op.kind not in ("sub", "add"):
        return None
    one = 1 if op.kind == "sub" else -1
    for constant, other in ((op["x"], op["y"]), (op["y"], op["x"])):
        if _number(constant) == one:
            return other
    return None
