"""What is known of sizes that are not fixed: which are equal, how large they can be, and which tensors list them.

Traced models measure a tensor, pass the size through narrow casts, and divide it by itself to get a count of 1.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...mil.description import Feature
from ...mil.ir import Function, Op, Value
from ...mil.traits import Trait
from ...mil.types import Shape, TensorType, integer_range, is_integer
from .axes import axes_of, is_pinned, perm_of, permuted
from .patterns import has_unit_strides, integers, slice_bounds, slice_mask, small, whole_axes

LONGEST = 64  # entries: enough for any shape
_INT32 = np.iinfo(np.int32)


@dataclass(frozen=True, eq=False)
class Unknown:
    low: int = 0
    high: int = _INT32.max


@dataclass(frozen=True)
class Size:
    """`base + offset`. Two are equal only if they are sure to be."""

    base: Unknown | None
    offset: int = 0

    @property
    def low(self) -> int:
        return self.offset + (self.base.low if self.base else 0)

    @property
    def high(self) -> int:
        return self.offset + (self.base.high if self.base else 0)

    @property
    def known(self) -> int | None:
        return None if self.base else self.offset


Entries = tuple[Size, ...]
ZERO, ONE = Size(None, 0), Size(None, 1)


def _bounds(feature: Feature, axis: int) -> Unknown:
    if axis == feature.batch_axis:
        return Unknown(1)
    if feature.enumerated:
        sizes = [shape[axis] for shape in feature.enumerated]
        return Unknown(min(sizes), max(sizes))
    low, high = feature.ranges[axis] if feature.ranges else (0, None)
    return Unknown(low, _INT32.max if high is None else high)


class Sizes:
    def __init__(self, function: Function) -> None:
        self._dims: dict[Value, Entries] = {}
        self._entries: dict[Value, Entries | None] = {}
        for value in function.body.inputs:
            feature = function.input_features.get(value.name, Feature())
            self._dims[value] = tuple(Size(_bounds(feature, axis)) for axis in range(value.rank))

    def note(self, op: Op) -> None:
        """Call this in program order. Each answer then builds on stored ones, and never recurses far."""
        for value in op.outputs:
            if not value.tensor.is_static:
                self.dims(value)
            elif value.rank <= 1:
                self.entries(value)

    def like(self, new: Value, old: Value) -> Value:
        """`new`, which replaces `old` by way of shapes that hide its sizes."""
        self._dims[new] = self.dims(old)
        return new

    def dims(self, value: Value) -> Entries:
        if value not in self._dims:
            derived = self._result_dims(value.op) if value.op and not value.tensor.is_static else None
            if derived is None or len(derived) != value.rank or not isinstance(value.type, TensorType):
                derived = [None] * value.rank
            self._dims[value] = tuple(size or Size(Unknown()) for size in derived)
        return tuple(old if n is None else Size(None, n) for old, n in zip(self._dims[value], value.shape, strict=True))

    def _result_dims(self, op: Op) -> list[Size | None] | None:
        if op.has(Trait.ELEMENTWISE):
            columns = itertools.zip_longest(*(self.dims(x)[::-1] for x in op.operands()), fillvalue=ONE)
            return [_only({size for size in column if size != ONE} or {ONE}) for column in columns][::-1]
        if op.kind == "range_1d":
            start, end, step = (self.entries(op[name]) for name in ("start", "end", "step"))
            length = start and end and step == (ONE,) and _difference(end[0], start[0])
            return [length] if length and length.low >= 0 else None
        if op.has(Trait.SCATTERS):
            return list(self.dims(op["data"]))
        if "x" not in op.inputs:
            return None
        x: list[Size | None] = list(self.dims(op["x"]))
        if op.has(Trait.RESHAPES) and _keeps_unknown(op["x"].shape, op.output.shape):
            return [x[op["x"].shape.index(None)] if size is None else None for size in op.output.shape]
        match op.kind:
            case "matmul" if min(len(x), op["y"].rank) > 1:
                height = x[-1 if op.settings["transpose_x"] else -2]
                width = self.dims(op["y"])[-2 if op.settings["transpose_y"] else -1]
                batch: list[Size | None] = [None] * (op.output.rank - 2)
                return [*batch, height, width]
            case "softmax" | "layer_norm" | "rms_norm" | "rotary" | "identity":
                return x
            case "transpose":
                return list(permuted(x, perm_of(op)))
            case "linear":
                return [*x[:-1], None]
            case "expand_dims":
                for axis in sorted(axis % op.output.rank for axis in op.settings["axes"]):
                    x.insert(axis, ONE)
                return x
            case "slice_by_index" | "slice_by_size":
                return self._sliced(op)
            case "gather" if not op.settings["batch_dims"]:
                (axis,) = axes_of(op)
                return [*x[:axis], *self.dims(op["indices"]), *x[axis + 1 :]]
            case "split":
                return [None if axis in axes_of(op) else size for axis, size in enumerate(x)]
            case "tile" if (counts := self.entries(op["reps"])) and len(counts) == len(x):
                return [size and _product(size, count) for size, count in zip(x, counts, strict=True)]
            case "reshape" if wanted := self.entries(op["shape"]):
                has_elements = Size(None, -1) in wanted or all(size and size.low > 0 for size in x)
                kept = x if has_elements and len(x) == len(wanted) else [None] * len(wanted)  # a zero keeps a size
                sure = [size if size.low > 0 else None for size in wanted]
                return [old if size == ZERO else new for size, old, new in zip(wanted, kept, sure, strict=True)]
        return None

    def _sliced(self, op: Op) -> list[Size | None]:
        sizes, whole, is_by_index = self.dims(op["x"]), whole_axes(op), op.kind == "slice_by_index"
        result: list[Size | None] = [
            size if at in whole else Size(Unknown(0, size.high)) for at, size in enumerate(sizes)
        ]
        if not is_by_index:
            return result
        begins, ends = self.entries(op["begin"]), self.entries(op["end"])
        if begins and ends and len(begins) == len(ends) == len(sizes) and has_unit_strides(op):
            for axis, (begin, end) in enumerate(zip(begins, ends, strict=True)):
                is_from_start = slice_mask(op, "begin_mask")[axis] or begin == ZERO
                if (
                    is_from_start
                    and not slice_mask(op, "end_mask")[axis]
                    and 0 <= end.low <= end.high <= sizes[axis].low
                ):
                    result[axis] = end
        return [size for size, is_gone in zip(result, slice_mask(op, "squeeze_mask"), strict=True) if not is_gone]

    def entries(self, value: Value) -> Entries | None:
        """The elements of a short vector of integers or booleans, or of a scalar."""
        if value not in self._entries:
            fits = isinstance(value.type, TensorType) and value.rank <= 1 and value.type.is_static
            fits = fits and value.tensor.size <= LONGEST and (is_integer(value.dtype) or value.dtype == "bool")
            derived = self._contents(value) if fits else None
            if fits and (derived is None or len(derived) != value.tensor.size):
                derived = [None] * value.tensor.size
            limits = (0, 1) if not fits or value.dtype == "bool" else integer_range(value.dtype)
            self._entries[value] = None if derived is None else tuple(_within(size, *limits) for size in derived)
        return self._entries[value]

    def _contents(self, value: Value) -> list[Size | None] | None:
        op = value.op
        if op is None:
            return None if small(value) is None else [Size(None, number) for number in integers(value) or ()]
        if op.kind == "shape":
            return list(self.dims(op["x"]))
        all_entries = [self.entries(operand) for operand in op.operands()]
        operands = [entries for entries in all_entries if entries]
        if len(operands) != len(all_entries) or not operands:
            return None
        x = operands[0]
        if op.has(Trait.RESHAPES) or op.kind in ("cast", "identity"):
            return list(x)
        if op.has(Trait.JOINS) and not op.settings.get("interleave"):
            return [size for entries in operands for size in entries]
        if op.kind == "gather" and not op.settings["batch_dims"] and axes_of(op) == (0,):
            return [
                x[at.offset] if at.known is not None and -len(x) <= at.offset < len(x) else None for at in operands[1]
            ]
        if op.has(Trait.SLICES) and op["x"].rank == 1:
            bounds = slice_bounds(op)
            return None if bounds is None else [x[at] for at in bounds[0]]
        if op.kind in _RULES and all(len(entries) in (1, value.tensor.size) for entries in operands):
            columns = zip(*(entries * (value.tensor.size // len(entries)) for entries in operands), strict=True)
            return list(itertools.starmap(_RULES[op.kind], columns))
        return None


def _keeps_unknown(old: Shape, new: Shape) -> bool:
    """Whether a reshape only moves its one unknown size."""
    if not all(is_pinned(shape) and None in shape for shape in (old, new)):
        return False
    return math.prod(filter(None, old)) == math.prod(filter(None, new))


def _within(size: Size | None, low: int, high: int) -> Size:
    """One that could wrap around in its element type becomes a new unknown."""
    return size if size and low <= size.low and size.high <= high else Size(Unknown(low, high))


def _only(sizes: set[Size]) -> Size | None:
    return next(iter(sizes)) if len(sizes) == 1 else None


def _sum(x: Size, y: Size) -> Size | None:
    return None if x.base and y.base else Size(x.base or y.base, x.offset + y.offset)


def _difference(x: Size, y: Size) -> Size | None:
    if x.base is y.base or y.base is None:
        return Size(None if y.base else x.base, x.offset - y.offset)
    return Size(Unknown(x.low - y.high, x.high - y.low))


def _product(x: Size, y: Size) -> Size | None:
    if ONE in (x, y):
        return y if x == ONE else x
    return None if x.base or y.base else Size(None, x.offset * y.offset)


def _quotient(x: Size, y: Size) -> Size | None:
    if x == y and x.known != 0:  # dividing by zero has no defined result to keep
        return ONE
    return x if y == ONE else None


def _equal(x: Size, y: Size) -> Size | None:
    if x == y:
        return ONE
    return ZERO if x.high < y.low or y.high < x.low else None


def _at_least(x: Size, y: Size) -> Size | None:
    if x.low >= y.high:
        return ONE
    return ZERO if x.high < y.low else None


def _selected(cond: Size, a: Size, b: Size) -> Size | None:
    if cond == ONE or a == b:
        return a
    return b if cond == ZERO else None


_RULES: dict[str, Callable[..., Size | None]] = {
    "add": _sum,
    "sub": _difference,
    "mul": _product,
    "real_div": _quotient,
    "floor_div": _quotient,
    "equal": _equal,
    "greater_equal": _at_least,
    "select": _selected,
}
