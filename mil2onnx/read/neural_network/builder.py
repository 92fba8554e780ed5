"""The builder that layers are translated with.

Every blob holds floats, as in Core ML. `integers` and `booleans` give a blob's value for use as sizes, indices or a
condition.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...errors import UnsupportedError
from ...mil import limits
from ...mil.build import Builder
from ...mil.ir import Value
from ...mil.sizes import Outline
from ...mil.trace import producer, source_of
from ...mil.traits import Role, Trait
from ...mil.types import IOS16, is_float
from ..context import Mapped
from ..declared_types import checked_tensor_type
from .known import LONGEST, Known
from .problems import need

# The last opset in which gathers take negative indices, and suppression has the layout of the layer.
OPSET = IOS16

Size: TypeAlias = int | Value  # a computed one is an int32 vector of one element

_KEEP_WHOLE_NUMBERS = ("add", "sub", "mul", "floor_div", "maximum", "minimum")
_ROUNDINGS = ("cast", "ceil", "floor", "round")
_LONGEST_CHAIN = 24  # of ops that are done again in integers


class LayerBuilder(Builder):
    def __init__(self, known: Known, mapped: Sequence[Mapped]) -> None:
        super().__init__(OPSET)
        self.known, self.mapped = known, mapped
        self.output_count = 1  # of the layer that is being translated

    def op(self, kind: str, /, **arguments: Any) -> Value:
        result = super().op(kind, **arguments)
        need(
            all(size is None or size >= 0 for size in result.outline),
            f"{kind} gives the negative size of {result.type}",
        )
        checked_tensor_type(result.dtype, result.outline)
        self.known.note(self.ops[-1])
        return result

    def binary(self, kind: str, x: Value | Any, y: Value | Any) -> Value:
        return self.op(kind, x=x, y=y)

    # Element types

    def cast(self, x: Value, dtype: str) -> Value:
        return x if x.dtype == dtype else self.op("cast", x=x, dtype=dtype)

    def booleans(self, x: Value) -> Value:
        return self.comparison_of(x) or self.binary("not_equal", x, 0.0)

    @staticmethod
    def comparison_of(x: Value) -> Value | None:
        """The booleans that a blob is a copy of, if any."""
        cast = producer(source_of(x, "identity"), "cast")
        return cast["x"] if cast and cast["x"].dtype == "bool" else None

    def integers(self, x: Value) -> Value:
        elements = self.known.fully(x)
        if elements is not None:
            return self.const(_clamped(elements))
        return self.whole_numbers(x) or self.cast(x, "int32")

    def whole_numbers(self, x: Value) -> Value | None:
        """`x` as integers, if it is sure to hold whole numbers.

        The arithmetic that leads to it is done again in integers, which stay exact when floats are computed in fp16.
        """
        return self._in_integers(x, {}, _LONGEST_CHAIN)

    def _in_integers(self, x: Value, visited: dict[Value, Value | None], depth: int) -> Value | None:
        if x not in visited:
            visited[x] = self._rebuilt(x, visited, depth) if is_float(x.dtype) else self.cast(x, "int32")
        return visited[x]

    def _rebuilt(self, x: Value, visited: dict[Value, Value | None], depth: int) -> Value | None:
        elements, op = self.known.fully(x), x.op
        if elements is not None:
            return self.const(_clamped(elements)) if (_clamped(elements) == elements).all() else None
        if op is None or depth == 0:
            return None
        if op.kind in _ROUNDINGS:
            return self._in_integers(op["x"], visited, depth - 1)
        only_moves = op.has(Trait.MOVES) and len(op.outputs) == 1 and "constant_val" not in op.settings
        if not only_moves and op.kind not in _KEEP_WHOLE_NUMBERS:
            return None
        replacements = {}
        for operand in op.operands(Role.DATA):
            replacement = self._in_integers(operand, visited, depth - 1)
            if replacement is None:
                return None
            replacements[operand] = replacement
        arguments = dict(op.settings)
        for name in op.inputs:
            operands = [replacements.get(operand, operand) for operand in op.many(name)]
            arguments[name] = operands if op.schema.parameters[name].is_variadic else operands[0]
        return self.op(op.kind, result_shape=x.shape, **arguments)

    # Sizes

    def size(self, x: Value, axis: int) -> Size:
        size = x.outline[self.axis(x, axis)]
        return self.entry(self.op("shape", x=x), axis) if size is None else size

    def sizes(self, x: Value) -> list[Size]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def entry(self, vector: Value, index: int) -> Value:
        return self.op("gather", x=vector, indices=[index])

    def entries(self, blob: Value) -> list[Size]:
        """The sizes, counts or positions that a blob lists."""
        if not blob.tensor.is_static:
            problem = f"'{blob.name}' lists sizes or positions, and its length is unknown until run time"
            raise UnsupportedError(problem, hint="export the network again with inputs of a fixed rank")
        need(blob.tensor.size <= LONGEST, f"{blob!r} is too long to list sizes or positions")
        vector = self.reshape(self.integers(blob), [blob.tensor.size])
        elements = self.known.partly(vector)
        return [self.entry(vector, n) if np.isnan(size) else int(_clamped(size)) for n, size in enumerate(elements)]

    def single(self, blob: Value) -> Size:
        entries = self.entries(blob)
        need(len(entries) == 1, f"{blob!r} must hold one number")
        return entries[0]

    def vector(self, sizes: Sequence[Size]) -> Value:
        """Numbers beyond int32 are clamped: exporters write them for 'to the end'."""
        if all(isinstance(size, int) for size in sizes):
            return self.const(_clamped(sizes))
        parts = [self.const(_clamped([size])) if isinstance(size, int) else size for size in sizes]
        return parts[0] if len(parts) == 1 else self.op("concat", values=parts, axis=0)

    def shape_arguments(self, sizes: Sequence[Size]) -> dict[str, Any]:
        """For an op that makes a tensor of these sizes."""
        checked_tensor_type("fp32", dims_of(sizes))
        return {"shape": self.vector(sizes), "result_shape": dims_of(sizes)}

    def fill(self, sizes: Sequence[Size], value: float) -> Value:
        return self.op("fill", value=float(value), **self.shape_arguments(sizes))

    # Axes

    @staticmethod
    def axis(x: Value, axis: int) -> int:
        """Counted from the front."""
        need(-x.rank <= axis < x.rank, f"{x!r} has no axis {axis}")
        return axis % x.rank

    def reshape(self, x: Value, sizes: Sequence[Size]) -> Value:
        """One size may be -1."""
        if tuple(sizes) == x.shape:
            return x
        shape = [None if size == -1 else size for size in dims_of(sizes)]
        checked_tensor_type("fp32", tuple(shape))
        if 0 in shape:  # MIL's reshape would take it to mean the size of the input
            return self.cast(self.fill([0 if size == -1 else size for size in sizes], 0), x.dtype)
        if shape.count(None) == 1:
            sizes = [-1 if size is None else size for size in shape]
        return self.op("reshape", x=x, shape=self.vector(sizes), result_shape=shape)

    def expand(self, x: Value, axes: Sequence[int]) -> Value:
        return self.op("expand_dims", x=x, axes=tuple(axes)) if axes else x

    def squeeze(self, x: Value, axes: Sequence[int]) -> Value:
        return self.op("squeeze", x=x, axes=tuple(axes)) if axes else x

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        return x if list(perm) == list(range(x.rank)) else self.op("transpose", x=x, perm=tuple(perm))

    def with_rank(self, x: Value, rank: int) -> Value:
        """With leading axes of size 1, as broadcasting sees it."""
        return self.expand(x, range(rank - x.rank))

    def without_sequence(self, x: Value) -> Value:
        """A blob of rank 5 as it is held between the older layers: of rank 4, if it has a single step."""
        return self.squeeze(x, [0]) if x.rank == 5 and x.shape[0] == 1 else x

    def on_images(self, x: Value, apply: Callable[[Value], Value]) -> Value:
        """Applies an op that takes [batch, channels, height, width]. All the axes before those three are a batch."""
        need(x.rank >= 3, f"{x!r} needs channels, a height and a width")
        if x.rank == 4:
            return apply(x)
        if x.rank == 3:
            return self.squeeze(apply(self.expand(x, [0])), [0])
        if x.rank == 5 and 1 in x.shape[:2]:
            unit_axis = x.shape.index(1)
            return self.expand(apply(self.squeeze(x, [unit_axis])), [unit_axis])
        sizes = self.sizes(x)
        result = apply(self.reshape(x, [-1, *sizes[-3:]]))
        return self.reshape(result, sizes[:-3] + self.sizes(result)[1:])

    def take(self, x: Value, axis: int, start: Size, count: Size) -> Value:
        """`count` elements along one axis."""
        axis = self.axis(x, axis)
        begin = [start if index == axis else 0 for index in range(x.rank)]
        sizes = [count if index == axis else -1 for index in range(x.rank)]
        shape = list(x.outline)
        shape[axis] = count if isinstance(count, int) and count >= 0 else None
        return self.op("slice_by_size", x=x, begin=self.vector(begin), size=self.vector(sizes), result_shape=shape)


def dims_of(sizes: Sequence[Size]) -> Outline:
    return tuple(size if isinstance(size, int) else None for size in sizes)


def _clamped(numbers: Any) -> Any:
    return np.clip(np.asarray(numbers, np.float64), -limits.MAX_DIMENSION, limits.MAX_DIMENSION).astype(np.int32)
