"""The builder that rewrites use. Each shorthand adds nothing when there is nothing to do."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ...mil.build import Builder
from ...mil.constants import Constant, Immediate
from ...mil.ir import Block, Op, Value
from ...mil.sizes import Dim, Shape, outline_of
from ...mil.trace import producer, source_of
from ...mil.traits import Trait
from ...mil.types import IOS18, TensorType, with_new_sizes
from ...options import Options
from ...weights import algebra
from .axes import is_pinned, perm_of, swapped_order

_MOST_COMPARED = 16  # elements up to which equal constants are found by their contents


class PassBuilder(Builder):
    def __init__(self, options: Options) -> None:
        super().__init__(IOS18)
        self.options = options
        self._shared: dict[Hashable, Value] = {}

    def start(self, op: Op) -> None:
        """Begin a replacement for `op`, from which the new ops take their place and their origin."""
        self.opset, self.where, self.ops = op.opset, op.where, []
        self.origin = op.output.source_name if op.outputs else op.kind

    def const(self, values: Constant | Any, name: str = "") -> Value:
        """Equal small constants are one value, so that ops on them can be shared."""
        return self.interned(super().const(values, name))

    def interned(self, value: Value) -> Value:
        constant = value.constant
        if isinstance(constant, Immediate) and constant.values.size <= _MOST_COMPARED and value.dtype != "string":
            return self._shared.setdefault((constant.type, constant.values.tobytes()), value)
        return self._shared.setdefault(constant, value)

    def again(self, op: Op, result_shape: Shape | None = None, /, **changes: Any) -> Value:
        """An op like `op`, which has one result, with some other arguments. By default that result's shape stays."""
        (result,) = self.again_all(op, [op.output.shape if result_shape is None else result_shape], **changes)
        return result

    def again_all(self, op: Op, result_shapes: Sequence[Shape], /, **changes: Any) -> list[Value]:
        types = [TensorType(value.dtype, shape) for value, shape in zip(op.outputs, result_shapes, strict=True)]
        results = [self.value(type, op.kind) for type in types]
        return self.define(op.kind, results, **(op.inputs | op.settings | changes)).outputs

    def binary(self, kind: str, x: Value, y: Value | Any) -> Value:
        return self.op(kind, x=x, y=y)

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        order = tuple(perm)
        if earlier := producer(x, "transpose"):
            first = perm_of(earlier)
            x, order = earlier["x"], tuple(first[axis] for axis in order)
        if order == tuple(range(x.rank)):
            return x
        if x.constant is not None:
            return self.const(algebra.transpose(x.constant, order), x.name)
        return self.op("transpose", x=x, perm=order)

    def swapped(self, x: Value) -> Value:
        """The last two axes exchanged."""
        return self.transpose(x, swapped_order(x.rank))

    def reshape(self, x: Value, sizes: Sequence[Dim | None]) -> Value:
        """At most one size is unknown, and none is zero."""
        shape = outline_of(sizes)
        x = source_of(x, Trait.RESHAPES, only=lambda view: view.output.outline != shape)
        if shape == x.outline:
            return x
        if x.constant is not None and None not in shape:
            return self.const(algebra.reshape(x.constant, TensorType.of(x.dtype, shape).dims), x.name)
        return self.op("reshape", x=x, shape=np.array([size or -1 for size in shape], np.int32), result_shape=shape)

    def expand(self, x: Value, axes: Sequence[int]) -> Value:
        """New axes of size 1, at these places in the result."""
        if not axes:
            return x
        shape = list(x.outline)
        for axis in sorted(axes):
            shape.insert(axis, 1)
        if None in shape or 0 in shape:
            return self.op("expand_dims", x=x, axes=tuple(axes))
        return self.reshape(x, shape)

    def with_rank(self, x: Value, rank: int) -> Value:
        """With more or fewer leading axes of size 1."""
        if x.rank <= rank:
            return self.expand(x, range(rank - x.rank))
        shape = x.shape[x.rank - rank :]
        return self.reshape(x, shape) if is_pinned(shape) else self.op("squeeze", x=x, axes=list(range(x.rank - rank)))

    def size_of(self, x: Value, axis: int) -> Value:
        """One size, as a vector of one element."""
        return self.op("slice_by_size", x=self.op("shape", x=x), begin=[axis], size=[1])

    def matmul(self, x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False) -> Value:
        return self.op("matmul", x=x, y=y, transpose_x=transpose_x, transpose_y=transpose_y)

    def linear(self, x: Value, weight: Value, bias: Value | None = None) -> Value:
        return self.op("linear", x=x, weight=weight, bias=bias)

    def choose(self, pred: Value, if_true: Value, if_false: Value) -> Value:
        """A cond with empty blocks. `branches.sink` then moves each side's ops into its block."""
        blocks = [Block([], [], [if_true]), Block([], [], [if_false])]
        return self.define("cond", [self.value(with_new_sizes(if_true.type), "cond")], blocks, pred=pred).output
