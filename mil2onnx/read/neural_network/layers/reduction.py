"""Reductions."""

from typing import Any

from ....mil.ir import Value
from ..builder import LayerBuilder
from ..problems import chosen, need
from ..registry import translates, translates_each

_ALONG_ANY_AXES = {
    "reduceL1": "reduce_l1_norm",
    "reduceL2": "reduce_l2_norm",
    "reduceMax": "reduce_max",
    "reduceMin": "reduce_min",
    "reduceSum": "reduce_sum",
    "reduceProd": "reduce_prod",
    "reduceMean": "reduce_mean",
    "reduceLogSum": "reduce_log_sum",
    "reduceSumSquare": "reduce_sum_square",
    "reduceLogSumExp": "reduce_log_sum_exp",
}
_MODES = "sum mean prod sum_of_logs sum_square l1_norm l2_norm max min argmax".split()
_AXES = [(-3, -2, -1), (-2, -1), (-3,), (-2,), (-1,)]


def along_any_axes(kind: str, b: LayerBuilder, p: Any, x: Value) -> Value:
    axes = range(x.rank) if p.reduceAll or not p.axes else sorted({b.axis(x, axis) for axis in p.axes})
    return b.op(kind, x=x, axes=axes, keep_dims=p.keepDims)


def position_of_extreme(kind: str, b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op(kind, x=x, axis=p.axis, keep_dims=not p.removeDim)


translates_each(_ALONG_ANY_AXES, along_any_axes)
translates_each({"argMax": "reduce_argmax", "argMin": "reduce_argmin"}, position_of_extreme)


@translates("reduce")
def reduce(b: LayerBuilder, p: Any, x: Value) -> Value:
    mode, axes = chosen(p.mode, _MODES, "mode"), chosen(p.axis, _AXES, "axis")
    if mode == "argmax":
        need(len(axes) == 1, "an argmax takes one axis")
        return b.op("reduce_argmax", x=x, axis=axes[0], keep_dims=True)
    if mode == "sum_of_logs":
        x, mode = b.op("log", x=x, epsilon=p.epsilon or 1e-6), "sum"
    return b.op(f"reduce_{mode}", x=x, axes=axes, keep_dims=True)
