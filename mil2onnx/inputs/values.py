"""Seeded values for an input, which fit what the program does with it."""

import math

import numpy as np

from ..analysis.uses import Purpose, Use
from ..mil.signature import Port
from ..mil.types import NUMPY, Array, is_float, is_integer
from . import bounds
from .styles import Style


def make_input(
    port: Port, use: Use, shape: tuple[int, ...], style: Style, longest_axis: int, random: np.random.Generator
) -> Array:
    """`longest_axis` is that of any input, which is the best guess for a length."""
    dtype = port.type.dtype
    values: Array
    if dtype == "string":
        values = random.integers(0, 100, shape).astype(str)
    elif port.feature.image is not None and port.feature.image.channels_last:
        values = np.moveaxis(_picture((shape[0], shape[3], *shape[1:3]), style, random), 1, -1)
    elif port.feature.image is not None:
        values = _picture(shape, style, random)
    elif dtype == "bool":
        values = _booleans(shape, random)
    elif _is_count(use, shape, dtype):
        low, high = _count_range(use, shape, style, longest_axis)
        values = random.integers(low, high + 1, shape)
        if Purpose.INDEX in use.purposes and math.prod(shape) > 1:
            values.flat[-1] = high
    elif Purpose.MASK in use.purposes and (not is_float(dtype) or style.scale >= 1):
        values = _padding_mask(shape, style, random)
    elif is_float(dtype):
        values = _floats(use, shape, style, random)
    else:
        may_be_negative = style.scale > 1 and style.is_signed and not use.purposes and NUMPY[dtype].kind == "i"
        high = min(1 + round(7 * style.scale * max(style.reach, bounds.LEAST_INTEGER_REACH)), bounds.LARGEST_INTEGER)
        values = random.integers(-20 if may_be_negative else 1, high + 1, shape)
    if is_integer(dtype):
        values = np.minimum(values, np.iinfo(NUMPY[dtype]).max)
    return np.array(values).astype(NUMPY[dtype], order="C")


def _booleans(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """A single one is a switch. Several may be a mask, which should keep most elements, and always the first."""
    if math.prod(shape) <= 1:
        return np.full(shape, random.random() < 0.5)
    values = random.random(shape) < 0.7
    values.flat[0] = True
    return values


def _is_count(use: Use, shape: tuple[int, ...], dtype: str) -> bool:
    if use.purposes & {Purpose.INDEX, Purpose.POSITION, Purpose.SIZE}:
        return True
    # A matrix of floats that is compared with positions is more likely data than lengths.
    could_be_lengths = not is_float(dtype) or len(shape) <= 1 or math.prod(shape) == 1
    return Purpose.LENGTH in use.purposes and could_be_lengths


def _count_range(use: Use, shape: tuple[int, ...], style: Style, longest_axis: int) -> tuple[int, int]:
    """Inclusive."""
    low = math.ceil(use.low)
    if math.isfinite(use.high):
        largest = min(use.high, use.span) if use.span > 1 else use.high
        high = max(math.floor(largest), low)
        # A position is often added to a length that is known only when the model runs.
        reach = style.reach / 2 if Purpose.POSITION in use.purposes else style.reach
        least_width = 1 if math.prod(shape) > 1 else 0
        high = min(high, low + max(round((high - low) * reach), least_width))
    elif Purpose.LENGTH in use.purposes:
        high = max(math.floor(use.span) or longest_axis, 1)
        low = max(high // 2, 1) if style.is_padded else high
    else:
        low = max(low, 1 if use.purposes & {Purpose.SIZE, Purpose.POSITIVE} else 0)
        high = low + round(3 * style.reach)
    if Purpose.SIZE in use.purposes:
        low = min(max(low, 1), high)
    return low, high


def _padding_mask(shape: tuple[int, ...], style: Style, random: np.random.Generator) -> Array:
    """Each row keeps its start, so that attention has something to look at."""
    axis = max((axis for axis, size in enumerate(shape) if size > 1), default=None)
    if axis is None:
        return np.full(shape, style.is_signed)
    if not style.is_padded:
        return np.ones(shape, bool)
    size = shape[axis]
    one_per_row = shape[:axis] + (1,) * (len(shape) - axis)
    lengths = random.integers((size + 1) // 2, size, one_per_row)
    return np.broadcast_to(_positions(shape, axis) < lengths, shape)


def _positions(shape: tuple[int, ...], axis: int) -> Array:
    """0, 1, 2 and so on, shaped to broadcast along an axis."""
    return np.expand_dims(np.arange(shape[axis]), tuple(range(1, len(shape) - axis)))


def _floats(use: Use, shape: tuple[int, ...], style: Style, random: np.random.Generator) -> Array:
    if Purpose.CONFIDENCE in use.purposes:
        return np.full(shape, style.confidence)
    if Purpose.OVERLAP in use.purposes:
        return random.uniform(0.3, 0.7, shape)
    if Purpose.UNIT in use.purposes:
        return random.uniform(0.05 if Purpose.POSITIVE in use.purposes else -0.9, 0.9, shape)
    if Purpose.POSITIVE in use.purposes:
        return random.uniform(0.5, 1.5, shape) * style.scale
    if not style.is_signed:
        return (random.random(shape, np.float32) * 0.9 + 0.1) * style.scale
    values = np.asarray(random.standard_normal(shape, np.float32))
    if style.is_extreme and values.size:  # chance would leave a short input without its tails
        values.flat[random.integers(values.size)] = bounds.TAIL
        values.flat[random.integers(values.size)] = -bounds.TAIL
    if shape:
        length = max(shape)
        axis = shape.index(length)
        if style.is_smooth and length >= 64:
            values = values * 0.2 + _tone(_positions(shape, axis), random)
        if style.has_silence:
            np.moveaxis(values, axis, 0)[: length // 3] = 0
    return np.asarray(values * style.scale)


def _tone(time: Array, random: np.random.Generator) -> Array:
    """A pitch with three overtones."""
    pitch = random.uniform(0.03, 0.2)
    waves = [np.sin(time * pitch * harmonic + random.uniform(0, 6)) / harmonic for harmonic in (1, 2, 3, 4)]
    return np.asarray(sum(waves))


def _picture(shape: tuple[int, ...], style: Style, random: np.random.Generator) -> Array:
    """Noise, or coloured boxes under a little of it."""
    noise = random.integers(0, 256, shape)
    if len(shape) < 2 or not style.is_signed:
        return noise
    height, width = shape[-2:]
    picture = np.full(shape, 128.0)
    for _ in range(24):
        top, bottom = np.sort(random.integers(0, height + 1, 2))
        left, right = np.sort(random.integers(0, width + 1, 2))
        picture[..., top:bottom, left:right] = random.uniform(0, 255, (*shape[:-2], 1, 1))
    return np.asarray(np.round(picture * 0.85 + noise * 0.15))
