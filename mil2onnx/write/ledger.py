"""A hidden file that lists what mil2onnx wrote in a folder, with a line of JSON for each file."""

import contextlib
import json
import os
from collections.abc import Container, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ..checksum import Span, checksum
from .system import locked

LEDGER = ".mil2onnx-files"


class _Entry(NamedTuple):
    name: str
    size: int
    checksum: int

    @staticmethod
    def of(name: str, file: Path) -> "_Entry":
        size = file.stat().st_size
        return _Entry(name, size, checksum([Span(file, 0, size)]))


class Ledger:
    """A file is entered before it is renamed into place. So after a kill, the old and the new one are both known."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._path, self._lock = folder, folder / LEDGER, folder / f"{LEDGER}.lock"
        self._entries = self._read()
        self._names = {entry.name for entry in self._entries}
        self._added: dict[str, _Entry] = {}

    def lists(self, name: str) -> bool:
        """Whether the file of that name was entered by an earlier command, with the bytes that it has now."""
        return name in self._names and _Entry.of(name, self._folder / name) in self._entries

    @contextlib.contextmanager
    def adding(self, files: Mapping[str, Path]) -> Iterator[None]:
        """Enters each file under the name that the block gives it."""
        if not files:
            yield
            return
        entries = [_Entry.of(name, file) for name, file in files.items()]
        with locked(self._lock):
            with self._path.open("ab") as ledger:
                ledger.write(b"\n" + _lines(entries))  # a full disk may have cut the last line short
            yield
        self._added |= {entry.name: entry for entry in entries}

    def add(self, files: Mapping[str, Path]) -> None:
        """Enters files that are in place already."""
        with self.adding(files):
            pass

    def tidy(self, forget: Container[str] = ()) -> None:
        """Drops the entries of files that are gone or were replaced. A ledger that lists nothing is removed."""
        if not os.path.isfile(self._path):
            return
        with locked(self._lock):
            entries = self._read()
            kept = {entry for entry in entries if entry.name not in forget and self._may_be_there(entry)}
            if kept == entries and not self._added:
                return
            if not kept:
                self._path.unlink(missing_ok=True)
                return
            partial = self._folder / f"{LEDGER}.partial"
            partial.write_bytes(_lines(sorted(kept)))
            os.replace(partial, self._path)

    def _may_be_there(self, entry: _Entry) -> bool:
        return self._added.get(entry.name, entry) == entry and os.path.lexists(self._folder / entry.name)

    def _read(self) -> set[_Entry]:
        """What cannot be read proves nothing, and is passed over."""
        entries = set()
        for line in self._path.read_bytes().splitlines() if os.path.isfile(self._path) else ():
            with contextlib.suppress(ValueError, RecursionError):
                match json.loads(line):
                    case [str(name), int(size), int(digits)]:
                        entries.add(_Entry(name, size, digits))
        return entries


def _lines(entries: Iterable[_Entry]) -> bytes:
    return "".join(f"{json.dumps(entry)}\n" for entry in entries).encode()
