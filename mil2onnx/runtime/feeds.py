"""Turns what a caller gives into a model's inputs, and says which one is wrong."""

import os
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UsageError
from ..mil.signature import Port
from ..mil.types import NUMPY, Array, is_integer


def prepare(ports: Iterable[Port], given: Mapping[str, Any]) -> dict[str, Array]:
    """Every input, of its declared type and of a shape that it allows."""
    by_name = {port.name: port for port in ports}
    takes = f"the model takes {', '.join(f'{name}: {port.type}' for name, port in by_name.items()) or 'no inputs'}"
    if not isinstance(given, Mapping):
        raise UsageError(f"inputs must be a dictionary from name to array, not {type(given).__name__}", hint=takes)
    for name in given:
        if name not in by_name:
            raise UsageError(f"there is no input '{name}'", hint=takes)
    feeds = {}
    for name, port in by_name.items():
        if name in given:
            feeds[name] = as_input(port, given[name])
        elif port.feature.default_value is not None:
            feeds[name] = np.full(port.default_shape, port.feature.default_value, NUMPY[port.type.dtype])
        else:
            raise UsageError(f"the input '{name}' is missing", hint=takes)
    return feeds


def as_input(port: Port, value: Any) -> Array:
    if isinstance(value, str | os.PathLike) and port.type.dtype != "string":
        value = _read_one(Path(value), port)
    if hasattr(value, "getbands"):
        value = _pixels(value, port)
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf" and port.type.dtype != "string":
        raise UsageError(f"the input '{port.name}' is not an array of numbers", hint=f"give a {port.type}")
    if array.size == 1 and array.ndim <= 1 and port.type.is_static and port.type.size == 1:
        array = array.reshape(port.type.dims)
    check_shape(port, array.shape)
    with np.errstate(all="ignore"):
        cast = np.asarray(array.astype(NUMPY[port.type.dtype], copy=False), order="C")
    if is_integer(port.type.dtype) and cast.dtype != array.dtype and not (np.abs(cast - array * 1.0) < 1).all():
        raise UsageError(f"the input '{port.name}' has values that {port.type.dtype} cannot hold", hint="check them")
    return cast


def check_shape(port: Port, shape: tuple[int, ...]) -> None:
    feature, allowed = port.feature, None
    if feature.enumerated and shape not in feature.enumerated:
        allowed = f"one of {', '.join(str(list(option)) for option in feature.enumerated)}"
    elif feature.ranges and (
        len(shape) != len(feature.ranges)
        or any(n < low or (high is not None and n > high) for n, (low, high) in zip(shape, feature.ranges, strict=True))
    ):
        bounds = (str(low) if low == high else f"{low}..{'' if high is None else high}" for low, high in feature.ranges)
        allowed = f"[{', '.join(bounds)}]"
    elif not port.type.admits(shape):
        allowed = f"[{', '.join('?' if size is None else str(size) for size in port.type.shape)}]"
    if allowed:
        raise UsageError(f"the input '{port.name}' cannot have shape {list(shape)}", hint=f"it must be {allowed}")


def _read_one(path: Path, port: Port) -> Any:
    try:
        with path.open("rb") as file:
            if file.read(6) == b"\x93NUMPY":
                return np.load(path, allow_pickle=False)
        try:
            from PIL import Image, ImageOps
        except ImportError:
            raise UsageError(f"{path} is not a .npy file, and images need Pillow", hint="pip install pillow") from None
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image)
    except (OSError, ValueError, EOFError) as error:
        problem = f"cannot read {path} for the input '{port.name}': {getattr(error, 'strerror', None) or error}"
        raise UsageError(problem, hint="give a .npy file or an image") from error


def _pixels(image: Any, port: Port) -> Array:
    """[1, channels, height, width], resized to the nearest size that the model allows."""
    from PIL import Image

    if port.feature.image is None:
        raise UsageError(
            f"the model does not describe '{port.name}' as an image, so its scale and colour order are unknown",
            hint=f"give a {port.type}",
        )
    colorspace = port.feature.image.colorspace
    image = image.convert({"Grayscale": "L", "Grayscale16Half": "F"}.get(colorspace, "RGB"))
    height, width = _nearest_size(port, image.height, image.width)
    if (width, height) != image.size:
        image = image.resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
    return (pixels[::-1] if colorspace == "BGR" else pixels)[(None,) * (port.type.rank - 3)]


def _nearest_size(port: Port, height: int, width: int) -> tuple[int, ...]:
    if port.feature.enumerated:
        return min((s[-2:] for s in port.feature.enumerated), key=lambda s: abs(s[0] - height) + abs(s[1] - width))
    ranges = port.feature.ranges or [(size or 1, size) for size in port.type.shape]
    return tuple(max(low, min(n, high or n)) for n, (low, high) in zip((height, width), ranges[-2:], strict=True))


def read_arrays(path: Path, only: str | None = None) -> dict[str, Any]:
    """An .npz file. Any other file is taken as the value of `only`, the model's one input or output."""
    try:
        if zipfile.is_zipfile(path):
            with np.load(path, allow_pickle=False) as arrays:
                return dict(arrays)
        path.open("rb").close()
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        problem = f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        raise UsageError(problem, hint="give an .npz file written by numpy.savez") from error
    if only is None:
        raise UsageError(f"{path} is not an .npz file", hint="write one with numpy.savez, or pass NAME=FILE")
    return {only: path}


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As numpy.savez does, which takes names as keywords and so cannot write one called 'file'."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array.astype(str) if array.dtype == object else array)
