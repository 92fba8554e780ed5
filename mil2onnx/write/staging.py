"""Puts finished files in place so that, whenever the process dies, each model still has its own data."""

import contextlib
import itertools
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .folder import OutputFolder
from .neighbours import data_locations, data_of_other_models
from .switch import settle, switch
from .system import link_or_copy, locked, reporting_os_errors, sync

# A random suffix marks the second name that a data file has while it replaces another.
_INTERIM_SUFFIX = r"(\.[0-9a-f]{32})?"
_PART_SUFFIX = r"([._]\d+)?"


@dataclass(frozen=True)
class Staged:
    """The names of the files that one conversion has written."""

    models: Sequence[str]
    data: Sequence[str]
    side_files: Sequence[str] = ()  # what a format needs beside the model; nothing loads it without the last
    obsolete: Sequence[str] = ()  # what that format would also read, and so must not stay from an earlier conversion

    @property
    def names(self) -> list[str]:
        return [*self.models, *self.data, *self.side_files]


class StagingFolder:
    """A hidden folder beside the target, where models are written and verified under their final names."""

    def __init__(self, target: Path, data_name: str) -> None:
        self.data_name = data_name
        # One model's data ends in `.data` or in `_data`, by its destination. Either may replace the other.
        self._model_name = re.sub("[._]data$", "", data_name)
        self.folder, self.switching, self.lock = (
            target / f".{self._model_name}.data.{use}" for use in ("partial", "switch", "lock")
        )

    def free_data_name(self, target: OutputFolder, models: Sequence[str]) -> str:
        """The data's name, with `-2` or a later number added if there are such files that must stay."""
        staying = self._data_in(target.path) - self._replaceable_data(target, models)
        names = itertools.chain([self.data_name], (f"{self.data_name}-{number}" for number in itertools.count(2)))

        def is_free(name: str) -> bool:
            return not any(re.fullmatch(re.escape(name) + _PART_SUFFIX, file, re.IGNORECASE) for file in staying)

        return next(filter(is_free, names))

    def check(self, target: OutputFolder, files: Staged) -> None:
        """Refuses if the target has a file in the way that may not be replaced."""
        target.check(self._changing(target, files))

    def commit(self, target: OutputFolder, files: Staged) -> None:
        """Move the staged files into place, and remove the data that no model needs any more."""
        changing = self._changing(target, files)
        target.check(changing)
        new = {name: self.folder / name for name in changing if name in files.names}
        for file in new.values():
            sync(file)
        old_data = self._replaceable_data(target, files.models)
        # Once its model is replaced, only the ledger shows that old data is ours.
        target.ledger.add({name: target.path / name for name in old_data})
        interim_data: list[str] = []
        is_in_use = any(data_locations(target.path / model) & new.keys() for model in files.models)
        if is_in_use and not files.side_files:
            interim_data = self._install_interim(target, files)
            new |= {name: self.folder / name for name in files.models}
        with target.ledger.adding({name: file for name, file in new.items() if name not in files.models}):
            if files.side_files:
                switch(self.switching, self.folder, changing, key=files.side_files[-1])
            else:
                for name in filter(new.__contains__, [*files.data, *files.models]):
                    os.replace(self.folder / name, target.path / name)
        for name in old_data.union(interim_data).difference(files.data):
            with contextlib.suppress(OSError):  # Windows keeps a file that is open
                (target.path / name).unlink()
        target.ledger.tidy(forget={*files.models, *files.data})  # their records speak for them

    def _changing(self, target: OutputFolder, files: Staged) -> list[str]:
        differing = [name for name in files.names if not target.has_copy(name, self.folder / name)]
        return differing + [name for name in files.obsolete if os.path.lexists(target.path / name)]

    def _replaceable_data(self, target: OutputFolder, models: Sequence[str]) -> set[str]:
        """Of the files that are named like this conversion's data, those of ours that no other model needs."""
        ours = set(filter(target.is_ours, self._data_in(target.path)))
        if not ours:
            return ours
        needed = {name.casefold() for name in data_of_other_models(target.path, models)}
        return {name for name in ours if name.casefold() not in needed}

    def _data_in(self, folder: Path) -> set[str]:
        """The files there that are named like this conversion's data, with any of the suffixes that it can get."""
        suffixes = rf"[._]data(-\d+)?{_PART_SUFFIX}{_INTERIM_SUFFIX}"
        pattern = re.compile(re.escape(self._model_name) + suffixes, re.IGNORECASE)
        return {path.name for path in folder.iterdir() if pattern.fullmatch(path.name)}

    def _install_interim(self, target: OutputFolder, files: Staged) -> list[str]:
        """Put the new models in place, pointing at second names for the new data. Returns those names.

        A model and its data cannot be replaced at the same instant. After this step no model uses the real names.
        """
        interim = self.folder / uuid.uuid4().hex
        interim.mkdir()
        second_names = {name: f"{name}.{interim.name}" for name in files.data}
        for name, second_name in second_names.items():
            link_or_copy(self.folder / name, interim / second_name)
        for name in files.models:
            _copy_with_locations(self.folder / name, interim / name, second_names)
        names = [*second_names.values(), *files.models]
        with target.ledger.adding({name: interim / name for name in names}):
            for name in names:
                os.replace(interim / name, target.path / name)
        return list(second_names.values())


def _copy_with_locations(source: Path, destination: Path, locations: dict[str, str]) -> None:
    """Copy a model, with each name of a data file replaced as `locations` says."""
    import onnx

    model = onnx.ModelProto.FromString(source.read_bytes())
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = locations[entry.value]
    destination.write_bytes(model.SerializeToString())
    sync(destination)


@contextlib.contextmanager
def staged(target: Path, data_name: str, on_wait: Callable[[], None]) -> Iterator[StagingFolder]:
    """Whatever is not committed is removed. If another conversion has the name, this calls `on_wait` and waits."""
    staging = StagingFolder(target, data_name)
    with reporting_os_errors(target):
        target.mkdir(parents=True, exist_ok=True)
        with locked(staging.lock, on_wait):
            # A conversion that was killed leaves both.
            shutil.rmtree(staging.folder, ignore_errors=True)
            settle(staging.switching)
            try:
                staging.folder.mkdir()
                yield staging
            finally:
                shutil.rmtree(staging.folder, ignore_errors=True)
