"""Pictures on disk."""

import importlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UsageError

_SUFFIXES = frozenset(".avif .bmp .gif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split())
_HOLD_FLOATS = (".tif", ".tiff")


def pillow(module: str = "Image") -> Any:
    try:
        return importlib.import_module(f"PIL.{module}")
    except ImportError:
        raise UsageError("pictures need Pillow", hint="pip install pillow") from None


def is_picture(value: Any) -> bool:
    """Whether it is a PIL image."""
    return hasattr(value, "getbands")


def is_picture_name(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def open_picture(path: Path) -> Any:
    """Raises Pillow's own errors for a file that is none."""
    with pillow().open(path) as picture:
        picture.load()
    pillow("ImageOps").exif_transpose(picture)  # damaged EXIF data shows only when it is used
    return picture


def pictures_in(folder: Path) -> list[Path]:
    """By name. Hidden files and inner folders are passed over."""
    try:
        files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    except OSError as error:
        raise UsageError(f"cannot read {folder}: {error.strerror}", hint="check its permissions") from error
    pictures = list(filter(is_picture_name, files))
    if not pictures:
        raise UsageError(f"{folder} holds no pictures", hint=f"their names end in {', '.join(sorted(_SUFFIXES))}")
    if others := [path.name for path in files if not is_picture_name(path)]:
        message = (
            f"left out {len(others)} of the files in {folder}, such as {others[0]}: they are not named as pictures"
        )
        warnings.warn(message, stacklevel=2)
    return pictures


def save_picture(picture: Any, path: Path, suffix: str) -> None:
    """In the format that `suffix` stands for. Only TIFF holds floats: elsewhere they are spread from black to white."""
    format = pillow().registered_extensions().get(suffix.lower())
    if format is None:
        raise UsageError(f"this Pillow cannot write {suffix} files", hint="use .png")
    if picture.mode == "F" and suffix.lower() not in _HOLD_FLOATS:
        values = np.asarray(picture)
        finite = values[np.isfinite(values)]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        warnings.warn(
            f"the picture shows {low:g} as black and {high:g} as white; .tiff keeps the numbers", stacklevel=2
        )
        levels = np.interp(np.nan_to_num(values, nan=low), (low, high), (0, 255))
        picture = pillow().fromarray(levels.round().astype(np.uint8))
    picture.save(path, format)
