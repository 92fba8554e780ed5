"""Chooses the order in which each value's axes are stored, so that matrix products and norms need no copies.

A value that is stored in another order is a `transpose` of the stored tensor. Each rule looks through such a
transpose, works on what is stored, and puts a transpose after its result. One that nothing needs is then dropped, and
an op without a rule simply gets the declared order.

An order lists the declared axes as they are stored, outermost first.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...mil.cost import elements, multiplications
from ...mil.ir import Block, Function, Op, Origin, Value
from ...mil.sizes import Shape
from ...mil.traits import Trait
from ...mil.types import is_float
from ...options import Options
from ..core.axes import (
    Order,
    axes_of,
    axes_setting,
    inverse,
    is_free,
    is_pinned,
    moved_last,
    perm_of,
    permuted,
    renumbered,
    significant,
    swapped_order,
)
from ..core.driver import Rewriter, Rules
from ..core.patterns import integers
from .linear import is_pointwise

rules = Rules(revisit=False)

# For costs only: the size that an unknown axis is taken to have, and what copying one element costs in multiply-adds.
_UNKNOWN, _COPY = 64, 40
# Stands for an unknown size where sizes are matched: a prime, so it divides nothing by accident.
_PRIME = 2**61 - 1
# ONNX Runtime's kernels for these transpose their operand unless they work on its last axes.
_WANT_AXES_LAST = ("softmax", "layer_norm", "rms_norm")


def run(function: Function, options: Options) -> None:
    """Apply the rules, and keep the result only if it is cheaper."""
    trial = function.copy()
    rules.apply(trial, options)
    if _cost(trial.body, options) <= _cost(function.body, options):
        function.body = trial.body


def _cost(body: Block, options: Options) -> float:
    # A pointwise conv packs its weight on every run, and has no integer kernel of ours.
    penalty = 0.15 if options.mode.is_exact and not options.runtime.has_block_kernels else 0.6
    total = 0.0
    for op in body.walk():
        size = elements(op.output.shape, _UNKNOWN) if op.outputs else 0
        if op.kind == "transpose" and not is_free(op["x"].shape, perm_of(op)):
            total += _COPY * size
        elif op.kind in _WANT_AXES_LAST and op["x"].rank:
            total += 0 if is_free(op["x"].shape, moved_last(axes_of(op), range(op["x"].rank))) else 2 * _COPY * size
        elif op.kind == "conv" and _is_projection(op):
            total += penalty * multiplications(op, _UNKNOWN)
    return total


def _order(value: Value) -> Order:
    op = value.op
    return inverse(perm_of(op)) if op is not None and op.kind == "transpose" else tuple(range(value.rank))


def _is_plain(order: Order) -> bool:
    return order == tuple(range(len(order)))


def _declared(b: Rewriter, stored: Value, order: Order, result: Value) -> Value:
    """`stored` as the value that `result` declares. Its origin lets verification compare it."""
    if not _is_plain(order) and stored.op in b.ops and result.origin is None:
        stored.origin = Origin(result.name, order)
    return b.transpose(stored, inverse(order))


def _in_order(b: Rewriter, op: Op, order: Order, /, **changes: object) -> list[Value]:
    results = b.again_all(op, [permuted(value.shape, order) for value in op.outputs], **changes)
    return [_declared(b, stored, order, result) for stored, result in zip(results, op.outputs, strict=True)]


def _can_swap(b: Rewriter, value: Value, depth: int = 8) -> bool:
    """Whether a value comes from a matmul that could as cheaply give its last two axes the other way round."""
    if (op := b.sole(value, "matmul")) is not None:
        return min(op["x"].rank, op["y"].rank) >= 2
    op = b.sole(value, Trait.ELEMENTWISE) if depth else None
    full = [x for x in op.operands() if x.outline == value.outline and x.constant is None] if op else []
    return len(full) == 1 and _can_swap(b, full[0], depth - 1)


def _stored(b: Rewriter, value: Value, order: Order) -> Value:
    """The value in this order: as it is stored already, or made that way, or else copied."""
    if value.constant is not None and value.tensor.size == 1 and value.rank == 0:
        return value
    value = b.with_rank(value, len(order))
    source, relative = value, order
    if (op := b.sole(value, "transpose")) is not None:
        source, relative = op["x"], permuted(perm_of(op), order)
    if source.op and len(order) >= 2 and not is_free(source.shape, relative):
        swapped = swapped_order(len(order))
        if significant(source.shape, relative) == significant(source.shape, swapped) and _can_swap(b, source):
            return b.transpose(_made_swapped(b, source.op), permuted(swapped, relative))
    return b.transpose(value, order)


def _made_swapped(b: Rewriter, op: Op) -> Value:
    if op.kind == "matmul":
        return b.matmul(op["y"], op["x"], not op.settings["transpose_y"], not op.settings["transpose_x"])
    order = swapped_order(op.output.rank)
    operands = {name: _stored(b, op[name], order) for name in op.inputs}
    return b.again(op, permuted(op.output.shape, order), **operands)


def _is_projection(conv: Op) -> bool:
    """Pointwise over a sequence. Over a picture, ONNX Runtime has a blocked layout of its own for convolutions."""
    x = conv["x"]
    is_sequence = sum(size != 1 for size in x.shape[2:]) <= 1 or _order(x)[-1] == 1
    return conv["weight"].constant is not None and is_pointwise(conv) and is_float(x.dtype) and is_sequence


@rules("conv")
def conv_to_linear(b: Rewriter, op: Op) -> Value | None:
    """A 1x1 convolution  ->  a linear, with the channels last"""
    if not _is_projection(op):
        return None
    order, weight = moved_last([1], _order(op["x"])), op["weight"]
    product = b.linear(_stored(b, op["x"], order), b.reshape(weight, weight.shape[:2]), op.get("bias"))
    return _declared(b, product, order, op.output)


@rules("transpose")
def transpose(b: Rewriter, op: Op) -> Value | None:
    return None if _is_plain(_order(op["x"])) else b.transpose(op["x"], perm_of(op))


def _leading_order(b: Rewriter, values: Sequence[Value]) -> Order:
    """At a join, the order that costs the fewest copies. A tie goes to the one that an earlier op asked for."""

    def copies(order: Order) -> tuple[int, bool]:
        moving = (v for v in values if significant(v.shape, _order(v)) != significant(v.shape, order))
        stored = (v.op["x"] if v.op and v.op.kind == "transpose" else v for v in moving)
        return sum(elements(v.shape, _UNKNOWN) for v in stored if not _can_swap(b, v)), _is_plain(order)

    return min(dict.fromkeys(map(_order, values)), key=copies)


@rules(Trait.ELEMENTWISE)
def elementwise(b: Rewriter, op: Op) -> Sequence[Value] | None:
    spread = [size != 1 for size in op.output.shape]
    full = [x for x in op.operands() if x.constant is None and [size != 1 for size in x.shape] == spread]
    if not full or all(_is_plain(_order(x)) for x in full):
        return None
    order = _leading_order(b, full)
    return _in_order(b, op, order, **{name: _stored(b, op[name], order) for name in op.inputs})


@rules("concat")
def concat(b: Rewriter, op: Op) -> Sequence[Value] | None:
    values = op.many("values")
    computed = [value for value in values if value.constant is None]
    if not computed or not values[0].rank or _is_plain(order := _leading_order(b, computed)):
        return None
    axis = order.index(op.settings["axis"] % len(order))
    return _in_order(b, op, order, values=[_stored(b, value, order) for value in values], axis=axis)


@rules("split", "cumsum")
def along_one_axis(b: Rewriter, op: Op) -> Sequence[Value] | None:
    if _is_plain(order := _order(op["x"])):
        return None
    return _in_order(b, op, order, x=b.transpose(op["x"], order), axis=order.index(axes_of(op)[0]))


@rules(*_WANT_AXES_LAST, "linear")
def along_last_axes(b: Rewriter, op: Op) -> Sequence[Value] | None:
    x = op["x"]
    axes = (x.rank - 1,) if op.kind == "linear" else axes_of(op)
    order = moved_last(axes, _order(x)) if x.rank and axes else ()
    if _is_plain(order):
        return None
    last = tuple(range(x.rank - len(axes), x.rank))
    settings = {} if op.kind == "linear" else axes_setting(op, last)
    return _in_order(b, op, order, x=_stored(b, x, order), **settings)


@rules(Trait.REDUCES)
def reduction(b: Rewriter, op: Op) -> Value | None:
    if _is_plain(order := _order(op["x"])) or not (axes := axes_of(op)):
        return None
    settings = axes_setting(op, tuple(sorted(map(order.index, axes))))
    kept = order if op.settings["keep_dims"] else renumbered([axis for axis in order if axis not in axes])
    return _in_order(b, op, kept, x=b.transpose(op["x"], order), **settings)[0]


@rules(Trait.SLICES, "tile")
def per_axis_operands(b: Rewriter, op: Op) -> Sequence[Value] | None:
    if _is_plain(order := _order(op["x"])):
        return None
    vectors = {name: integers(op[name]) for name in op.inputs if name != "x"}
    if any(vector is None or len(vector) != len(order) for vector in vectors.values()):
        return None
    listed = {name: np.array(permuted(vector, order), np.int32) for name, vector in vectors.items() if vector}
    masks = {name: permuted(value, order) for name, value in op.settings.items() if value is not None}
    squeezed = op.settings.get("squeeze_mask") or (False,) * len(order)
    kept = renumbered([axis for axis in order if not squeezed[axis]])
    return _in_order(b, op, kept, x=b.transpose(op["x"], order), **listed, **masks)


@rules("pad")
def pad(b: Rewriter, op: Op) -> Sequence[Value] | None:
    order, amounts = _order(op["x"]), integers(op["pad"])
    if _is_plain(order) or amounts is None or op.settings["mode"] != "constant":
        return None
    pairs = np.array([0] * (2 * len(order) - len(amounts)) + amounts, np.int32).reshape(-1, 2)
    return _in_order(b, op, order, x=b.transpose(op["x"], order), pad=pairs[list(order)].ravel())


class _Group(NamedTuple):
    """Axes before a reshape, and the axes that hold the same elements after it."""

    old: list[int]
    new: list[int]


def _groups(old: Shape, new: Shape) -> list[_Group] | None:
    """The smallest groups, without the axes of size 1."""
    before, after = ([(axis, size or _PRIME) for axis, size in enumerate(shape) if size != 1] for shape in (old, new))
    groups: list[_Group] = []
    left = right = 1
    while before or after:
        if left == right:
            groups.append(_Group([], []))
        side, axes = (before, groups[-1].old) if left <= right else (after, groups[-1].new)
        if not side:
            return None
        axis, size = side.pop(0)
        axes.append(axis)
        left, right = (left * size, right) if side is before else (left, right * size)
    return groups if left == right else None


@rules(Trait.RESHAPES)
def reshape(b: Rewriter, op: Op) -> Value | None:
    """The axes that a reshape merges must be stored side by side. If they are not, the innermost stays innermost."""
    x, shape = op["x"], op.output.shape
    order = _order(x)
    if _is_plain(order) or not is_pinned(x.shape) or not is_pinned(shape):
        return None
    groups = _groups(x.shape, shape)
    if groups is None:
        return None
    groups.sort(key=lambda group: max(map(order.index, group.old)))
    old = [axis for group in groups for axis in group.old]
    new = [axis for group in groups for axis in group.new]
    if significant(x.shape, order) != tuple(old):
        order = moved_last(old, range(x.rank))
    result = moved_last(new, range(len(shape))) if new != sorted(new) else tuple(range(len(shape)))
    return _declared(b, b.reshape(_stored(b, x, order), permuted(shape, result)), result, op.output)


def _as_matrices(b: Rewriter, value: Value, transposed: bool) -> tuple[Value, bool]:
    """Of the two ways that matmul can take an operand, the one that keeps its innermost axis innermost."""
    matrix = [axis for axis in significant(value.shape, _order(value)) if axis >= value.rank - 2]
    if matrix == [value.rank - 1, value.rank - 2] and value.constant is None:
        return b.swapped(value), not transposed
    return value, transposed


@rules("matmul")
def matmul(b: Rewriter, op: Op) -> Value | None:
    if min(op["x"].rank, op["y"].rank) < 2:
        return None
    x, transpose_x = _as_matrices(b, op["x"], op.settings["transpose_x"])
    y, transpose_y = _as_matrices(b, op["y"], op.settings["transpose_y"])
    # The product is formed the other way round if that needs fewer transposes, or makes a constant the packed operand.
    is_column = op.output.shape[-1] == 1 and op.output.shape[-2] != 1
    if not ((transpose_x and transpose_y) or (transpose_y and x.constant is not None) or is_column):
        return None if x is op["x"] and y is op["y"] else b.matmul(x, y, transpose_x, transpose_y)
    return _declared(b, b.matmul(y, x, not transpose_y, not transpose_x), swapped_order(op.output.rank), op.output)
