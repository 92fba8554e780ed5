"""Layers that make, sort and mask tensors."""

import math
from typing import Any

import numpy as np

from ....mil.ir import Value
from ..builder import LayerBuilder
from ..problems import need
from ..registry import translates
from ..weights import weight


@translates("loadConstant")
def load_constant(b: LayerBuilder, p: Any) -> Value:
    need(len(p.shape) == 3, f"the shape {list(p.shape)} needs channels, a height and a width")
    return weight(b, p.data, (1, *p.shape), channel_axis=1)


@translates("loadConstantND")
def load_constant_nd(b: LayerBuilder, p: Any) -> Value:
    return weight(b, p.data, p.shape or [1])


@translates("fillStatic")
def fill_static(b: LayerBuilder, p: Any) -> Value:
    return b.fill(list(p.targetShape), p.value)


@translates("fillLike")
def fill_like(b: LayerBuilder, p: Any, like: Value) -> Value:
    return b.fill(b.sizes(like), p.value)


@translates("fillDynamic")
def fill_dynamic(b: LayerBuilder, p: Any, shape: Value) -> Value:
    return b.fill(b.entries(shape), p.value)


@translates("rangeStatic")
def range_static(b: LayerBuilder, p: Any) -> Value:
    return range_dynamic(b, p, b.const(p.endValue))


@translates("rangeDynamic")
def range_dynamic(b: LayerBuilder, p: Any, end: Value, start: Value | None = None, step: Value | None = None) -> Value:
    bounds = {"start": start or b.const(p.startValue), "end": end, "step": step or b.const(p.stepSizeValue)}
    bounds = {name: b.reshape(bound, []) for name, bound in bounds.items()}
    first, stop, stride = (float(b.known.partly(bound)) for bound in bounds.values())
    need(stride != 0, "the step is 0")
    with np.errstate(all="ignore"):
        steps = float(np.float32(stop - first) / np.float32(stride))  # in fp32, 9 / 1e-6 is whole, as was meant
    need(not math.isinf(steps), "the range has no end")
    count = None if math.isnan(steps) else max(math.ceil(steps), 0)
    whole = {name: b.whole_numbers(bound) for name, bound in bounds.items()}
    return b.op("range_1d", result_shape=[count], **(whole if all(whole.values()) else bounds))


@translates("oneHot")
def one_hot(b: LayerBuilder, p: Any, indices: Value, size: Value | None = None) -> Value:
    depth = b.reshape(b.vector([p.oneHotVectorSize if size is None else b.single(size)]), [])
    depth = b.integers(depth)  # a constant, if it is known
    settings = {"axis": p.axis, "on_value": p.onValue, "off_value": p.offValue}
    return b.op("one_hot", indices=b.integers(indices), one_hot_vector_size=depth, **settings)


@translates("cumSum")
def cumulative_sum(b: LayerBuilder, p: Any, x: Value, axis_blob: Value | None = None) -> Value:
    def along(axis: int) -> Value:
        return b.op("cumsum", x=x, axis=axis, exclusive=p.excludeFinalSum, reverse=p.reverse)

    axis = p.axis if axis_blob is None else b.single(axis_blob)
    if isinstance(axis, int):
        return along(axis)
    result = along(0)
    for candidate in range(1, x.rank):
        is_chosen = b.binary("logical_or", *(b.binary("equal", axis, n) for n in (candidate, candidate - x.rank)))
        result = b.op("select", cond=is_chosen, a=along(candidate), b=result)
    return result


@translates("topK")
def top_k(b: LayerBuilder, p: Any, x: Value, k_blob: Value | None = None) -> list[Value]:
    k, length = p.K if k_blob is None else b.single(k_blob), x.outline[b.axis(x, p.axis)]
    if isinstance(k, int):
        need(k >= 0 and (length is None or k <= length), f"cannot take {k} elements along axis {p.axis} of {x!r}")
        return b.results("topk", x=x, k=k, axis=p.axis, ascending=p.useBottomK)
    everything = b.results("topk", x=x, k=-1, axis=p.axis, ascending=p.useBottomK)
    return [b.take(result, p.axis, 0, k) for result in everything]


@translates("argSort")
def argsort(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op("argsort", x=x, axis=p.axis, ascending=not p.descending)


@translates("whereNonZero")
def where_non_zero(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.op("non_zero", x=x)


@translates("matrixBandPart")
def band_part(b: LayerBuilder, p: Any, x: Value) -> Value:
    return _band(b, x, p.numLower, p.numUpper)


@translates("lowerTriangular")
def lower_triangular(b: LayerBuilder, p: Any, x: Value) -> Value:
    return _band(b, x, -1, p.k) if p.k >= 0 else _outside_band(b, x, -p.k - 1, -1)


@translates("upperTriangular")
def upper_triangular(b: LayerBuilder, p: Any, x: Value) -> Value:
    return _band(b, x, -p.k, -1) if p.k <= 0 else _outside_band(b, x, -1, p.k - 1)


def _band(b: LayerBuilder, x: Value, lower: int, upper: int) -> Value:
    need(x.rank >= 2, f"{x!r} holds no matrix")
    return b.op("band_part", x=x, lower=lower, upper=upper)


def _outside_band(b: LayerBuilder, x: Value, lower: int, upper: int) -> Value:
    """MIL's band always holds the main diagonal."""
    is_inside = b.booleans(_band(b, b.fill(b.sizes(x)[-2:], 1), lower, upper))
    return b.op("select", cond=is_inside, a=0.0, b=x)
