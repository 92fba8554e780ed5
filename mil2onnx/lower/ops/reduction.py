"""Reductions over axes."""

from ...mil.ir import Op
from .. import workarounds
from ..graph import Graph, Tensor
from ..helpers.sizes import larger, product, scalar, sizes_of
from ..helpers.views import normalized, padded
from ..registry import lowers

# The ONNX op, and the type that integers are reduced in. ONNX Runtime saturates an int32 total where MIL wraps it.
_REDUCTIONS = {
    "reduce_l1_norm": ("ReduceL1", "int64"),
    "reduce_l2_norm": ("ReduceL2", "fp32"),
    "reduce_log_sum": ("ReduceLogSum", "fp32"),
    "reduce_log_sum_exp": ("ReduceLogSumExp", "fp32"),
    "reduce_max": ("ReduceMax", "int32"),
    "reduce_mean": ("ReduceMean", "int64"),
    "reduce_min": ("ReduceMin", "int32"),
    "reduce_prod": ("ReduceProd", "int64"),
    "reduce_sum": ("ReduceSum", "int64"),
    "reduce_sum_square": ("ReduceSumSquare", "int64"),
}
# Older opsets do not say what no elements reduce to, so an axis that may be empty gets one that changes nothing.
_EMPTY_REDUCTIONS_SINCE = 18
_NEUTRAL = {"ReduceL1": 0, "ReduceL2": 0, "ReduceLogSum": 0, "ReduceProd": 1, "ReduceSum": 0, "ReduceSumSquare": 0}


@lowers(*_REDUCTIONS)
def reduce(g: Graph, op: Op, x: Tensor, axes: tuple[int, ...] | None, keep_dims: bool) -> Tensor:
    op_type, integer_type = _REDUCTIONS[op.kind]
    listed = normalized(axes, x.rank) if x.rank else []
    if x.dtype in ("int32", "bool"):
        x = g.cast(x, integer_type)
    if not listed:
        # To ONNX, no axes means all of them.
        x, listed, keep_dims = g.Unsqueeze(x, [0]), [0], False
    elif op_type == "ReduceMean" and x.dtype == "fp32" and x.rank == 4 and listed == [2, 3] and 0 not in x.sizes:
        # This one runs in the blocked layout of the convolutions around it.
        pooled = g.GlobalAveragePool(x)
        return pooled if keep_dims else g.Flatten(pooled)
    elif op_type == "ReduceMean" and x.dtype == "int64":
        # ONNX Runtime 1.19 has no kernel for this.
        count = larger(product(sizes_of(g, x, listed)), 1)
        return g.Div(g.ReduceSum(x, listed, keepdims=int(keep_dims)), scalar(g, count))
    elif op_type in _NEUTRAL and g.options.opset < _EMPTY_REDUCTIONS_SINCE:
        extra = [int(axis in listed and not size) for axis, size in enumerate(x.sizes)]
        x = padded(g, x, [0] * x.rank, extra, _NEUTRAL[op_type])
    if op_type == "ReduceLogSumExp":
        return workarounds.log_sum_exp(g, x, listed, keep_dims)
    (result,) = g.node(op_type, [x, listed], [x.dtype], keepdims=int(keep_dims))
    if op_type in ("ReduceMax", "ReduceMin") and x.dtype == "fp32":
        return workarounds.keep_nan(g, result, x, listed, keep_dims)
    return result


@lowers("reduce_argmax", "reduce_argmin")
def reduce_arg(g: Graph, op: Op, x: Tensor, axis: int, keep_dims: bool, output_dtype: str) -> Tensor:
    find = g.ArgMax if op.kind == "reduce_argmax" else g.ArgMin
    return find(g.cast(x, "int32") if x.dtype == "bool" else x, axis=axis % x.rank, keepdims=int(keep_dims))
