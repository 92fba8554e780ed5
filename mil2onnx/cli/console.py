"""Printing that survives any terminal, and any name that a model may hold."""

import contextlib
import io
import json
import os
import re
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TextIO

from ..errors import inert
from ..report.formatting import finite
from .flags import as_flags

_STDOUT, _STDERR = 1, 2


def prepare() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def show(text: str) -> None:
    print(inert(text), flush=True)


def show_json(data: dict[str, Any]) -> None:
    print(json.dumps(finite(data), indent=2), flush=True)


def complain(problem: str) -> None:
    _to_stderr(f"error: {problem}")


def remark(text: str) -> None:
    _to_stderr(text)


def _to_stderr(text: str) -> None:
    """Later lines are indented, so that a newline in a name cannot start a message of its own."""
    try:
        print(re.sub(r"\n(?! )", "\n ", inert(text)), file=sys.stderr, flush=True)
    except OSError:
        _abandon(sys.stderr)


def abandon_stdout() -> None:
    """Drops what could not be written, or Python would report the same error again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        _abandon(sys.stdout)


def _abandon(stream: TextIO) -> None:
    with contextlib.suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextlib.contextmanager
def plain_warnings() -> Iterator[None]:
    """One line each, with no source code."""

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        _to_stderr(f"warning: {as_flags(str(message))}")

    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        yield


@contextlib.contextmanager
def stdout_reserved() -> Iterator[Callable[[str], None]]:
    """Keeps stdout for the report, and for the function that it gives. All else that is printed goes to stderr.

    ONNX Runtime and its providers print from Python, from native code and in the processes that `bench` starts. Only
    the file descriptor is common to all three.
    """
    if sys.stdout is None:  # it was closed
        yield lambda text: None
        return
    sys.stdout.flush()
    saved = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)

    def write(text: str) -> None:
        sys.stdout.flush()
        os.dup2(saved, _STDOUT)
        try:
            print(inert(text), end="", flush=True)
        finally:
            os.dup2(_STDERR, _STDOUT)

    try:
        yield write
    finally:
        sys.stdout.flush()
        os.dup2(saved, _STDOUT)
        os.close(saved)


@contextlib.contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """One line on stderr that rewrites itself, when that is a terminal."""
    shown_length = 0

    def update(text: str) -> None:
        nonlocal shown_length
        if sys.stderr.isatty():
            text = inert(text).replace("\n", " ")[: shutil.get_terminal_size().columns - 1]
            print(f"\r{text.ljust(shown_length)}\r{text}", end="", file=sys.stderr, flush=True)
            shown_length = len(text)

    try:
        yield update
    finally:
        if shown_length:
            update("")
