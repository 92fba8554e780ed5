"""The sets of inputs that a caller means: one, or one for each of several pictures."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..mil.signature import Port
from ..options.types import Arrays
from ..runtime.images import is_picture, pictures_in
from .arguments import named_parts


@dataclass(frozen=True)
class Example:
    inputs: dict[str, Any]
    picture: Path | None = None  # the file that sets it apart, if it is one of a series

    @property
    def files(self) -> list[Path]:
        return [Path(value) for value in self.inputs.values() if _is_path(value)]


def examples(arrays: Arrays | None, ports: Sequence[Port]) -> list[Example]:
    """A folder, or a name that is repeated, gives an image input a series. Several series go in step.

    An array is replaced by a later value of the same name.
    """
    images = {port.name for port in ports if port.feature.image}
    values: dict[str, list[Any]] = {}
    in_series: set[str] = set()
    for part in named_parts(arrays, ports):
        for name, value in part.items():
            earlier = [other for other in values.get(name, ()) if _stands_alone(other) and _stands_alone(value)]
            is_folder = _is_path(value) and os.path.isdir(value) and name in images
            if earlier and name not in images:
                raise UsageError(f"the input '{name}' is given twice", hint="only an image input takes several files")
            if earlier or is_folder:
                in_series.add(name)
            values[name] = earlier + (pictures_in(Path(value)) if is_folder else [value])
    series = {name: listed for name, listed in values.items() if name in in_series}
    common = {name: listed[0] for name, listed in values.items()}
    if not series:
        return [Example(common)]
    if len(set(map(len, series.values()))) > 1:
        counts = ", ".join(f"{len(listed)} for '{name}'" for name, listed in series.items())
        raise UsageError(f"the pictures cannot be paired: there are {counts}", hint="give each as many, or just one")
    steps = zip(*series.values(), strict=True)
    return [Example(common | dict(zip(series, step, strict=True)), _path_of(step[0])) for step in steps]


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _stands_alone(value: Any) -> bool:
    """Whether it was named by itself, and is not one of the arrays of a file."""
    return _is_path(value) or is_picture(value)


def _path_of(value: Any) -> Path:
    return Path(value) if _is_path(value) else Path("picture")
