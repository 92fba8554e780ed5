"""Makes ops for a rewrite. Each method adds nothing when there is nothing to do, and works out the result's type."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ..mil.constants import Constant, Immediate
from ..mil.ir import Block, Op, Origin, Value
from ..mil.ops import SCHEMAS
from ..mil.schema import REQUIRED
from ..mil.types import IOS18, Shape, TensorType, Type
from ..options import Options
from ..weights import algebra
from .axes import broadcast, perm_of, swapped_order


class Builder:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.made: list[Op] = []
        self.at = Op("", {}, {}, [], IOS18)  # the op being rewritten, which new ops take their place and name from
        self._shared: dict[Hashable, Value] = {}

    @property
    def _origin(self) -> Origin:
        return Origin(self.at.output.source_name if self.at.outputs else self.at.kind)

    def _name(self, kind: str) -> str:
        return f"{self._origin.name}/{kind}"

    def const(self, given: Constant | Any, name: str = "") -> Value:
        """Equal small constants are one value, so that ops on them can be shared."""
        constant = given if isinstance(given, Constant) else Immediate(_narrowed(np.asarray(given)))
        value = Value(name or self._name("const"), constant.type, constant)
        return self.interned(value)

    def interned(self, value: Value) -> Value:
        constant = value.constant
        if isinstance(constant, Immediate) and constant.values.size <= 16 and constant.type.dtype != "string":
            return self._shared.setdefault((constant.type, constant.values.tobytes()), value)
        return self._shared.setdefault(constant, value)

    def ops(self, kind: str, types: Sequence[Type], **arguments: Any) -> list[Value]:
        """An op with several results. An operand may be given as numbers, and None leaves it out."""
        inputs: dict[str, Any] = {}
        settings = {}
        for name, parameter in SCHEMAS[kind].parameters.items():
            given = arguments.pop(name, None)
            if parameter.is_setting:
                given = parameter.default if given is None and parameter.default is not REQUIRED else given
                settings[name] = tuple(given) if isinstance(given, list) else given
            elif given is not None:
                is_value = isinstance(given, Value)
                inputs[name] = given if is_value else tuple(given) if parameter.is_variadic else self.const(given)
        assert not arguments, arguments
        outputs = [Value(self._name(kind), type, origin=self._origin) for type in types]
        self.made.append(Op(kind, inputs, settings, outputs, self.at.opset, where=self.at.where))
        return outputs

    def op(self, kind: str, like: Value, result: Sequence[int | None] | None = None, /, **arguments: Any) -> Value:
        """The result has the element type of `like`, and its shape too unless another is given."""
        return self.ops(kind, [TensorType(like.dtype, like.shape if result is None else tuple(result))], **arguments)[0]

    def again(self, op: Op, shapes: Sequence[Shape], /, **changes: Any) -> list[Value]:
        """An op like `op`, with other arguments."""
        types = [TensorType(value.dtype, shape) for value, shape in zip(op.outputs, shapes, strict=True)]
        return self.ops(op.kind, types, **{**op.inputs, **op.settings, **changes})

    def binary(self, kind: str, x: Value, y: Value | Any) -> Value:
        y = y if isinstance(y, Value) else self.const(y)
        return self.op(kind, x, broadcast(x.shape, y.shape), x=x, y=y)

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        order = tuple(perm)
        if x.op is not None and x.op.kind == "transpose":
            first = perm_of(x.op)
            x, order = x.op["x"], tuple(first[axis] for axis in order)
        if order == tuple(range(x.rank)):
            return x
        if x.constant is not None:
            return self.const(algebra.transpose(x.constant, order), x.name)
        return self.op("transpose", x, [x.shape[axis] for axis in order], x=x, perm=order)

    def reshape(self, x: Value, sizes: Sequence[int | None]) -> Value:
        """At most one size is unknown, and none is zero."""
        shape = tuple(sizes)
        while x.op is not None and x.op.kind in RESHAPES and shape != x.shape:
            x = x.op["x"]
        if shape == x.shape:
            return x
        if x.constant is not None and None not in shape:
            return self.const(algebra.reshape(x.constant, TensorType(x.dtype, shape).dims), x.name)
        return self.op("reshape", x, shape, x=x, shape=np.array([size or -1 for size in shape], np.int32))

    def expand(self, x: Value, axes: Sequence[int]) -> Value:
        """New axes of size 1, at these places in the result."""
        shape = list(x.shape)
        for axis in sorted(axes):
            shape.insert(axis, 1)
        if not axes or (None not in shape and 0 not in shape):
            return self.reshape(x, shape) if axes else x
        return self.op("expand_dims", x, shape, x=x, axes=tuple(axes))

    def with_rank(self, x: Value, rank: int) -> Value:
        """As broadcasting sees it."""
        return self.expand(x, range(rank - x.rank))

    def matmul(self, x: Value, y: Value, transpose_x: bool = False, transpose_y: bool = False) -> Value:
        """Of operands with two axes or more."""
        rows, columns = x.shape[-1 if transpose_x else -2], y.shape[-2 if transpose_y else -1]
        shape = (*broadcast(x.shape[:-2], y.shape[:-2]), rows, columns)
        return self.op("matmul", x, shape, x=x, y=y, transpose_x=transpose_x, transpose_y=transpose_y)

    def linear(self, x: Value, weight: Value, bias: Value | None = None) -> Value:
        return self.op("linear", x, (*x.shape[:-1], weight.shape[0]), x=x, weight=weight, bias=bias)

    def choose(self, pred: Value, if_true: Value, if_false: Value) -> Value:
        """A cond with empty blocks. `branches.fill` then moves each side's ops into its block."""
        result = self.op("cond", if_true, pred=pred)
        self.made[-1].blocks = [Block([], [], [if_true]), Block([], [], [if_false])]
        return result

    def swapped(self, x: Value) -> Value:
        return self.transpose(x, swapped_order(x.rank))


# Ops that only relabel the sizes of a tensor's axes.
RESHAPES = frozenset({"reshape", "expand_dims", "squeeze", "flatten2d", "reshape_like"})


def _narrowed(values: Any) -> Any:
    return values.astype({"float64": np.float32, "int64": np.int32}.get(values.dtype.name, values.dtype), copy=False)
