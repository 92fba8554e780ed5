"""Tells what a file is by its content, and reads it."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ...blob import LFS_POINTER
from ...errors import InvalidModelError, UnsupportedError, UsageError
from ...mil import limits

HEAD_BYTES = 4096
# Hints that several refusals share.
SOURCES = "give MIL text, a .mlmodelc or .mlpackage folder, a .mlmodel, or an app, folder or zip that holds one"
COPY_AGAIN = "copy or download the whole model again"
NEST_LESS = "export the model with fewer levels of branches, loops or pipelines"

# The word that starts MIL text, after any space and comments.
_PROGRAM_START = re.compile(r"(?:\s++|(?://|#)[^\n]*+|/\*.*?\*/)*+program\s*\(", re.DOTALL)


@contextlib.contextmanager
def reporting_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"cannot read {error.filename or path}: {error.strerror or error}"
        raise UsageError(problem, hint="check the path and its permissions") from None


def head(path: Path) -> bytes:
    """The first bytes of a file. Empty for anything but a regular file, as a pipe would block."""
    if not os.path.isfile(path):
        return b""
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def is_protobuf(head: bytes) -> bool:
    """A Model starts with its version, or with its description if a writer left the version out."""
    return head.startswith((b"\x08", b"\x12"))


def is_binary(head: bytes) -> bool:
    return "\0" in decode_text(head)[:64]


def is_noise(head: bytes) -> bool:
    """Whether what should be text is like random bytes, of which about two in five are not UTF-8."""
    return decode_text(head).count("\N{REPLACEMENT CHARACTER}") > max(len(head) // 4, 16)


def is_program_text(head: bytes) -> bool:
    return bool(_PROGRAM_START.match(decode_text(head)))


def contents(path: Path, where: str) -> bytes:
    if not os.path.isfile(path):
        raise InvalidModelError(f"{path} is missing", where=where, hint=COPY_AGAIN)
    if path.stat().st_size > limits.MAX_PROGRAM_BYTES:
        problem = f"the file is larger than any program can be ({limits.MAX_PROGRAM_BYTES:,} bytes)"
        raise UnsupportedError(problem, where=where, hint=SOURCES)
    data = path.read_bytes()
    refuse_lfs_pointer(data, where)
    return data


def refuse_lfs_pointer(head: bytes, where: str) -> None:
    if head.startswith(LFS_POINTER):
        hint = "run 'git lfs pull' in its repository, or download the file itself"
        raise InvalidModelError("this is a Git LFS pointer, not the file that it stands for", where=where, hint=hint)


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark.

    MIL text starts with ASCII, as JSON does, so JSON's way of telling these apart holds for it.
    Bytes that do not decode are harmless in a comment, and are a syntax error with a line number elsewhere.
    """
    return data.decode(json.detect_encoding(data), "replace")
