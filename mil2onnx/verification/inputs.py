"""Seeded values for an input, in several styles."""

import math
from dataclasses import dataclass

import numpy as np

from ..mil.signature import Port
from ..mil.types import NUMPY, Array, is_float
from .uses import Use


@dataclass(frozen=True)
class Style:
    name: str
    scale: float = 1.0
    is_signed: bool = True
    is_smooth: bool = False  # neighbouring elements are alike, as in sound and pictures
    reach: float = 1.0  # the share of its valid range that an index uses
    is_padded: bool = False  # masks and lengths leave out a tail
    has_history: bool = False  # states start filled
    omits: bool = False  # optional inputs are left out
    has_silence: bool = False  # a stretch of zeros, on which an epsilon decides the result
    is_extreme: bool = False
    confidence: float = 0.25  # a detector's threshold: noise seldom holds anything that passes the usual one


STYLES = (
    Style("normal", is_padded=True, has_history=True, confidence=1e-3),
    Style("small", scale=0.1, is_smooth=True, omits=True),
    Style("positive", is_signed=False, reach=0.1, confidence=1e-5),
    Style("faint", scale=0.003, reach=0.0, has_silence=True, omits=True, is_extreme=True),
    Style("large", scale=8.0, is_padded=True, has_history=True, is_extreme=True, confidence=1e-2),
    Style("large positive", scale=200.0, is_signed=False, reach=0.0, is_extreme=True, confidence=0.0),
)
COUNTING = frozenset({"index", "position", "size", "length"})


def make(
    port: Port, use: Use, shape: tuple[int, ...], style: Style, longest: int, random: np.random.Generator
) -> Array:
    """`longest` is the longest axis of any input, which is the best guess for a length."""
    dtype = port.type.dtype
    values: Array
    if dtype == "string":
        values = random.integers(0, 100, shape).astype(str)
    elif port.feature.image is not None:
        values = _picture(shape, style, random)
    elif dtype == "bool":
        values = random.random(shape) < 0.7 if math.prod(shape) > 1 else np.full(shape, random.random() < 0.5)
        values.flat[: min(values.size - 1, 1)] = True
    elif use.roles & {"index", "position", "size"} or ("length" in use.roles and _is_few(shape, dtype)):
        values = _counted(use, shape, style, longest, random)
    elif "mask" in use.roles and (not is_float(dtype) or style.scale >= 1):
        values = _kept(shape, style, random)
    elif is_float(dtype):
        values = _real(port, use, shape, style, random)
    else:
        low = -20 if style.scale > 1 and style.is_signed and not use.roles and dtype.startswith("int") else 1
        values = random.integers(low, 2 + round(min(7 * style.scale, 99)), shape)
    if not is_float(dtype) and dtype not in ("bool", "string"):
        values = np.minimum(values, np.iinfo(NUMPY[dtype]).max)
    return np.array(values).astype(NUMPY[dtype], order="C")


def _is_few(shape: tuple[int, ...], dtype: str) -> bool:
    return not is_float(dtype) or len(shape) <= 1 or math.prod(shape) == 1


def _counted(use: Use, shape: tuple[int, ...], style: Style, longest: int, random: np.random.Generator) -> Array:
    low = math.ceil(use.low)
    if math.isfinite(use.high):
        high = max(math.floor(min(use.high, use.span) if use.span > 1 else use.high), low)
        # A position is often added to a length that is known only when the model runs.
        share = style.reach / 2 if "position" in use.roles else style.reach
        high = min(high, low + max(round((high - low) * share), 1 if math.prod(shape) > 1 else 0))
    elif "length" in use.roles:
        high = max(math.floor(use.span) or longest, 1)
        low = max(high // 2, 1) if style.is_padded else high
    else:
        low = max(low, 1 if "size" in use.roles or "positive" in use.roles else 0)
        high = low + round(3 * style.reach)
    if "size" in use.roles:
        low = min(max(low, 1), high)
    return random.integers(low, high + 1, shape)


def _kept(shape: tuple[int, ...], style: Style, random: np.random.Generator) -> Array:
    """A padding mask. Each row keeps its start, so that attention has something to look at."""
    axis = max((axis for axis, size in enumerate(shape) if size > 1), default=None)
    if axis is None:
        return np.full(shape, style.is_signed)
    if not style.is_padded:
        return np.ones(shape, bool)
    size, after = shape[axis], (1,) * (len(shape) - axis - 1)
    lengths = random.integers((size + 1) // 2, size, (*shape[:axis], 1, *after))
    return np.broadcast_to(np.arange(size).reshape(size, *after) < lengths, shape)


def _real(port: Port, use: Use, shape: tuple[int, ...], style: Style, random: np.random.Generator) -> Array:
    if "confidence" in use.roles:
        return np.full(shape, style.confidence)
    if "overlap" in use.roles:
        return random.uniform(0.3, 0.7, shape)
    if "unit" in use.roles:
        return random.uniform(0.05 if "positive" in use.roles else -0.9, 0.9, shape)
    if "positive" in use.roles:
        return random.uniform(0.5, 1.5, shape) * style.scale
    if not style.is_signed:
        return (random.random(shape, np.float32) * 0.9 + 0.1) * style.scale
    values = np.asarray(random.standard_normal(shape, np.float32))
    if style.is_smooth and shape and max(shape) >= 64:
        axis = shape.index(max(shape))
        time = np.arange(shape[axis]).reshape(-1, *(1,) * (len(shape) - axis - 1))
        pitch = random.uniform(0.03, 0.2)
        values = values * 0.2 + sum(np.sin(time * pitch * n + random.uniform(0, 6)) / n for n in (1, 2, 3, 4))
    if style.has_silence and shape:
        np.moveaxis(values, shape.index(max(shape)), 0)[: max(shape) // 3] = 0
    return np.asarray(values * style.scale)


def _picture(shape: tuple[int, ...], style: Style, random: np.random.Generator) -> Array:
    """Noise, or coloured boxes under a little of it."""
    noise = random.integers(0, 256, shape)
    if len(shape) < 2 or not style.is_signed:
        return noise
    picture = np.full(shape, 128.0)
    for _ in range(24):
        (top, bottom), (left, right) = (np.sort(random.integers(0, size + 1, 2)) for size in shape[-2:])
        picture[..., top:bottom, left:right] = random.uniform(0, 255, (*shape[:-2], 1, 1))
    return np.asarray(np.round(picture * 0.85 + noise * 0.15))
