"""The files that `run` writes."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..mil.types import Array
from ..runtime.arrays import write_arrays
from ..runtime.images import is_picture_name, save_picture
from ..write.folder import OutputFolder
from . import outputs
from .arguments import optional_path
from .examples import Example
from .model import Model
from .pictures import picture_outputs

_BOXES = "boxes"


class Destination:
    """An .npz file, a picture or a folder. A folder gets the first, and the second if it can, for each example.

    In one .npz file for a series, an array is called PICTURE/OUTPUT.
    """

    def __init__(self, name: str | None, model: Model, examples: Sequence[Example]) -> None:
        self._model, signature = model, model.signature
        self._is_series = examples[0].picture is not None
        stems = (example.picture.stem if example.picture else "outputs" for example in examples)
        self._stems = outputs.distinct(map(outputs.plain_name, stems))
        self._path = optional_path(name or None)
        self._is_folder = bool(name and outputs.is_folder(name, for_several=self._is_series))
        self._is_picture = bool(self._path and not self._is_folder and is_picture_name(self._path))
        self._collected: dict[str, Array] = {}
        path = self._path or Path()
        self._folder = OutputFolder(path) if self._is_folder else OutputFolder(path.parent, named=[path.name])

        # Only a picture that is asked for by name is made from an output that is merely shaped like one.
        self._shown = [port.name for port in picture_outputs(signature) if self._is_picture or port.feature.image]
        self._has_boxes = signature.detector is not None and any(port.feature.image for port in signature.inputs)
        if self._is_picture and len(examples) > 1:
            raise UsageError(f"{name} cannot show the results of {len(examples)} pictures", hint="name a folder")
        if self._is_picture and not (self._shown or self._has_boxes):
            problem = f"{name} names a picture, and the model gives neither an image nor boxes"
            raise UsageError(problem, hint="name an .npz file")

    @property
    def wants_pictures(self) -> bool:
        return self._is_folder or self._is_picture

    def check(self, inputs: list[Path]) -> None:
        """Before anything is written."""
        numbers = range(len(self._stems))
        arrays = {path for number in numbers if (path := self._arrays_path(number))}
        pictures = [path for number in numbers for path in self._picture_paths(number)]
        outputs.refuse_overwriting([*arrays, *pictures], inputs)
        for path in arrays:
            outputs.refuse_replacing_with_arrays(path)
        names = [path.name for path in (*arrays, *pictures)]
        for name, unique in zip(names, outputs.distinct(names), strict=True):
            if name != unique:
                raise UsageError(f"two of the results would be called {name}", hint="rename one of the pictures")
        self._folder.check(names)

    def write(self, number: int, results: dict[str, Array], drawing: Any) -> list[Path]:
        """The results of one example, and for a detector its picture with the boxes. Returns the new files."""
        files = self._picture_paths(number)
        if files:
            pictures = [self._model.to_image(name, results[name]) for name in self._shown]
            for path, picture in zip(files, [*pictures, drawing], strict=False):
                self._folder.write(path.name, functools.partial(save_picture, picture, suffix=path.suffix))
        arrays_path = self._arrays_path(number)
        if arrays_path is None:
            return files
        if self._is_series and not self._is_folder:
            self._collected |= {f"{self._stems[number]}/{name}": array for name, array in results.items()}
        else:
            self._folder.write(arrays_path.name, functools.partial(write_arrays, arrays=results))
        return [arrays_path, *files]

    def finish(self) -> None:
        if self._path and self._collected:
            self._folder.write(self._path.name, functools.partial(write_arrays, arrays=self._collected))
        if self._path:
            self._folder.close()

    def _arrays_path(self, number: int) -> Path | None:
        if self._path is None or self._is_picture:
            return None
        return self._path / f"{self._stems[number]}.npz" if self._is_folder else self._path

    def _picture_paths(self, number: int) -> list[Path]:
        """One for each image output, and then one for the boxes. Each of several has its name before the suffix."""
        if self._path is None or not self.wants_pictures:
            return []
        path = self._path / f"{self._stems[number]}.png" if self._is_folder else self._path
        names = [*self._shown, _BOXES] if self._has_boxes else self._shown
        if len(names) == 1:
            return [path]
        return [path.with_suffix(f".{name}{path.suffix}") for name in outputs.distinct(map(outputs.file_stem, names))]
