"""Puts finished files in place so that, whenever the process dies, each model still has its own data."""

import contextlib
import itertools
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import UsageError
from .neighbours import data_locations, data_of_other_models

# A random suffix marks the second name that a data file has while it replaces another.
_INTERIM_SUFFIX = r"\.[0-9a-f]{32}"
_PART_SUFFIX = r"(\.\d+)?"


@contextlib.contextmanager
def _locked(path: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """The system releases this lock when its process dies, so a killed conversion never blocks the next."""
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        # Removing the file is safe only while the lock is held: a waiter that then locks the removed file notices,
        # and starts again. Windows refuses, and there filelock removes it on release.
        with contextlib.suppress(OSError):
            path.unlink()
        lock.release()


class StagingFolder:
    """A hidden folder beside the target, where models are written and verified under their final names."""

    def __init__(self, target: Path, data_name: str) -> None:
        self.target, self.data_name = target, data_name
        self.folder = target / f".{data_name}.partial"

    def free_data_name(self, models: list[str]) -> str:
        """The data's name, with `-2` or a later number added if a model other than these needs such files."""
        needed = self._needed_by_others(models)
        names = itertools.chain([self.data_name], (f"{self.data_name}-{number}" for number in itertools.count(2)))

        def is_free(name: str) -> bool:
            return not any(re.fullmatch(re.escape(name) + _PART_SUFFIX, file, re.IGNORECASE) for file in needed)

        return next(filter(is_free, names))

    def _needed_by_others(self, models: list[str]) -> set[str]:
        return data_of_other_models(self.target, models) if self._data_in_target() else set()

    def commit(self, models: list[str], data: list[str], keep: Callable[[Path], bool]) -> None:
        """Move the staged files into place, and remove the data that the replaced models used, unless `keep` it."""
        for name in models + data:
            with (self.folder / name).open("rb+") as file:
                os.fsync(file.fileno())
        data_of_old_models = {name for model in models for name in data_locations(self.target / model)}
        old_data = self._data_in_target()
        interim_data: set[str] = set()
        if data_of_old_models and old_data.intersection(data):
            interim_data = self._install_interim(models, data)
        for name in data + models:
            os.replace(self.folder / name, self.target / name)
        left_by_killed_runs = {name for name in old_data if re.search(f"{_INTERIM_SUFFIX}$", name)}
        unused = (old_data & data_of_old_models) | left_by_killed_runs | interim_data
        unused -= set(data)
        if unused:
            unused -= self._needed_by_others(models)
        for name in unused:
            if not keep(self.target / name):
                with contextlib.suppress(OSError):
                    (self.target / name).unlink()

    def _data_in_target(self) -> set[str]:
        """The files there that are named like this conversion's data, with any of the suffixes that it can get."""
        pattern = re.compile(rf"{re.escape(self.data_name)}(-\d+)?{_PART_SUFFIX}({_INTERIM_SUFFIX})?", re.IGNORECASE)
        return {path.name for path in self.target.iterdir() if pattern.fullmatch(path.name)}

    def _install_interim(self, models: list[str], data: list[str]) -> set[str]:
        """Put the new models in place, pointing at second names for the new data. Returns those names.

        A model and its data cannot be replaced at the same instant. After this step no model uses the real names.
        """
        interim_names = {name: f"{name}.{uuid.uuid4().hex}" for name in data}
        for name, interim_name in interim_names.items():
            _link_or_copy(self.folder / name, self.target / interim_name)
        for name in models:
            _copy_with_locations(self.folder / name, self.folder / "interim", interim_names)
            os.replace(self.folder / "interim", self.target / name)
        return set(interim_names.values())


def _link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)


def _copy_with_locations(source: Path, destination: Path, locations: dict[str, str]) -> None:
    """Copy a model, with each name of a data file replaced as `locations` says."""
    import onnx

    model = onnx.ModelProto.FromString(source.read_bytes())
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = locations[entry.value]
    with destination.open("wb") as file:
        file.write(model.SerializeToString())
        file.flush()
        os.fsync(file.fileno())


@contextlib.contextmanager
def _reporting_os_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"cannot write {error.filename or target}: {error.strerror or error}",
            hint="check the free space and your permissions there; no earlier output was damaged",
        ) from error


@contextlib.contextmanager
def staged(target: Path, data_name: str, on_wait: Callable[[], None]) -> Iterator[StagingFolder]:
    """Whatever is not committed is removed. If another conversion has the name, this calls `on_wait` and waits."""
    staging = StagingFolder(target, data_name)
    with _reporting_os_errors(target):
        target.mkdir(parents=True, exist_ok=True)
        with _locked(target / f".{data_name}.lock", on_wait):
            shutil.rmtree(staging.folder, ignore_errors=True)  # left by a conversion that was killed
            try:
                staging.folder.mkdir()
                yield staging
            finally:
                shutil.rmtree(staging.folder, ignore_errors=True)


@contextlib.contextmanager
def in_temporary_folder() -> Iterator[None]:
    """Explains a failure to write there."""
    try:
        yield
    except OSError as error:
        problem = f"cannot write to the temporary folder: {error.strerror or error}"
        raise UsageError(problem, hint="free some space, or set TMPDIR to a folder with more room") from error


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Write one file under another name, then rename it."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    with _reporting_os_errors(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write(partial)
            os.replace(partial, path)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()
