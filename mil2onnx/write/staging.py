"""Puts finished files in place so that, whenever the process dies, each model still has its own data."""

import contextlib
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import UsageError

if sys.platform == "win32":
    import msvcrt

    def _try_lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    _BUSY: type[OSError] = PermissionError
else:
    import fcntl

    def _try_lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    _BUSY: type[OSError] = BlockingIOError


@contextlib.contextmanager
def _locked(path: Path, waiting: Callable[[], None]) -> Iterator[None]:
    """The system releases this lock when its process dies, so a killed conversion never blocks the next."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _try_lock(descriptor)
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                break
        except (_BUSY, FileNotFoundError):
            waiting()
            time.sleep(0.1)
        except OSError:
            break  # a file system without locks
        os.close(descriptor)
    try:
        yield
    finally:
        # Removed while still held where that is allowed, so that a waiter cannot lock a file that then vanishes.
        if sys.platform == "win32":
            os.close(descriptor)
        with contextlib.suppress(OSError):
            path.unlink()
        if sys.platform != "win32":
            os.close(descriptor)


class Stage:
    """A hidden folder beside the target, where models are written and verified under their final names."""

    def __init__(self, target: Path, data_name: str) -> None:
        self.target, self.data_name = target, data_name
        self.folder = target / f".{data_name}.partial"

    def _old_data(self) -> set[str]:
        ours = re.compile(re.escape(self.data_name) + r"(\.\d+)?(\.[0-9a-f]{32})?")
        return {path.name for path in self.target.iterdir() if ours.fullmatch(path.name)}

    def commit(self, models: list[str], data: list[str], keep: Callable[[Path], bool]) -> None:
        """Move the staged files into place, and remove the data that the replaced models used, unless `keep` it."""
        for name in models + data:
            with (self.folder / name).open("rb+") as file:
                os.fsync(file.fileno())
        replaced = {name for model in models for name in _locations(self.target / model)}
        old = self._old_data()
        spare: dict[str, str] = {}
        if old.intersection(data) and replaced:
            # Two files cannot change at once. So the new models first go in pointing at a second name for the
            # new data, which frees the real name.
            spare = {name: f"{name}.{uuid.uuid4().hex}" for name in data}
            for name, second in spare.items():
                _second_name(self.folder / name, self.target / second)
            for name in models:
                _redirect(self.folder / name, self.folder / "interim", spare)
                os.replace(self.folder / "interim", self.target / name)
        for name in data + models:
            os.replace(self.folder / name, self.target / name)
        leftovers = {name for name in old if re.search(r"\.[0-9a-f]{32}$", name)}
        for name in ((old & replaced) | leftovers | set(spare.values())) - set(data):
            if not keep(self.target / name):
                with contextlib.suppress(OSError):
                    (self.target / name).unlink()


def _second_name(path: Path, second: Path) -> None:
    try:
        os.link(path, second)
    except OSError:
        shutil.copyfile(path, second)


def _locations(path: Path) -> set[str]:
    """The data files that an existing model points at."""
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except (OSError, DecodeError):
        return set()
    return {e.value for tensor in model.graph.initializer for e in tensor.external_data if e.key == "location"}


def _redirect(source: Path, destination: Path, locations: dict[str, str]) -> None:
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
def _explained(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"cannot write {error.filename or target}: {error.strerror or error}",
            hint="check the free space and your permissions there; no earlier output was damaged",
        ) from error


@contextlib.contextmanager
def staged(target: Path, data_name: str, waiting: Callable[[], None]) -> Iterator[Stage]:
    """One conversion at a time holds the stage for a name. Whatever is not committed is removed."""
    stage = Stage(target, data_name)
    with _explained(target):
        target.mkdir(parents=True, exist_ok=True)
        with _locked(target / f".{data_name}.lock", waiting):
            shutil.rmtree(stage.folder, ignore_errors=True)  # left by a conversion that was killed
            try:
                stage.folder.mkdir()
                yield stage
            finally:
                shutil.rmtree(stage.folder, ignore_errors=True)


def write_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Write one file under another name, then rename it."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    with _explained(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write(partial)
            os.replace(partial, path)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()
