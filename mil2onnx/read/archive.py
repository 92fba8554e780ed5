"""Unpacks a zip into a temporary folder, within limits."""

import contextlib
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

from ..errors import InvalidModelError, UnsupportedError, UsageError
from ..mil import limits
from .files import HEAD_BYTES

_BY_HAND = "if you trust the archive, unzip it yourself and convert the folder"
_UTF8_NAME = 0x800


class Unpacked:
    """A folder that lasts as long as this object is held."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="mil2onnx-"))
        self.remove = weakref.finalize(self, _remove, self.folder, os.getpid())


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must not take the folder from its parent
        shutil.rmtree(folder, ignore_errors=True)


def unpack(path: Path, under: PurePosixPath | None) -> Unpacked:
    """The entries under one folder of the archive. With None, the start of every entry: enough to find the models."""
    unpacked = Unpacked()
    try:
        with _reporting(path), zipfile.ZipFile(path) as archive:
            entries = _entries(archive, path)
            if under is not None:
                entries = {name: entry for name, entry in entries.items() if name.is_relative_to(under)}
                _check_size(sum(entry.file_size for entry in entries.values()), path, unpacked.folder)
            for name, entry in entries.items():
                (unpacked.folder / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(entry) as source, (unpacked.folder / name).open("wb") as target:
                    if under is None:
                        target.write(source.read(HEAD_BYTES))
                    else:
                        shutil.copyfileobj(source, target, 1 << 20)
    except BaseException:
        unpacked.remove()
        raise
    return unpacked


@contextlib.contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except (NotImplementedError, RuntimeError) as error:  # zipfile's errors for a password or an unknown method
        raise UnsupportedError(f"the zip cannot be unpacked: {error}", where=str(path), hint=_BY_HAND) from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
        struct.error,
        EOFError,
        ValueError,
        OverflowError,
        OSError,
    ) as error:
        problem = f"the zip is cut short or damaged, or cannot be unpacked here: {error or 'it ends early'}"
        raise InvalidModelError(problem, where=str(path), hint="copy or download it again") from None


def _entries(archive: zipfile.ZipFile, path: Path) -> dict[PurePosixPath, zipfile.ZipInfo]:
    if len(archive.infolist()) > limits.MAX_ZIP_ENTRIES:
        problem = f"the zip has more entries than the limit of {limits.MAX_ZIP_ENTRIES:,}"
        raise UnsupportedError(problem, where=str(path), hint=_BY_HAND)
    entries = {}
    for entry in archive.infolist():
        written = _name(entry)
        name = _inside(written, written, path)
        if not written.endswith("/") and "__MACOSX" not in name.parts and not name.name.startswith("._"):
            # Python expands these two without bound before it looks at the declared size.
            if entry.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
                raise NotImplementedError(f"{written!r} is neither stored nor deflated")
            entries[name] = entry
    # A link becomes a copy of its target, so nothing that is unpacked can point anywhere.
    for name, entry in list(entries.items()):
        if stat.S_ISLNK(entry.external_attr >> 16):
            with archive.open(entry) as link:
                target = _inside(posixpath.join(name.parent, link.read(HEAD_BYTES).decode()), str(name), path)
            entries[name] = entries.get(target, entry)
    return {name: entry for name, entry in entries.items() if not stat.S_ISLNK(entry.external_attr >> 16)}


def _name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAME:  # macOS writes UTF-8 without saying so
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _inside(written: str, entry: str, path: Path) -> PurePosixPath:
    name = PurePosixPath(posixpath.normpath(written))
    if name.is_absolute() or ".." in name.parts or written[1:2] == ":" or (os.name == "nt" and ":" in written):
        hint = "do not unpack this archive; get the model from a source that you trust"
        raise InvalidModelError(f"the entry {entry[:200]!r} leads outside the archive", where=str(path), hint=hint)
    if len(name.parts) > limits.MAX_NESTING:
        problem = f"folders are nested deeper than the limit of {limits.MAX_NESTING}"
        raise UnsupportedError(problem, where=str(path), hint=_BY_HAND)
    return name


def _check_size(size: int, path: Path, folder: Path) -> None:
    allowed = max(limits.ZIP_RATIO_FREE_BYTES, limits.MAX_ZIP_RATIO * path.stat().st_size)
    allowed = min(allowed, limits.MAX_UNZIPPED_BYTES)
    if size > allowed:
        problem = f"the zip expands to {size:,} bytes, over the limit of {allowed:,} for an archive of its size"
        raise UnsupportedError(problem, where=str(path), hint=_BY_HAND)
    if size > shutil.disk_usage(folder).free:
        problem = f"the zip expands to {size:,} bytes, more than is free in {folder.parent}"
        raise UsageError(problem, where=str(path), hint="set TMPDIR to a folder with more room")
