"""Pools."""

import math
from typing import Any

from ...mil.ir import Op
from .. import workarounds
from ..graph import Graph, Tensor
from ..helpers.sizes import Size, all_static, sizes_of
from ..helpers.views import filled, padded
from ..helpers.windows import Window, window
from ..registry import lowers


def _window(op: Op, x: Tensor) -> Window:
    settings = op.settings
    return window(x, settings["kernel_sizes"], settings["strides"], None, settings["pad_type"], settings["pad"])


def _overhang(op: Op, x: Tensor, w: Window) -> list[int]:
    """How far ceil_mode lets the last window reach beyond the padding. Runtimes differ on ONNX's own ceil_mode."""
    amounts = [0] * len(w.kernel)
    if not op.settings["ceil_mode"] or w.is_same:
        return amounts
    for axis, (kernel, stride) in enumerate(zip(w.kernel, w.strides, strict=True)):
        before, after = w.pad[2 * axis : 2 * axis + 2]
        size, count = x.sizes[axis + 2], op.output.outline[axis + 2]
        if size is None or count is None:
            # As far as the stride allows, short of a window that starts beyond the input.
            amounts[axis] = max(min(stride - 1, kernel - 1 - after), 0)
        else:
            amounts[axis] = max((count - 1) * stride + kernel - before - size - after, 0)
    return amounts


def pooled(
    g: Graph, op_type: str, x: Tensor, w: Window, before: list[Size], after: list[Size], value: float, **attributes: int
) -> Tensor:
    """Pool `x` as if it were padded with `value`."""
    pads = _own_pads(w, before, after)
    if pads and attributes.get("count_include_pad") and not workarounds.average_can_count(pads):
        pads = None
    if pads is None:
        x = padded(g, x, before, after, value)
    workarounds.keep_pad_apart(g, x)
    return g.node(op_type, [x], [x.dtype], "", kernel_shape=w.kernel, strides=w.strides, pads=pads, **attributes)[0]


def _own_pads(w: Window, before: list[Size], after: list[Size]) -> list[int] | None:
    """The padding as a pool's attribute, which ONNX Runtime wants to be less than the kernel."""
    pads = all_static(before + after)
    return pads if pads and all(pad < size for pad, size in zip(pads, w.kernel * 2, strict=True)) else None


def _sum(amounts: list[Size], more: list[int]) -> list[Size]:
    return [amount + extra for amount, extra in zip(amounts, more, strict=True)]


@lowers("max_pool", "l2_pool")
def max_or_l2_pool(g: Graph, op: Op, x: Tensor, **_: Any) -> Tensor:
    w = _window(op, x)
    before, after = w.padding(g, x)
    after = _sum(after, _overhang(op, x, w))
    if op.kind == "l2_pool":

        def average(squares: Tensor) -> Tensor:
            return pooled(g, "AveragePool", squares, w, before, after, 0, count_include_pad=1)

        return workarounds.l2_from_average(g, x, math.prod(w.kernel), average)
    return pooled(g, "MaxPool", x, w, before, after, -math.inf)


@lowers("avg_pool")
def avg_pool(g: Graph, op: Op, x: Tensor, exclude_padding_from_average: bool, **_: Any) -> Tensor:
    """What ceil mode adds is padding like any other."""
    w = _window(op, x)
    before, after = w.padding(g, x)
    after = _sum(after, _overhang(op, x, w))
    counts_padding = not exclude_padding_from_average and any(amount != 0 for amount in before + after)
    if not counts_padding and _own_pads(w, before, after) is not None:
        return pooled(g, "AveragePool", x, w, before, after, 0, count_include_pad=0)
    means = pooled(g, "AveragePool", x, w, before, after, 0, count_include_pad=1)
    if counts_padding:
        return means
    # Each mean is divided by the share of its window that lies inside. A window wholly outside gives 0.
    ones = filled(g, [1, 1, *sizes_of(g, x, range(2, x.rank))], 1)
    shares = pooled(g, "AveragePool", ones, w, before, after, 0, count_include_pad=1)
    return g.Div(means, g.Max(shares, g.like(shares, 1 / math.prod(w.kernel))))
