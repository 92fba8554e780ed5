"""Pools over one to three spatial axes."""

from typing import Any

import numpy as np

from ...mil.ir import Op
from ...mil.types import Array
from ..registry import evaluates
from ..windows import Padding, Sizes, padded, padding, same_totals, steps, windows


def _overhang(size: int, before: int, after: int, kernel: int, stride: int, declared: int | None) -> int:
    """How far the last window of ceil mode reaches past the padding."""
    count = -(-(size + before + after - kernel) // stride) + 1
    # PyTorch drops a window that starts beyond the input. Without padding, coremltools declares room for it.
    if (count - 1) * stride >= size + before and declared != count:
        count -= 1
    return max((count - 1) * stride + kernel - (size + before + after), 0)


def _combined(x: Array, combine: np.ufunc, kernel: Sizes, strides: Sizes) -> Array:
    view = windows(x, kernel, strides, (1,) * len(kernel))
    if np.prod(kernel) > np.prod(view.shape[2 : x.ndim]):  # few large windows, as in a global pool
        return np.asarray(combine.reduce(view, tuple(range(x.ndim, view.ndim))))
    first, *others = np.ndindex(*kernel)
    result = view[(..., *first)].copy()
    for tap in others:
        combine(result, view[(..., *tap)], out=result)
    return result


@evaluates("avg_pool", "l2_pool", "max_pool")
def pool(
    op: Op,
    x: Array,
    kernel_sizes: Sizes,
    strides: Sizes | None,
    pad_type: str,
    pad: Sizes | None,
    ceil_mode: bool,
    exclude_padding_from_average: bool | None,
) -> Array:
    sizes = x.shape[2:]
    strides = steps("strides", strides, len(sizes))
    pads = padding(pad_type, pad, same_totals(sizes, kernel_sizes, strides))
    axes = zip(sizes, pads, kernel_sizes, strides, op.output.outline[2:], strict=True)
    beyond: Padding = [(0, _overhang(size, *pair, k, s, n) if ceil_mode else 0) for size, pair, k, s, n in axes]

    def pooled(values: Array, combine: Any, filler: float) -> Array:
        return _combined(padded(padded(values, pads, filler), beyond, filler), combine, kernel_sizes, strides)

    if op.kind == "max_pool":
        return pooled(x, np.maximum, -np.inf)
    if op.kind == "l2_pool":
        return np.sqrt(pooled(x * x, np.add, 0))
    # On a device, what ceil mode adds counts as padding does (apple/coremltools#2844). In PyTorch it never counts.
    counts = pooled(np.ones((1, 1, *sizes), np.float32), np.add, 0 if exclude_padding_from_average else 1)
    return pooled(x, np.add, 0) / np.maximum(counts, 1)
