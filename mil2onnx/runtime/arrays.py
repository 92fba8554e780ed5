"""Arrays in .npy files, and by name in .npz files."""

import contextlib
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..errors import Error, UsageError
from ..mil.types import Array


def read_arrays(path: Path, only_name: str | None = None) -> dict[str, Any]:
    """An .npz file. Any other file, or a folder, is the value of `only_name`, the model's one input or output."""
    with reporting_damage(str(path), "give an .npz file written by numpy.savez"):
        if not path.is_dir() and _is_zip(path):
            return _read_npz(path)
    if only_name is None:
        raise UsageError(f"{path} is not an .npz file", hint="write one with numpy.savez, or pass NAME=FILE")
    return {only_name: path}


@contextlib.contextmanager
def reporting_damage(subject: str, hint: str) -> Iterator[None]:
    """zipfile, its decompressors, NumPy and Pillow raise errors of any class for a damaged file."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or "it ends early"
        raise UsageError(f"cannot read {subject}: {reason}", hint=hint) from error


def _is_zip(path: Path) -> bool:
    """By its start, so that one which is cut short counts too."""
    with path.open("rb") as file:
        return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")


def _read_npz(path: Path) -> dict[str, Array]:
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            with reporting_damage(f"'{name}' in {path}", "write the file again with numpy.savez, or copy it again"):
                if name in arrays:
                    raise ValueError("there are two arrays of that name")
                with archive.open(entry) as file:
                    arrays[name] = read_array(file)
    return arrays


def read_array(file: IO[bytes]) -> Array:
    """A .npy file, to its end: only there does a zip compare its checksum."""
    array: Array = np.lib.format.read_array(file, allow_pickle=False)
    if file.read(1):
        raise ValueError("it holds more than the array that its header describes")
    return array


def is_npz(path: Path) -> bool:
    with contextlib.suppress(Error), reporting_damage(str(path), ""), zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())
    return False


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As numpy.savez does, which takes names as keywords and so cannot write one called 'file'."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array.astype(str) if array.dtype == object else array)
