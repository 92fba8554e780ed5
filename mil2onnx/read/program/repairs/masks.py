"""Repairs a mask that is multiplied by an infinity.

PyTorch code writes `(1 - mask) * finfo.min`. In fp16 the factor becomes infinite, and each 0 of the mask gives NaN.
"""

import functools

from ....mil.build import Builder
from ....mil.dataflow import leading_to
from ....mil.ir import Block, Function, Op, Value
from ....mil.levels import Levels, rearranges
from ....mil.traits import Role, Trait
from ....mil.types import is_float
from .infinities import Spelled, in_fp32
from .nans import NanPaths

# The operand in which each takes a large negative number and minus infinity alike.
_EXPONENTS = {"softmax": "x", "reduce_log_sum_exp": "x", "exp": "x", "scaled_dot_product_attention": "attn_mask"}


def make_masks_finite(function: Function) -> list[Op]:
    """mul(mask, infinity)  ->  the same in fp32, with a large number in place of the infinity"""
    body = function.body
    spelled = Spelled(body)
    finder = _SlipFinder(body, spelled)
    slips = {op: slip for op in body.walk() if (slip := finder.slip(op))}
    results: dict[Op, Value] = {}
    for block in body.blocks():
        ops: list[Op] = []
        copies: dict[Value, Value] = {}
        for op in block.ops:
            if op in slips:
                mask, factor = slips[op]
                builder = Builder(op.opset, op.where, op.output.source_name)
                results[op] = builder.op("mul", x=in_fp32(builder, mask), y=spelled.finite(builder, factor, copies))
                ops += builder.ops
            ops.append(op)
        block.ops = ops
    # Last, as one product may be part of another's factor. Neither engine rounds this cast.
    for op, finite in results.items():
        op.kind, op.inputs, op.settings = "cast", {"x": finite}, {"dtype": op.output.dtype}
    return list(slips)


class _SlipFinder:
    """For one function. What it needs to know of the whole is worked out once, and only if a product asks."""

    def __init__(self, body: Block, spelled: Spelled) -> None:
        self._body, self._spelled = body, spelled
        self._ops = [op for op in body.walk() if op.is_known]

    def slip(self, op: Op) -> tuple[Value, Value] | None:
        """The mask and the infinite factor, if the op is such a product."""
        if op.kind == "mul" and is_float(op.output.dtype):
            for mask, factor in ((op["x"], op["y"]), (op["y"], op["x"])):
                if self._is_slip(op.output, mask, factor):
                    return mask, factor
        return None

    def _is_slip(self, product: Value, mask: Value, factor: Value) -> bool:
        if factor not in self._spelled or not self._is_mask(product, mask):
            return False
        if product not in self._nans.spoiling or product in self._nans.tested:
            return False  # the program deals with the NaNs itself
        if not self._spelled.has_infinity(factor):  # late, as it reads weights
            return False
        return mask not in self._spelled or (self._spelled.may_have_zero(mask) and not self._spelled.has_infinity(mask))

    def _is_mask(self, product: Value, mask: Value) -> bool:
        """Other products with an infinity have a meaning, such as the sign of a number."""
        if (levels := self._levels.of(mask)) is not None:
            return 0 in levels
        source = self._nans.source(mask)
        if source.op is not None and self._levels.complemented(source.op) is not None and product in self._summands:
            return True
        # It may have no zero, and then the program is right. So the repair must change no result that was a number.
        is_one_number = all(size == 1 for size in source.shape)
        is_only_an_exponent = product in self._exponents and product not in self._other_than_exponents
        return is_only_an_exponent and not is_one_number and product not in self._nans.tested_at_all

    @functools.cached_property
    def _levels(self) -> Levels:
        return Levels(self._body)

    @functools.cached_property
    def _nans(self) -> NanPaths:
        return NanPaths(self._body, self._levels)

    @functools.cached_property
    def _exponents(self) -> set[Value]:
        """What is added to the scores of a softmax."""
        return leading_to(self._body, [value for op in self._ops for value in _exponents_of(op)], _terms_of)

    @functools.cached_property
    def _other_than_exponents(self) -> set[Value]:
        """Where a large number would show in place of an infinity. An fp16 output is infinite either way."""
        ends = [value for value in self._body.outputs if value.dtype != "fp16"]
        for op in self._ops:
            if not op.has(Trait.BRANCHES | Trait.SIZES_ONLY):
                alike = {*_exponents_of(op), *_terms_of(op)}
                ends += [value for value in op.operands() if value not in alike]
        return leading_to(self._body, ends, _terms_of)

    @functools.cached_property
    def _summands(self) -> set[Value]:
        """What is added to a computed tensor, or taken from one."""
        sums = [op for op in self._ops if op.kind in ("add", "sub")]
        ends = [value for op in sums if not any(x in self._spelled for x in op.operands()) for value in op.operands()]
        return leading_to(self._body, ends, lambda op: op.operands(Role.DATA) if self._keeps_sizes(op) else [])

    def _keeps_sizes(self, op: Op) -> bool:
        """Whether it only moves or negates its operands."""
        if op.kind == "sub":
            return self._levels.number(op["x"]) == 0
        if op.kind == "mul":
            return -1 in map(self._levels.number, op.operands())
        return rearranges(op)


def _exponents_of(op: Op) -> tuple[Value, ...]:
    return op.many(_EXPONENTS[op.kind]) if op.kind in _EXPONENTS else ()


def _terms_of(op: Op) -> list[Value]:
    """The operands that are still huge in the result, if they are huge."""
    if op.kind == "real_div":
        return [op["x"]]
    is_passed_on = rearranges(op) or op.has(Trait.ARITHMETIC | Trait.PICKS)
    return op.operands(Role.DATA) if is_passed_on and is_float(op.output.dtype) else []
