"""How the examples of a value are held, and the builder that rules use.

"Axes" are always those of the source's value, for one example.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ..mil.build import Builder
from ..mil.ir import Block, Op, Value
from ..mil.sizes import Dim, Shape
from ..mil.types import TensorType

Axes: TypeAlias = tuple[int, ...]
# One element of a list of sizes or positions: a number, or an int32 tensor of shape [1].
Entry: TypeAlias = int | Value


@dataclass(frozen=True)
class Examples:
    """A tensor with the examples on its first axis, and then the value's `axes`, in order.

    The value's other axes have size 1, and so has an axis of the tensor that stands for None. So [1, C, H, W] is held
    as [examples, C, H, W], and adding or removing an axis of size 1 costs nothing until an op needs that.
    """

    tensor: Value
    axes: tuple[int | None, ...]

    def renumbered(self, numbers: dict[int, int]) -> "Examples":
        """As the examples of a value with the same elements. The axes that `numbers` leaves out have size 1."""
        return Examples(self.tensor, tuple(None if axis is None else numbers.get(axis) for axis in self.axes))

    def shifted(self, by: int) -> "Examples":
        return self.renumbered({axis: axis + by for axis in self.axes if axis is not None})


def every_axis(value: Value) -> Axes:
    return tuple(range(value.rank))


def outer_axes(shape: Shape) -> Axes:
    """Those that follow the examples in an input or an output: the examples take the place of a leading 1."""
    return tuple(range(1 if shape[:1] == (1,) else 0, len(shape)))


def place(axis: int, axes: Axes) -> int:
    """Where one of these axes is in the tensor that holds them."""
    return 1 + axes.index(axis)


class BatchBuilder(Builder):
    def __init__(self, opset: int, size: Dim, varying: set[Value]) -> None:
        super().__init__(opset)
        self.size = size  # the number of examples
        self.count: Entry = size or 0  # the same number, or the tensor that has it
        self.varying = varying
        self.examples: dict[Value, Examples] = {}  # by the source's value

    def start(self, op: Op) -> None:
        """The ops that follow take their place and their origin from `op`."""
        self.opset, self.where = op.opset, op.where
        self.origin = op.output.source_name if op.outputs else op.kind

    def block(self, block: Block) -> None:
        """Appends the batched ops of a nested block."""
        raise NotImplementedError

    # Forms of a value

    def axes(self, *values: Value, also: Iterable[int] = ()) -> Axes:
        """The axes to hold for an op on these values, aligned at the right: those held already, and those needed."""
        rank = max(value.rank for value in values)
        axes = set(also)
        for value in values:
            held = self.examples[value].axes if value in self.examples else ()
            own = (axis for axis, size in enumerate(value.shape) if size != 1 or axis in held)
            axes.update(axis + rank - value.rank for axis in own)
        return tuple(sorted(axes))

    def held(self, value: Value, axes: Sequence[int]) -> Value:
        """The tensor [examples, *axes]. A value that all examples share is repeated."""
        if value in self.examples:
            return self.view(self.examples[value], axes)
        one_example = self.view(self._one_example(value), axes)
        repeats = self.vector([self.count, *[1] * len(axes)])
        return self.op("tile", x=one_example, reps=repeats, result_shape=(self.size, *one_example.shape[1:]))

    def whole(self, value: Value) -> Value:
        return self.held(value, every_axis(value))

    def broadcasting(self, value: Value, axes: Axes, rank: int) -> Value:
        """An operand that broadcasts to a value of that rank, in a form that broadcasts to [examples, *axes]."""
        shift = rank - value.rank
        if value in self.examples:
            return self.view(self.examples[value].shifted(shift), axes)
        dropped = [axis for axis in range(value.rank) if axis + shift not in axes]
        if dropped == list(range(len(dropped))) and value.rank <= 1 + len(axes):
            return value
        return self.op("squeeze", x=value, axes=dropped)

    def _one_example(self, value: Value) -> Examples:
        if value.shape[:1] == (1,):
            return Examples(value, outer_axes(value.shape))
        return Examples(self.op("expand_dims", x=value, axes=[0]), every_axis(value))

    def view(self, examples: Examples, axes: Sequence[int | None]) -> Value:
        """The tensor [examples, *axes], by removing and adding as few axes of size 1 as will do."""
        tensor = examples.tensor
        sized = {
            axis for axis, size in zip(examples.axes, tensor.shape[1:], strict=True) if size != 1 and axis is not None
        }
        kept = sized.intersection(axes)
        removed, added = [], []
        for have, want in zip(_gaps(examples.axes, kept), _gaps(axes, kept), strict=True):
            ones = [position for position in have if tensor.shape[position] == 1][: len(want)]
            removed += [position for position in have if position not in ones]
            added += want[len(ones) :]
        if removed:
            tensor = self.op("squeeze", x=tensor, axes=removed)
        return self.op("expand_dims", x=tensor, axes=added) if added else tensor

    # Results

    def again(self, op: Op, axes: Axes, /, **changes: Any) -> list[Examples]:
        """An op like `op`, with some other arguments, whose results hold these axes."""
        shapes = [self.shape(value, axes) for value in op.outputs]
        return [Examples(result, axes) for result in self.like(op, shapes, **changes)]

    def like(self, op: Op, shapes: Sequence[Sequence[Dim | None]], /, **changes: Any) -> list[Value]:
        types = [TensorType.of(value.dtype, shape) for value, shape in zip(op.outputs, shapes, strict=True)]
        results = [self.value(type, op.kind) for type in types]
        return self.define(op.kind, results, **(op.inputs | op.settings | changes)).outputs

    def shape(self, value: Value, axes: Sequence[int]) -> Shape:
        return (self.size, *(value.shape[axis] for axis in axes))

    def moved(self, tensor: Value, source: int, destination: int) -> Value:
        """With one of the tensor's own axes in another place."""
        order = [axis for axis in range(tensor.rank) if axis != source]
        order.insert(destination, source)
        return tensor if source == destination else self.op("transpose", x=tensor, perm=order)

    def reshape(self, tensor: Value, entries: Sequence[Entry]) -> Value:
        """No entry is 0 or -1."""
        shape = tuple(entry if isinstance(entry, int) else None for entry in entries)
        if shape.count(None) == 1:
            entries = [size or -1 for size in shape]
        return self.op("reshape", x=tensor, shape=self.vector(entries), result_shape=shape)

    # Lists of sizes and positions

    def size_of(self, value: Value, axis: int) -> Entry:
        """Of one of the source's values, or of a new tensor."""
        if (size := value.outline[axis]) is not None:
            return size
        if value in self.examples:
            value, axis = self.examples[value].tensor, 1 + self.examples[value].axes.index(axis)
        return self.op("slice_by_size", x=self.op("shape", x=value), begin=[axis], size=[1])

    def sizes_of(self, value: Value) -> list[Entry]:
        return [self.size_of(value, axis) for axis in range(value.rank)]

    def product(self, entries: Iterable[Entry]) -> Entry:
        result: Entry = 1
        for entry in entries:
            if isinstance(result, int) and isinstance(entry, int):
                result *= entry
            elif entry != 1:
                result = entry if result == 1 else self.op("mul", x=result, y=entry)
        return result

    def entries(self, value: Value, count: int) -> list[Entry]:
        """The first elements of a vector that all examples share. Any that a concat took from constants stay known."""
        if value.constant is not None:
            return [int(entry) for entry in value.constant.array().ravel()[:count]]
        if parts := concatenated(value):
            return [entry for part in parts for entry in self.entries(part, part.tensor.size)][:count]
        if value.dtype != "int32":
            value = self.op("cast", x=value, dtype="int32")
        if value.rank == 0:
            return [self.op("expand_dims", x=value, axes=[0])]
        if value.shape == (1,):
            return [value]
        return [self.op("slice_by_size", x=value, begin=[at], size=[1], result_shape=(1,)) for at in range(count)]

    def vector(self, entries: Sequence[Entry]) -> Value:
        parts: list[Value] = []
        for is_known, run in itertools.groupby(entries, key=lambda entry: isinstance(entry, int)):
            listed: list[Any] = list(run)
            parts += [self.const(np.array(listed, np.int32))] if is_known else listed
        return parts[0] if len(parts) == 1 else self.op("concat", values=parts, axis=0)

    def scalar(self, entry: Entry) -> Value:
        return self.const(entry) if isinstance(entry, int) else self.op("squeeze", x=entry, axes=[0])


def concatenated(vector: Value) -> tuple[Value, ...]:
    """The parts that a vector was joined from, if their lengths are known."""
    op = vector.op
    if op is None or op.kind != "concat" or op.settings["interleave"]:
        return ()
    return op.many("values") if all(part.tensor.is_static for part in op.many("values")) else ()


def _gaps(axes: Sequence[int | None], kept: set[int]) -> list[list[int]]:
    """The tensor's positions before, between and after those of the kept axes."""
    gaps: list[list[int]] = [[]]
    for position, axis in enumerate(axes, 1):
        if axis in kept:
            gaps.append([])
        else:
            gaps[-1].append(position)
    return gaps
