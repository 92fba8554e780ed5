"""Which size a picture gets, and how it is fitted to that. Sizes are (width, height), as in Pillow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ...mil.signature import Port
from ...options.types import Fit
from .files import pillow

Size: TypeAlias = tuple[int, int]
Box: TypeAlias = tuple[int, int, int, int]  # left, top, right, bottom

# Of listed sizes, one with the picture's proportions is preferred until another is far nearer in size.
PROPORTIONS_WEIGHT = 8


@dataclass(frozen=True)
class Frame:
    """The part of a picture that is used, and where that lies in the model's input."""

    size: Size  # of the input
    used: Box
    placed: Box

    @staticmethod
    def of(picture: Size, size: Size, fit: Fit) -> "Frame":
        used = _centred(size, picture) if fit == "crop" else (0, 0, *picture)
        placed = _centred(picture, size) if fit == "pad" else (0, 0, *size)
        return Frame(size, used, placed)

    def apply(self, picture: Any) -> Any:
        left, top, right, bottom = self.placed
        resized = picture.crop(self.used).resize((right - left, bottom - top), pillow().Resampling.BILINEAR)
        fitted = pillow().new(picture.mode, self.size)
        fitted.paste(resized, (left, top))
        return fitted

    def in_picture(self, x: float, y: float) -> tuple[float, float]:
        """From fractions of the input to pixels of the picture."""
        return self._along(0, x), self._along(1, y)

    def _along(self, axis: int, fraction: float) -> float:
        used_start, used_end = self.used[axis::2]
        placed_start, placed_end = self.placed[axis::2]
        share = (fraction * self.size[axis] - placed_start) / (placed_end - placed_start)
        return used_start + share * (used_end - used_start)


def _centred(proportions: Size, within: Size) -> Box:
    """The largest box of those proportions. `adapt/fitting.py` works it out in the same integers."""

    def side(axis: int, other: int) -> int:
        nearest = (2 * proportions[axis] * within[other] + proportions[other]) // (2 * proportions[other])
        return min(max(nearest, 1), within[axis])

    width, height = side(0, 1), side(1, 0)
    left, top = (within[0] - width) // 2, (within[1] - height) // 2
    return left, top, left + width, top + height


def input_size(port: Port, picture: Size) -> Size:
    """Of the sizes that an image input allows, the one that suits the picture."""
    assert port.feature.image is not None
    height_axis, width_axis = port.feature.image.spatial_axes
    if port.feature.enumerated:
        sizes = [(shape[width_axis], shape[height_axis]) for shape in port.feature.enumerated]
        return min(sizes, key=lambda size: _misfit(size, picture))
    ranges = port.feature.ranges or [(size or 1, size) for size in port.type.shape]
    return _scaled_into(picture, [ranges[width_axis], ranges[height_axis]])


def _misfit(size: Size, picture: Size) -> tuple[bool, float]:
    """Whether one is upright and the other lies on its side, and then how unlike they are."""
    width, height, picture_width, picture_height = (math.log(max(side, 1)) for side in (*size, *picture))
    proportions, wanted = width - height, picture_width - picture_height
    scaling = abs(width + height - picture_width - picture_height) / 2
    return proportions * wanted < 0, PROPORTIONS_WEIGHT * abs(proportions - wanted) + scaling


def _scaled_into(picture: Size, ranges: Sequence[tuple[int, int | None]]) -> Size:
    """Both sides are scaled alike, and as little as will do. The proportions change only if no scale fits."""
    bounds = [(max(low, 1), high or math.inf) for low, high in ranges]
    least = max(low / side for side, (low, _) in zip(picture, bounds, strict=True))
    most = min(high / side for side, (_, high) in zip(picture, bounds, strict=True))
    scale = min(max(1, least), most)
    width, height = (
        round(min(max(side * scale, low), high)) for side, (low, high) in zip(picture, bounds, strict=True)
    )
    return width, height
