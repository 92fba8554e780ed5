"""The commands and their flags. A flag that is not given is left out, so the API's default applies."""

import argparse
from typing import Any, NoReturn

from ..options import OPTIONS
from ..options.row import Group, Option
from ..report.formatting import printable
from ..version import VERSION
from . import commands
from .flags import as_flags, flag_of
from .values import READERS

# A positional argument: its keyword, what stands for it, and its help.
_SOURCE = ("source", "SOURCE", "MIL text, a .mlmodelc or .mlpackage folder, a .mlmodel, or a .zip that holds one")
_OUTPUT = ("output", "OUT", "the .onnx file, or a folder for every model and function")
_MODEL = ("model", "MODEL", "the converted model")
_CLASS = (
    "output",
    "OUT",
    "the file for the class, which is named after it: TypeScript (.ts), Kotlin (.kt) or C# (.cs)",
)
_PATH = ("path", "PATH", "a source, or a converted model")

_COMMANDS = {
    "convert": ("convert a model, then verify it", [_SOURCE, _OUTPUT]),
    "wrap": ("write a typed class that calls a converted model", [_MODEL, _CLASS]),
    "verify": ("compare ONNX Runtime with the reference interpreter", [_SOURCE, _MODEL]),
    "run": ("run a model; --provider reference runs a source in the interpreter", [_PATH]),
    "generate": ("stream a language model's answer to a prompt", [_PATH]),
    "inspect": ("show the signature, ops, compression, size, FLOPs, memory and what cannot convert", [_PATH]),
    "bench": ("measure load time, latency and memory on each provider, or on those named", [_PATH]),
    "providers": ("list the providers that are installed, and how to get the others", []),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """It quotes arguments, which may be the names of any files."""
        super().error(printable(message))


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="mil2onnx", description="Convert Core ML ML Programs and NeuralNetworks to verified ONNX models."
    )
    top.add_argument("--version", action="version", version=f"mil2onnx {VERSION}")
    subparsers = top.add_subparsers(required=True, metavar="COMMAND")
    for name, (summary, positionals) in _COMMANDS.items():
        command = subparsers.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        command.set_defaults(command=getattr(commands, name), streams=name == "generate")
        command.usage = "%(prog)s [options]"  # argparse would list every flag there too
        for keyword, metavar, help in positionals:
            command.add_argument(keyword, metavar=metavar, help=help)
            command.usage += f" {metavar}"
        _add_flags(command, name)
    return top


def _add_flags(command: argparse.ArgumentParser, name: str) -> None:
    headings = {group: command.add_argument_group(group.value) for group in Group}  # an empty one is not shown
    for keyword, row in OPTIONS.items():
        if name in row.commands:
            reading = _reading(row)
            if (name, keyword) == ("bench", "provider"):
                reading |= READERS["texts"]
            group = Group.FIRST if row.leads and name == "convert" else row.group
            headings[group].add_argument(flag_of(keyword), dest=keyword, help=_help(row), **reading)


def _reading(row: Option) -> dict[str, Any]:
    if isinstance(row.default, bool):
        return {"action": "store_false" if row.default else "store_true"}
    if row.choices:
        return {"choices": row.choices}
    return {"metavar": row.value, **READERS[row.syntax]}


def _help(row: Option) -> str:
    sentences = [as_flags(row.help)]
    for choice, meaning in row.meanings.items():
        label = f"{choice} (default)" if choice == row.default else choice
        sentences.append(f"{label}: {meaning.summary}")
    return ". ".join(sentences).replace("%", "%%")  # argparse formats its help with %
