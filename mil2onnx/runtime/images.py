"""Pictures as a model's inputs. Pillow is optional, so it is imported only for them."""

from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UsageError
from ..mil.signature import Port
from ..mil.types import Array

_PILLOW_MODES = {"Grayscale": "L", "Grayscale16Half": "F"}  # any other colour space is RGB


def is_image(value: Any) -> bool:
    """Whether it is a PIL image."""
    return hasattr(value, "getbands")


def open_image(path: Path) -> Any:
    try:
        from PIL import Image, ImageOps
    except ImportError:
        raise UsageError(f"{path} is not a .npy file, and images need Pillow", hint="pip install pillow") from None
    with Image.open(path) as image:
        return ImageOps.exif_transpose(image)


def pixels(image: Any, port: Port) -> Array:
    """[1, channels, height, width], resized to the nearest size that the model allows."""
    from PIL import Image

    if port.feature.image is None:
        raise UsageError(
            f"the model does not describe '{port.name}' as an image, so its scale and colour order are unknown",
            hint=f"give a {port.type}",
        )
    colorspace = port.feature.image.colorspace
    image = image.convert(_PILLOW_MODES.get(colorspace, "RGB"))
    height, width = _nearest_size(port, image.height, image.width)
    if (width, height) != image.size:
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    planes = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    if colorspace == "BGR":
        planes = planes[::-1]
    return np.expand_dims(planes, tuple(range(port.type.rank - 3)))


def _nearest_size(port: Port, height: int, width: int) -> tuple[int, ...]:
    if port.feature.enumerated:
        sizes = [shape[-2:] for shape in port.feature.enumerated]
        return min(sizes, key=lambda size: abs(size[0] - height) + abs(size[1] - width))
    ranges = port.feature.ranges or [(size or 1, size) for size in port.type.shape]
    wanted = zip((height, width), ranges[-2:], strict=True)
    return tuple(max(low, min(size, high or size)) for size, (low, high) in wanted)
