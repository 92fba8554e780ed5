"""The rule for every output: a file is replaced only if the user named it, or if we wrote it and it is unchanged."""

import contextlib
import filecmp
import os
import uuid
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path

from ..errors import UsageError
from .ledger import Ledger
from .system import reporting_os_errors


class OutputFolder:
    """Names are relative to the folder.

    `named` are those that the user gave. `proven` are files that a model's record shows to be ours and unchanged. Any
    other file is ours if the ledger lists it.
    """

    def __init__(self, path: Path, *, named: Container[str] = (), proven: Container[str] = ()) -> None:
        self.path, self._named, self._proven = path, named, proven
        with reporting_os_errors(path):
            self.ledger = Ledger(path)

    def is_ours(self, name: str) -> bool:
        path = self.path / name
        if os.path.islink(path) or not os.path.isfile(path):
            return False
        with reporting_os_errors(path):
            return name in self._proven or self.ledger.lists(name)

    def has_copy(self, name: str, file: Path) -> bool:
        """Whether the folder has those very bytes under the name. It is then left alone, whoever wrote it."""
        filecmp.clear_cache()  # it goes by sizes and times
        return os.path.isfile(self.path / name) and filecmp.cmp(self.path / name, file, shallow=False)

    def check(self, names: Iterable[str]) -> None:
        """Refuses if a file of one of these names may not be replaced."""
        if os.path.lexists(self.path) and not os.path.isdir(self.path):
            raise UsageError(f"cannot write into {self.path}: it is not a folder", hint="choose another name")
        for name in names:
            path = self.path / name
            if name in self._named:
                if os.path.exists(path) and not os.path.isfile(path):
                    raise UsageError(f"{path} is not a regular file", hint="choose another name")
            elif os.path.lexists(path) and not self.is_ours(name):
                raise UsageError(
                    f"this would overwrite {path}, which is not known to be an unchanged output of mil2onnx",
                    hint="move or delete that file, or write to another folder",
                )

    def write(self, name: str, write: Callable[[Path], object]) -> None:
        """Write one file under another name, then rename it."""
        path = self.path / name
        with reporting_os_errors(path), _partial(path.parent) as partial:
            write(partial)
            if self.has_copy(name, partial):
                return
            self.check([name])
            with contextlib.nullcontext() if name in self._named else self.ledger.adding({name: partial}):
                os.replace(partial, path)

    def remove(self, name: str) -> None:
        """Only a file of ours is removed."""
        if self.is_ours(name):
            with reporting_os_errors(self.path / name):
                (self.path / name).unlink()

    def close(self) -> None:
        with reporting_os_errors(self.path):
            self.ledger.tidy()


@contextlib.contextmanager
def _partial(folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{uuid.uuid4().hex}.partial"
    try:
        yield partial
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
