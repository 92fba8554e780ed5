"""Ops that make, order or search tensors."""

from typing import Any

from ...mil.ir import Op
from ...mil.types import is_float
from ..graph import Graph, Tensor, carrier
from ..registry import lowers
from .elementwise import select
from .sizes import Size, Unknown, all_static, arange, entries, shape_of, size_of, vector
from .views import along, as_scalar, unsqueezed


def requested_shape(g: Graph, op: Op, shape: Tensor) -> Tensor:
    """A `shape` operand, as a constant if the declared result settles it."""
    known = all_static(op.output.shape)
    return g.cast(shape, "int64") if known is None else vector(g, known)


def ranked(g: Graph, x: Tensor, count: Size, axis: int, ascending: bool = False) -> list[Tensor]:
    """The first values in order, and their indices. Equal values keep their order."""
    return g.node("TopK", [x, vector(g, [count])], [x.dtype, "int64"], axis=axis, largest=int(not ascending))


@lowers("argsort")
def argsort(g: Graph, x: Tensor, axis: int, ascending: bool) -> Tensor:
    return ranked(g, x, size_of(g, x, axis), axis % x.rank, ascending)[1]


@lowers("topk")
def topk(g: Graph, op: Op, x: Tensor, k: int, axis: int, ascending: bool, **_: Any) -> list[Tensor]:
    return ranked(g, x, size_of(g, x, axis) if k == -1 else k, axis % x.rank, ascending)[: len(op.outputs)]


@lowers("band_part")
def band_part(g: Graph, x: Tensor, lower: int, upper: int) -> Tensor:
    if x.dtype == "int32" and max(lower, upper) >= 0:
        # ONNX Runtime 1.20 has no Trilu for int32.
        x = g.cast(x, "int64")
    if lower >= 0:
        x = g.Trilu(x, -lower, upper=1)
    return g.Trilu(x, upper, upper=0) if upper >= 0 else x


@lowers("cumsum")
def cumsum(g: Graph, x: Tensor, axis: int, exclusive: bool, reverse: bool) -> Tensor:
    return g.CumSum(x, axis % x.rank, exclusive=int(exclusive), reverse=int(reverse))


@lowers("fill")
def fill(g: Graph, op: Op, shape: Tensor, value: float) -> Tensor:
    return g.Expand(g.const(value, carrier(op.output.dtype)), requested_shape(g, op, shape))


@lowers("fill_like")
def fill_like(g: Graph, op: Op, ref_tensor: Tensor, value: float) -> Tensor:
    return g.Expand(g.const(value, carrier(op.output.dtype)), shape_of(g, ref_tensor))


@lowers("non_zero")
def non_zero(g: Graph, x: Tensor) -> Tensor:
    return g.Transpose(g.NonZero(x), perm=[1, 0])


@lowers("one_hot")
def one_hot(
    g: Graph, op: Op, indices: Tensor, one_hot_vector_size: Tensor, axis: int, on_value: float, off_value: float
) -> Tensor:
    # ONNX's OneHot has kernels for few types, and counts a negative index from the end.
    rank, dtype = indices.rank + 1, carrier(op.output.dtype)
    positions = along(g, arange(g, entries(g, op["one_hot_vector_size"], 1)[0], indices.dtype), axis, rank)
    is_on = g.Equal(unsqueezed(g, indices, [axis % rank]), positions)
    if (on_value, off_value) == (1, 0):
        return is_on
    return select(g, is_on, g.const(on_value, dtype), g.const(off_value, dtype))


@lowers("range_1d")
def range_1d(g: Graph, op: Op, end: Tensor, start: Tensor, step: Tensor) -> Tensor:
    start, end, step = (as_scalar(g, bound) for bound in (start, end, step))
    if not is_float(start.dtype):
        return g.Range(start, end, step)
    # ONNX Runtime's Range adds the step again and again, and so gathers rounding error.
    count: Size | None = op.output.shape[0]
    if count is None:
        # OpenVINO's Range would count up to the magnitude of a negative number.
        steps = g.Relu(g.Ceil(g.Div(g.Sub(end, start), step)))
        count = Unknown(g, g.Unsqueeze(g.cast(steps, "int64"), [0]))
    return g.Add(g.Mul(g.cast(arange(g, count), start.dtype), step), start)
