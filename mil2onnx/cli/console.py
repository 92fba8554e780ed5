"""Printing that survives any terminal, and any name that a model may hold."""

import contextlib
import io
import json
import math
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from typing import Any

# Control characters, and those that reorder text, could otherwise drive the terminal or forge a line.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def prepare() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _inert(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found.group())[1:-1], text)


def _finite(data: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(data, dict):
        return {key: _finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(value) for value in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data


def show(what: str | dict[str, Any]) -> None:
    print(_inert(what) if isinstance(what, str) else json.dumps(_finite(what), indent=2), flush=True)


def complain(problem: str) -> None:
    print(f"error: {_inert(problem)}", file=sys.stderr)


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@contextlib.contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """One line on stderr that rewrites itself, when that is a terminal."""
    shown = 0

    def update(text: str) -> None:
        nonlocal shown
        if sys.stderr.isatty():
            text = _inert(text).replace("\n", " ")[: shutil.get_terminal_size().columns - 1]
            print(f"\r{text.ljust(shown)}\r{text}", end="", file=sys.stderr, flush=True)
            shown = len(text)

    try:
        yield update
    finally:
        if shown:
            update("")
