"""Removes what does nothing, and decodes constexpr ops into recipes."""

from collections.abc import Sequence

import numpy as np

from ...mil.ir import Function, Op, Value
from ...mil.match import Name, P, node
from ...mil.trace import producer, scalar, source_of
from ...mil.traits import Trait
from ...mil.types import NUMPY, is_float
from ...options import Options
from ...weights.constexpr import recipes
from ..core.axes import is_pinned, perm_of, significant
from ..core.builder import PassBuilder
from ..core.driver import Rewriter, Rules
from ..core.patterns import integers, slice_bounds

rules = Rules()
run = rules.apply


def share_constants(function: Function, options: Options) -> None:
    """Exporters write a constant for each use. Once equal ones are one value, equal ops can be shared."""
    shared = PassBuilder(options)
    for op in function.body.walk():
        op.substitute({value: shared.interned(value) for value in op.operands() if value.constant is not None})


@rules(Trait.DECOMPRESSES)
def decode(b: Rewriter, op: Op) -> Sequence[Value] | None:
    key = (op.kind, *op.inputs.items(), *op.settings.values())
    if key not in b.memo:
        b.memo[key] = recipes(op, {name: op[name].constant for name in op.inputs})
    return [b.const(recipe, value.name) for recipe, value in zip(b.memo[key], op.outputs, strict=True)]


@rules("identity", "cast")
def drop_cast(b: Rewriter, op: Op) -> Value | None:
    """Both engines carry every float as fp32, so a cast between floats changes nothing."""
    x = op["x"]
    return x if x.dtype == op.output.dtype or (is_float(x.dtype) and is_float(op.output.dtype)) else None


@rules("transpose")
def join_transposes(b: Rewriter, op: Op) -> Value | None:
    x, perm = op["x"], perm_of(op)
    joins = x.constant is not None or producer(x, "transpose")
    return b.transpose(x, perm) if joins or perm == tuple(range(x.rank)) else None


@rules("transpose")
def undo_transpose(b: Rewriter, op: Op) -> Value | None:
    """Two transposes that cancel, with a view between them that only adds or drops axes of size 1  ->  a reshape"""
    view, first = op["x"], producer(source_of(op["x"], Trait.RESHAPES), "transpose")
    if first is None or not is_pinned(op.output.shape):
        return None
    if [size for size in view.shape if size != 1] != [size for size in first.output.shape if size != 1]:
        return None
    stored = significant(first["x"].shape, perm_of(first))
    origins = dict(zip(significant(view.shape, range(view.rank)), stored, strict=True))
    order = [origins[axis] for axis in significant(view.shape, perm_of(op))]
    return b.reshape(first["x"], op.output.shape) if order == sorted(order) else None


@rules(Trait.RESHAPES)
def join_reshapes(b: Rewriter, op: Op) -> Value | None:
    x, shape = op["x"], op.output.shape
    if not is_pinned(shape):
        return None
    computed = any(value.constant is None for value in op.operands() if value is not x)
    joins = (x.constant is not None and op.output.tensor.is_static) or producer(x, Trait.RESHAPES)
    return b.reshape(x, shape) if computed or joins or op.output.outline == x.outline else None


@rules(Trait.SLICES)
def drop_whole_slice(b: Rewriter, op: Op) -> Value | None:
    x = op["x"]
    if not op.output.tensor.is_static or not x.tensor.is_static or not 0 < op.output.tensor.size == x.tensor.size:
        return None
    bounds = slice_bounds(op)
    return b.reshape(x, op.output.shape) if bounds and all(taken.step > 0 for taken in bounds) else None


@rules("pad", "tile")
def drop_no_growth(b: Rewriter, op: Op) -> Value | None:
    amounts, neutral = (integers(op["pad"]), 0) if op.kind == "pad" else (integers(op["reps"]), 1)
    return op["x"] if amounts is not None and set(amounts) <= {neutral} and op["x"].rank == op.output.rank else None


@rules("concat")
def drop_single_concat(b: Rewriter, op: Op) -> Value | None:
    first, *rest = op.many("values")
    return first if not rest and first.rank == op.output.rank else None


@rules("concat")
def count_from_front(b: Rewriter, op: Op) -> Value | None:
    """So that equal joins are shared."""
    axis = op.settings["axis"]
    return b.again(op, axis=axis + op.output.rank) if axis < 0 else None


@rules("linear")
def spread_bias(b: Rewriter, op: Op) -> Value | None:
    """One bias for all the outputs  ->  one for each, so that later passes can cut and join them"""
    bias, outputs = op.get("bias"), op["weight"].shape[0]
    if bias is None or set(bias.shape) - {1} or not outputs or outputs == 1:
        return None
    if (number := scalar(bias)) is not None:
        return b.again(op, bias=np.full(outputs, number, NUMPY[bias.dtype]))
    return b.again(op, bias=b.op("tile", x=b.reshape(bias, (1,)), reps=[outputs]))


X = Name("x")


@rules.on(node(["add", "sub"], X, 0) | node(["mul", "real_div", "pow"], X, 1))
def drop_neutral(b: Rewriter, op: Op, x: Value) -> Value | None:
    return x if x.dtype == op.output.dtype or (is_float(x.dtype) and is_float(op.output.dtype)) else None


@rules.on(P.pow(X, 2))
def square(b: Rewriter, op: Op, x: Value) -> Value | None:
    return b.binary("mul", x, x) if is_float(x.dtype) else None
