"""Unpacks a zip into temporary folders, within limits."""

import contextlib
import errno
import lzma
import os
import posixpath
import shutil
import stat
import struct
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from ...errors import InvalidModelError, UnsupportedError, UsageError
from ...mil import limits
from .files import HEAD_BYTES

_UNZIP_BY_HAND = "if you trust the archive, unzip it yourself and convert the folder"
_UTF8_NAME_FLAG = 0x800
_COPY_BYTES = 1 << 20
# What zipfile and its decompressors raise for damaged data.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError, ValueError, OverflowError, OSError)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.ENOENT)  # the last is tempfile's, if it can write nowhere
_MORE_ROOM = "free some space, or set TMPDIR to a folder with more room"


class TemporaryFolder:
    """A folder that is removed by `remove()`, or when nothing refers to this object any more."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="mil2onnx-"))
        self.remove = weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(folder: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked child must not take the folder from its parent
        shutil.rmtree(folder, ignore_errors=True)


class Archive:
    """An open zip whose entries have been checked. It is closed when nothing refers to it any more."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reporting():
            self._zip = zipfile.ZipFile(path)
            self._entries = self._with_links_resolved(self._file_entries())

    def unpack_heads(self) -> TemporaryFolder:
        """The first bytes of every entry, which are enough to find the models."""
        with self._unpacking() as folder:
            for name, entry in self._entries.items():
                with self._zip.open(entry) as packed, _created(folder.path / name) as file:
                    file.write(packed.read(HEAD_BYTES))
        return folder

    def unpack(self, under: PurePosixPath) -> TemporaryFolder:
        """The entries under one folder of the archive, at the paths that they have in it."""
        entries = {name: entry for name, entry in self._entries.items() if name.is_relative_to(under)}
        with self._unpacking() as folder:
            self._check_size(sum(entry.file_size for entry in entries.values()), folder.path)
            for name, entry in entries.items():
                with self._zip.open(entry) as packed, _created(folder.path / name) as file:
                    shutil.copyfileobj(packed, file, _COPY_BYTES)
        return folder

    @contextlib.contextmanager
    def _unpacking(self) -> Iterator[TemporaryFolder]:
        with self._reporting():
            folder = TemporaryFolder()
        try:
            with self._reporting():
                yield folder
        except BaseException:
            folder.remove()
            raise

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (NotImplementedError, RuntimeError) as error:  # zipfile's errors for a password or an unknown method
            raise self._unsupported(f"the zip cannot be unpacked: {error}") from None
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                problem = f"the zip cannot be unpacked into the temporary folder: {error.strerror}"
                raise UsageError(problem, where=str(self.path), hint=_MORE_ROOM) from None
            problem = f"the zip is cut short or damaged, or cannot be unpacked here: {error or 'it ends early'}"
            raise InvalidModelError(problem, where=str(self.path), hint="copy or download it again") from None

    def _unsupported(self, problem: str) -> UnsupportedError:
        return UnsupportedError(problem, where=str(self.path), hint=_UNZIP_BY_HAND)

    def _file_entries(self) -> dict[PurePosixPath, zipfile.ZipInfo]:
        if len(self._zip.infolist()) > limits.MAX_ZIP_ENTRIES:
            raise self._unsupported(f"the zip has more entries than the limit of {limits.MAX_ZIP_ENTRIES:,}")
        entries = {}
        for entry in self._zip.infolist():
            entry_name = _entry_name(entry)
            path = self._path_inside(entry_name, entry_name)
            is_finder_data = "__MACOSX" in path.parts or path.name.startswith("._")
            if entry_name.endswith("/") or is_finder_data:
                continue
            # Python expands these two without bound before it looks at the declared size.
            if entry.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
                raise self._unsupported(f"the zip cannot be unpacked: {entry_name!r} is neither stored nor deflated")
            entries[path] = entry
        return entries

    def _with_links_resolved(
        self, entries: dict[PurePosixPath, zipfile.ZipInfo]
    ) -> dict[PurePosixPath, zipfile.ZipInfo]:
        """A link becomes a copy of its target, so nothing that is unpacked can point anywhere."""
        resolved = dict(entries)
        for path, entry in entries.items():
            if _is_link(entry):
                with self._zip.open(entry) as link:
                    target = posixpath.join(path.parent, link.read(HEAD_BYTES).decode())
                resolved[path] = resolved.get(self._path_inside(target, str(path)), entry)
        return {path: entry for path, entry in resolved.items() if not _is_link(entry)}

    def _path_inside(self, text: str, entry_name: str) -> PurePosixPath:
        """An entry's name, or a link's target, as a path that stays in the archive."""
        path = PurePosixPath(posixpath.normpath(text))
        names_a_drive = text[1:2] == ":" or (os.name == "nt" and ":" in text)
        if path.is_absolute() or ".." in path.parts or names_a_drive:
            raise InvalidModelError(
                f"the entry {entry_name[:200]!r} leads outside the archive",
                where=str(self.path),
                hint="do not unpack this archive; get the model from a source that you trust",
            )
        if len(path.parts) > limits.MAX_NESTING:
            raise self._unsupported(f"folders are nested deeper than the limit of {limits.MAX_NESTING}")
        return path

    def _check_size(self, size: int, folder: Path) -> None:
        allowed = max(limits.ZIP_RATIO_FREE_BYTES, limits.MAX_ZIP_RATIO * self.path.stat().st_size)
        allowed = min(allowed, limits.MAX_UNZIPPED_BYTES)
        if size > allowed:
            problem = f"the zip expands to {size:,} bytes, over the limit of {allowed:,} for an archive of its size"
            raise self._unsupported(problem)
        if size > shutil.disk_usage(folder).free:
            problem = f"the zip expands to {size:,} bytes, more than is free in {folder.parent}"
            raise UsageError(problem, where=str(self.path), hint=_MORE_ROOM)


def _created(path: Path) -> BinaryIO:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("wb")


def _is_link(entry: zipfile.ZipInfo) -> bool:
    return stat.S_ISLNK(entry.external_attr >> 16)


def _entry_name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAME_FLAG:  # macOS writes UTF-8 without saying so
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")
