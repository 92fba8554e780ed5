"""Finds the constants that hold an infinity, however they are spelled, and rebuilds them with a finite number."""

import math
from collections.abc import Container

import numpy as np

from ....errors import Error
from ....mil.build import Builder
from ....mil.constants import Constant
from ....mil.ir import Block, Op, Value
from ....mil.levels import rearranges
from ....mil.traits import Role, Trait
from ....mil.types import NARROW_FLOATS, TensorType, is_float

# It swallows any score that is added to it, as the original did, so a row that is wholly masked gets equal weights.
# Unlike the largest fp32 number, it can be added to itself.
LARGE = 1e30
_MOST_ELEMENTS = 1 << 26  # a mask for 8,192 tokens; a larger constant is a weight, and is not read
_CHUNK = 1 << 22


def _is_leaf(value: Value) -> bool:
    return value.op is None or value.op.has(Trait.SIZES_ONLY | Trait.DECOMPRESSES)


class Spelled:
    """The floats that are made of constants and fills alone. An input may still decide their shape and order."""

    def __init__(self, body: Block) -> None:
        self._positions: dict[Op, int] = {}
        self._ranges: dict[Constant, tuple[float, float]] = {}
        self._sizes: dict[Value, float] = {}
        self._zeros: dict[Value, bool] = {}
        for position, op in enumerate(body.walk()):
            if len(op.outputs) == 1 and self._spells(op):
                self._positions[op] = position

    def __contains__(self, value: Value) -> bool:
        return is_float(value.dtype) and (value.constant is not None or value.op in self._positions)

    def _spells(self, op: Op) -> bool:
        if not (op.is_known and isinstance(op.output.type, TensorType)):
            return False
        if _is_leaf(op.output):
            return True
        is_simple = rearranges(op) or op.has(Trait.ARITHMETIC)
        return is_simple and all(operand in self for operand in op.operands(Role.DATA))

    def _steps(self, value: Value, done: Container[Value]) -> list[Value]:
        """What a value is made of, each after its own operands, and the value itself last. None of it is `done`."""
        reached: dict[Value, None] = {}
        pending = [value]
        while pending:
            step = pending.pop()
            if step not in reached and step not in done:
                reached[step] = None
                if step.op is not None and not _is_leaf(step):
                    pending += step.op.operands(Role.DATA)
        return sorted(reached, key=lambda step: -1 if step.op is None else self._positions[step.op])

    def has_infinity(self, value: Value) -> bool:
        """Whether one is stored in it, or arises where a large number is rounded to fp16."""
        for step in self._steps(value, self._sizes):
            size = self._leaf_range(step)[1] if _is_leaf(step) else self._largest_result(step, self._sizes)
            overflows = step.dtype in NARROW_FLOATS and size > NARROW_FLOATS[step.dtype].largest
            self._sizes[step] = math.inf if overflows else size
        return self._sizes[value] == math.inf

    def may_have_zero(self, value: Value) -> bool:
        for step in self._steps(value, self._zeros):
            if step.op is None or _is_leaf(step):
                self._zeros[step] = self._leaf_range(step)[0] == 0
            else:
                makes_zeros = step.op.kind in ("add", "sub", "band_part", "pad")
                self._zeros[step] = makes_zeros or any(self._zeros[operand] for operand in step.op.operands(Role.DATA))
        return self._zeros[value]

    def _largest_result(self, value: Value, sizes: dict[Value, float]) -> float:
        op = value.op
        assert op is not None
        operand_sizes = [sizes[operand] for operand in op.operands(Role.DATA)]
        if op.kind == "mul":
            return 0.0 if 0 in operand_sizes else math.prod(operand_sizes)
        if op.kind == "real_div":
            divisor = self._leaf_range(op["y"])[0] if _is_leaf(op["y"]) else 1.0
            return sizes[op["x"]] / divisor if divisor else math.inf
        return max(*operand_sizes, abs(op.settings.get("constant_val", 0.0)))

    def _leaf_range(self, leaf: Value) -> tuple[float, float]:
        """The least and the greatest size of its elements."""
        if leaf.constant is not None:
            if leaf.constant not in self._ranges:
                self._ranges[leaf.constant] = _size_range(leaf.constant)
            return self._ranges[leaf.constant]
        assert leaf.op is not None
        if leaf.op.has(Trait.DECOMPRESSES):
            parts = [part for part in leaf.op.operands() if part in self]
            return 0.0, max((self._leaf_range(part)[1] for part in parts if _is_leaf(part)), default=0.0)
        size = abs(leaf.op.settings["value"])
        return size, size

    def finite(self, builder: Builder, value: Value, copies: dict[Value, Value]) -> Value:
        """The value in fp32, with `LARGE` for each infinity. The original stays, as other ops may mean it.

        The infinity is replaced where it is stored, because a triangle is cut from a fill by subtracting the rest.
        `copies` has the steps that were rebuilt before in this block, and gains the new ones.
        """
        for step in self._steps(value, copies):
            if step.op is None or _is_leaf(step):
                copies[step] = _bounded(builder, in_fp32(builder, step))
            elif step.op.kind == "cast":
                copies[step] = copies[step.op["x"]]
            else:
                copies[step] = _copied(builder, step.op, copies)
        return copies[value] if _is_leaf(value) else _bounded(builder, copies[value])


def in_fp32(builder: Builder, x: Value) -> Value:
    return x if x.dtype == "fp32" else builder.op("cast", x=x, dtype="fp32")


def _bounded(builder: Builder, x: Value) -> Value:
    # An op and not a new constant: `mil/rounding` would take a large constant for a mask that is meant to overflow.
    return builder.op("clip", x=x, alpha=-LARGE, beta=LARGE)


def _copied(builder: Builder, op: Op, copies: dict[Value, Value]) -> Value:
    result = builder.value(TensorType("fp32", op.output.shape), op.kind)
    copy = builder.define(op.kind, [result], **op.inputs, **op.settings)
    copy.substitute(copies)
    return result


def _size_range(constant: Constant) -> tuple[float, float]:
    """One that cannot be read counts as ones. Whoever needs its weights will say what is wrong with them."""
    count = constant.type.size
    if not 0 < count <= _MOST_ELEMENTS:
        return 1.0, 1.0
    least, greatest = math.inf, 0.0
    for start in range(0, count, _CHUNK):
        try:
            sizes = np.abs(constant.flat(start, min(start + _CHUNK, count)).astype(np.float32))
        except Error:
            return 1.0, 1.0
        least = float(np.fmin.reduce(sizes, initial=least))
        greatest = float(np.fmax.reduce(sizes, initial=greatest))
    return least, greatest
