"""Pools."""

from collections.abc import Sequence
from typing import Any

from ....mil.ir import Value
from ..builder import LayerBuilder
from ..problems import chosen, height_and_width, need
from ..registry import translates
from .windows import padding, padding_3d, triple


@translates("pooling")
def pooling(b: LayerBuilder, p: Any, x: Value) -> Value:
    if p.globalPooling:
        kind = chosen(p.type, ["reduce_max", "reduce_mean", "reduce_l2_norm"], "pooling type")
        return b.op(kind, x=x, axes=(-2, -1), keep_dims=True)
    kind = chosen(p.type, ["max_pool", "avg_pool", "l2_pool"], "pooling type")
    kernel, strides = height_and_width(p.kernelSize, 3, "kernel size"), height_and_width(p.stride, 1, "stride")

    def pooled(images: Value) -> Value:
        if p.HasField("includeLastPixel"):
            return _with_last_pixel(b, p, kind, images, kernel, strides)
        settings = padding(p)
        if kind == "avg_pool":
            settings["exclude_padding_from_average"] = p.avgPoolExcludePadding
        return b.op(kind, x=images, kernel_sizes=kernel, strides=strides, **settings)

    return b.on_images(x, pooled)


def _with_last_pixel(
    b: LayerBuilder, p: Any, kind: str, x: Value, kernel: Sequence[int], strides: Sequence[int]
) -> Value:
    """Written as more padding at the end. MIL's ceil mode drops other windows, and counts the overhang in a mean."""
    need(min(strides) > 0, f"the strides {list(strides)} must be positive")
    rows, columns = amounts = height_and_width(p.includeLastPixel.paddingAmounts, 0, "padding")
    axes = zip(x.outline[2:], amounts, kernel, strides, strict=True)
    below, beside = (_overhang(*axis, has_padding=any(amounts)) for axis in axes)
    settings: dict[str, Any] = {"pad": (rows, rows + below, columns, columns + beside)}
    if kind == "avg_pool":
        counts_padding = any(amounts) and not p.avgPoolExcludePadding
        counts_all = counts_padding and below <= 0 and beside <= 0
        settings["exclude_padding_from_average"] = not counts_all
        if counts_padding and not counts_all:  # as in Caffe, the padding counts and the overhang does not
            x = b.op("pad", x=x, pad=[rows, rows + min(below, 0), columns, columns + min(beside, 0)])
            settings["pad"] = (0, max(below, 0), 0, max(beside, 0))
    return b.op(kind, x=x, kernel_sizes=kernel, strides=strides, pad_type="custom", **settings)


def _overhang(size: int | None, amount: int, kernel: int, stride: int, has_padding: bool) -> int:
    """How far the last window may reach beyond the padding of one axis.

    With padding on either axis, one window that would start beyond the input is dropped.
    """
    reach = stride - 1
    if has_padding:
        reach = min(reach, max(kernel - 1 - amount, -1))
    if size is None or reach <= 0:
        return reach
    unused = (size + 2 * amount + reach - kernel) % stride
    return max(reach - unused, 0)


@translates("pooling3d")
def pooling_3d(b: LayerBuilder, p: Any, x: Value) -> Value:
    kind, settings = chosen(p.type, ["max_pool", "avg_pool"], "pooling type"), padding_3d(p)
    if kind == "avg_pool":
        settings["exclude_padding_from_average"] = p.countExcludePadding
    return b.op(kind, x=x, kernel_sizes=triple(p, "kernel"), strides=triple(p, "stride"), **settings)


@translates("globalPooling3d")
def global_pooling_3d(b: LayerBuilder, p: Any, x: Value) -> Value:
    need(x.rank == 5, f"{x!r} needs rank 5")
    return b.op(chosen(p.type, ["reduce_max", "reduce_mean"], "pooling type"), x=x, axes=(2, 3, 4), keep_dims=True)
