"""Arrays by name, in an .npz file."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UsageError
from ..mil.types import Array


def read_arrays(path: Path, only_name: str | None = None) -> dict[str, Any]:
    """An .npz file. Any other file, or a folder, is the value of `only_name`, the model's one input or output."""
    try:
        if not path.is_dir() and _is_zip(path):
            with np.load(path, allow_pickle=False) as arrays:
                return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        problem = f"cannot read {path}: {getattr(error, 'strerror', None) or error}"
        raise UsageError(problem, hint="give an .npz file written by numpy.savez") from error
    if only_name is None:
        raise UsageError(f"{path} is not an .npz file", hint="write one with numpy.savez, or pass NAME=FILE")
    return {only_name: path}


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:  # given a path, zipfile would hide why it cannot be read
        return zipfile.is_zipfile(file)


def is_npz(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return all(name.endswith(".npy") for name in archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As numpy.savez does, which takes names as keywords and so cannot write one called 'file'."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array.astype(str) if array.dtype == object else array)
