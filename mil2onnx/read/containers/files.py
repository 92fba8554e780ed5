"""Tells what a file is by its content, and reads it."""

import codecs
import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...blob import LFS_POINTER
from ...errors import InvalidModelError, UnsupportedError, UsageError
from ...mil import limits

HEAD_BYTES = 4096
SOURCES = "give MIL text, a .mlmodelc or .mlpackage folder, a .mlmodel, or a .zip that holds one"
_PROGRAM = re.compile(r"(?:\s++|(?://|#)[^\n]*+|/\*.*?\*/)*+program\s*\(", re.DOTALL)


@contextlib.contextmanager
def reporting_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"cannot read {error.filename or path}: {error.strerror or error}"
        raise UsageError(problem, hint="check the path and its permissions") from None


def head(path: Path) -> bytes:
    """Empty for anything but a regular file, as a pipe would block."""
    if not os.path.isfile(path):
        return b""
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def is_zip(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_protobuf(start: bytes) -> bool:
    """A Model starts with its version, or with its description if a writer left the version out."""
    return start.startswith((b"\x08", b"\x12"))


def is_program_text(start: bytes) -> bool:
    return bool(_PROGRAM.match(start.decode(_encoding(start), "replace")))


def contents(path: Path, name: str) -> bytes:
    if not os.path.isfile(path):
        raise InvalidModelError(f"{path} is missing", where=name, hint="copy or download the whole model again")
    if path.stat().st_size > limits.MAX_PROGRAM_BYTES:
        problem = f"the file is larger than any program can be ({limits.MAX_PROGRAM_BYTES:,} bytes)"
        raise UnsupportedError(problem, where=name, hint=SOURCES)
    data = path.read_bytes()
    if data.startswith(LFS_POINTER):
        hint = "run 'git lfs pull' in its repository, or download the file itself"
        raise InvalidModelError("this is a Git LFS pointer, not the file that it stands for", where=name, hint=hint)
    return data


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if data[:4].count(0) == 2:
        return "utf-16-le" if data[0] else "utf-16-be"
    return "utf-8-sig"


def decode_text(data: bytes) -> str:
    """Bytes that do not decode are harmless in a comment, and are a syntax error with a line number elsewhere."""
    return data.decode(_encoding(data), "replace")
