"""Pools."""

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
    settings = padding(p)
    if p.HasField("includeLastPixel"):
        rows, columns = height_and_width(p.includeLastPixel.paddingAmounts, 0, "padding")
        settings = {"pad_type": "custom", "pad": (rows, rows, columns, columns), "ceil_mode": True}
    if kind == "avg_pool":
        settings["exclude_padding_from_average"] = p.avgPoolExcludePadding
    kernel, strides = height_and_width(p.kernelSize, 3, "kernel size"), height_and_width(p.stride, 1, "stride")
    return b.on_images(x, lambda images: b.op(kind, x=images, kernel_sizes=kernel, strides=strides, **settings))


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
