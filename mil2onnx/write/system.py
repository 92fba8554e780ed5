"""Locks, links and the errors of the file system."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from ..errors import UsageError


@contextlib.contextmanager
def locked(path: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """The system releases this lock when its process dies, so a killed command never blocks the next."""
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


def link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)


def sync(path: Path) -> None:
    """Without this, a power cut can leave a renamed file empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextlib.contextmanager
def reporting_os_errors(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"cannot write {error.filename2 or error.filename or target}: {error.strerror or error}",
            hint="check the free space and your permissions there; no earlier output was damaged",
        ) from error


@contextlib.contextmanager
def in_temporary_folder() -> Iterator[None]:
    """Explains a failure to write there."""
    try:
        yield
    except OSError as error:
        problem = f"cannot write to the temporary folder: {error.strerror or error}"
        raise UsageError(problem, hint="free some space, or set TMPDIR to a folder with more room") from error
