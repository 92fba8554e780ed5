"""From a picture to the tensor of an image input, and back from that of an image output."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import UsageError
from ...mil.description import Image
from ...mil.signature import Port
from ...mil.types import Array
from ...options.types import Fit
from .files import pillow
from .fitting import Frame, Size, input_size

_PILLOW_MODES = {"Grayscale": "L", "Grayscale16Half": "F"}  # any other colour space is RGB
_LEVELS_OF_16_BITS = 257  # to one level of 8


def pixels(pictures: Sequence[Any], port: Port, fit: Fit) -> Array:
    """A row for each picture, all at the size that suits the first."""
    image = port.feature.image
    if image is None:
        raise UsageError(
            f"the model does not describe '{port.name}' as an image, so its scale and colour order are unknown",
            hint=f"give a {port.type}",
        )
    converted = [_in_mode(upright(picture), _PILLOW_MODES.get(image.colorspace, "RGB")) for picture in pictures]
    if any(0 in picture.size for picture in converted):
        raise UsageError(f"the picture for '{port.name}' is empty", hint="give one with at least one pixel")
    size = input_size(port, converted[0].size)
    rows = [np.atleast_3d(Frame.of(picture.size, size, fit).apply(picture)) for picture in converted]
    return in_layout_of(image, np.stack(rows))


def upright(picture: Any) -> Any:
    """As a viewer shows it: turned as its EXIF data says, and on white where it is transparent."""
    is_deep = picture.mode == "I" and (picture.format in ("PNG", "PPM") or np.asarray(picture).max(initial=0) > 255)
    picture = pillow("ImageOps").exif_transpose(picture)
    if is_deep:  # Pillow opens some 16-bit files in its mode for 32 bits
        return pillow().fromarray(np.asarray(picture).clip(0, 2**16 - 1).astype(np.uint16))
    if not picture.has_transparency_data or picture.mode.startswith("I"):
        return picture
    coloured = picture.convert("RGBA")
    if coloured.getchannel("A").getextrema()[0] < 255:
        warnings.warn("a picture is partly transparent, and the model sees it on white", stacklevel=2)
    return pillow().alpha_composite(pillow().new("RGBA", picture.size, "white"), coloured).convert("RGB")


def in_rgb(picture: Any) -> Any:
    """Of one that is `upright`."""
    return _in_mode(picture, "RGB")


def _in_mode(picture: Any, mode: str) -> Any:
    """Pillow itself would cut 16-bit levels off at 255."""
    if picture.mode.startswith("I;16"):
        levels = np.asarray(picture).astype(np.float32)
        picture = pillow().fromarray(levels if mode == "F" else _as_bytes(levels / _LEVELS_OF_16_BITS))
    return picture.convert(mode)


def _as_bytes(levels: Array) -> Array:
    return np.asarray(np.nan_to_num(levels).clip(0, 255).round(), np.uint8)


def in_layout_of(image: Image, rows: Array) -> Array:
    """From [batch, height, width, channels] in RGB order."""
    if image.colorspace == "BGR":
        rows = rows[..., ::-1]
    return rows if image.channels_last else rows.transpose(0, 3, 1, 2)


def picture_size(image: Image, array: Array) -> Size:
    height, width = (array.shape[axis] for axis in image.spatial_axes)
    return width, height


def to_picture(image: Image, array: Array, name: str) -> Any:
    """Of one row, with or without its batch axis. Only Grayscale16Half keeps its floats."""
    row = array[0] if array.ndim == 4 and len(array) == 1 else array
    if row.ndim == 3 and not image.channels_last:
        row = row.transpose(1, 2, 0)
    if row.ndim != 3 or row.shape[-1] != image.channels or row.dtype.kind not in "iuf":
        problem = f"an array of {array.dtype} {list(array.shape)} is not one picture of '{name}'"
        raise UsageError(problem, hint="give the model's own output, or one row of a batch")
    if image.colorspace == "BGR":
        row = row[..., ::-1]
    levels = row.astype(np.float32)
    if image.has_bytes:
        levels = _as_bytes(levels)
    return pillow().fromarray(levels[..., 0] if image.channels == 1 else levels)
