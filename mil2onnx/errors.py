"""Every refusal: where, what, and what to do about it.

A message or a hint names an option as a Python keyword in backticks, such as `verify=False` or `weights_file`. The
command line shows the flag in its place.
"""

import re

# Control characters, and those that reorder text, could drive a terminal or forge a line. Surrogates stand for the
# bytes of a file's name that are not UTF-8, and cannot be printed.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """Lines of text that are safe to print, whatever names they hold."""
    return _UNSAFE.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


class Error(Exception):
    """The base class of everything that mil2onnx raises on purpose."""

    message: str
    """What is wrong."""
    where: str | None
    """The place in the source, such as `model.mil:412`."""
    hint: str | None
    """What to do about it."""
    exit_code: int = 2
    """The status that the command line exits with."""

    def __init__(self, message: str, *, where: str | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.where = where
        self.hint = hint

    def __str__(self) -> str:
        text = f"{self.where}: {self.message}" if self.where else self.message
        return inert(f"{text}\n hint: {self.hint}" if self.hint else text)


class UsageError(Error):
    """An option, an input or an output path that cannot be used."""


class InvalidModelError(Error):
    """The source is damaged, or contradicts itself."""


class MissingWeightsError(Error):
    """A weight file that the program names is not there."""


class UnsupportedError(Error):
    """The source is valid, but cannot be converted."""


class RunError(Error):
    """An engine could not load the model, or could not run it on these inputs."""
