"""Padding and sliding windows over the spatial axes of [batch, channel, ...], for convolutions and pools."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..errors import InvalidModelError, RunError
from ..mil.types import Array

Sizes = Sequence[int]
Padding = list[tuple[int, int]]


def steps(setting: str, given: Sizes | None, rank: int) -> Sizes:
    """Strides or dilations, which are all 1 by default."""
    if given is not None and (len(given) != rank or min(given) < 1):
        raise InvalidModelError(f"needs {rank} positive {setting}, not {list(given)}")
    return given or (1,) * rank


def dilated(kernel: Sizes, dilations: Sizes) -> list[int]:
    return [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]


def padding(pad_type: str, pad: Sizes | None, totals: Sizes) -> Padding:
    """Elements before and after each axis. `totals` is what the `same` types have to share between the two."""
    if pad_type == "custom" and pad is not None:
        return list(zip(pad[::2], pad[1::2], strict=True))
    if pad_type in ("valid", "custom"):
        return [(0, 0)] * len(totals)
    halves = [(max(total, 0) // 2, (max(total, 0) + 1) // 2) for total in totals]
    return halves if pad_type == "same" else [(large, small) for small, large in halves]


def same_totals(sizes: Sizes, spans: Sizes, strides: Sizes) -> list[int]:
    """The padding that makes each axis come out as ceil(size / stride)."""
    return [(-(-n // s) - 1) * s + span - n for n, span, s in zip(sizes, spans, strides, strict=True)]


def padded(x: Array, pads: Padding, value: float = 0) -> Array:
    """Pads the last axes. A negative amount crops."""
    pads = [(0, 0)] * (x.ndim - len(pads)) + pads
    if any(max(pair) > 0 for pair in pads):
        x = np.pad(x, [(max(before, 0), max(after, 0)) for before, after in pads], constant_values=value)
    return x[(..., *(slice(max(-before, 0), min(after, 0) or None) for before, after in pads))]


def windows(x: Array, kernel: Sizes, strides: Sizes, dilations: Sizes) -> Array:
    """A view of shape [batch, channel, *positions, *kernel]."""
    spans = dilated(kernel, dilations)
    if any(span > size for span, size in zip(spans, x.shape[2:], strict=True)):
        raise RunError(f"has a window of {spans}, which is larger than its padded input of {list(x.shape[2:])}")
    view: Array = sliding_window_view(x, spans, tuple(range(2, x.ndim)))  # type: ignore[call-overload,unused-ignore]
    return view[tuple(slice(None, None, step) for step in (1, 1, *strides, *dilations))]
