"""The paths and arrays that the public functions take."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..mil.signature import Port
from ..options.types import Arrays, PathLike
from ..runtime.arrays import read_arrays


def checked_path(path: PathLike) -> Path:
    """Refuses one that the system cannot look up, as when it is too long. It need not exist."""
    try:
        checked = Path(os.fsdecode(path))
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            checked.lstat()
    except (OSError, TypeError, ValueError) as error:
        problem = f"cannot use the path {str(path)!r}: {getattr(error, 'strerror', None) or error}"
        raise UsageError(problem, hint="check the path and its permissions") from error
    return checked


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else checked_path(path)


def _parts(arrays: Arrays | None) -> Sequence[Mapping[str, Any] | PathLike]:
    if arrays is None:
        return []
    return [arrays] if isinstance(arrays, Mapping | str | os.PathLike) else arrays


def named_parts(arrays: Arrays | None, ports: Sequence[Port]) -> list[Mapping[str, Any]]:
    """Each part as a dictionary. A file other than an .npz is for the one port that is required."""
    required = [port.name for port in ports if port.feature.default_value is None]
    only_name = required[0] if len(required) == 1 else None
    return [
        part if isinstance(part, Mapping) else read_arrays(checked_path(part), only_name) for part in _parts(arrays)
    ]


def by_name(arrays: Arrays | None, ports: Sequence[Port]) -> dict[str, Any]:
    """All the parts in one dictionary."""
    return {name: value for part in named_parts(arrays, ports) for name, value in part.items()}


def files_in(arrays: Arrays | None) -> list[Path]:
    values: list[Any] = []
    for part in _parts(arrays):
        values += part.values() if isinstance(part, Mapping) else [part]
    return [Path(value) for value in values if isinstance(value, str | os.PathLike)]
