"""Reads the values of flags."""

import argparse
import os
import re
from typing import Any

from ..options.row import Syntax

_SIZE = re.compile(r"(?P<number>[0-9]+(\.[0-9]+)?) *((?P<prefix>[kmg])(?P<binary>i)?)?b?")
_POWERS = {None: 0, "k": 1, "m": 2, "g": 3}


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=VALUE")
    return name, value


def named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, sizes = pair(text)
    sizes = sizes.strip("[]()").replace(" ", "")
    if not re.fullmatch(r"[0-9]+([,x][0-9]+)*", sizes):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=1,80,3000")
    return name, tuple(map(int, re.split("[,x]", sizes)))


def arrays(text: str) -> str | dict[str, str]:
    """A file of several arrays, or NAME=FILE for one."""
    if "=" not in text or os.path.exists(text):
        return text
    name, file = pair(text)
    return {name: file}


def byte_count(text: str) -> int:
    match = _SIZE.fullmatch(text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 100MB")
    base = 1024 if match["binary"] else 1000
    return int(float(match["number"]) * base ** _POWERS[match["prefix"]])


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def batch(text: str) -> int | str:
    if text != "any" and not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"'{text}' is neither a whole number above 0 nor any")
    return text if text == "any" else int(text)


class Collect(argparse.Action):
    """Gathers repeated NAME=VALUE flags into a dictionary."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        name, value = values
        collected = vars(namespace).setdefault(self.dest, {})
        collected[name] = value


# What argparse is told for each syntax.
READERS: dict[Syntax, dict[str, Any]] = {
    "text": {},
    "texts": {"action": "append"},
    "integer": {"type": int},
    "count": {"type": positive_integer},
    "number": {"type": float},
    "size": {"type": byte_count},
    "batch": {"type": batch},
    "shapes": {"type": named_shape, "action": Collect},
    "pairs": {"type": pair, "action": Collect},
    "arrays": {"type": arrays, "action": "append"},
}
