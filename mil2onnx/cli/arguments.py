"""The commands and their flags. A flag that is not given is left out, so the API's default applies."""

import argparse
import os
import re
from collections.abc import Callable
from typing import Any

from ..options import CHOICES
from ..version import VERSION
from . import commands

_SOURCE = "MIL text, a .mlmodelc or .mlpackage folder, a .mlmodel, or a .zip that holds one"
_PATH = "a source, or a converted model"


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=VALUE")
    return name, value


def _shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, sizes = _pair(text)
    if not re.fullmatch(r"[0-9]+([,x][0-9]+)*", sizes := sizes.strip("[]()").replace(" ", "")):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NAME=1,80,3000")
    return name, tuple(map(int, re.split("[,x]", sizes)))


def _arrays(text: str) -> str | dict[str, str]:
    return text if "=" not in text or os.path.exists(text) else dict([_pair(text)])


def _size(text: str) -> int:
    found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) *(?:([kmg])(i?)b?|b?)", text.lower())
    if not found:
        raise argparse.ArgumentTypeError(f"'{text}' is not a size such as 100MB")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmg".index(found[2] or " "))


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


class _Collect(argparse.Action):
    """Gathers repeated NAME=VALUE flags into a dictionary."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        vars(namespace).setdefault(self.dest, {}).update([values])


def _selection(add: Callable[..., Any]) -> None:
    add("--function", metavar="NAME", help="one function of a multifunction model")
    add("--shape", type=_shape, action=_Collect, metavar="NAME=1,80,3000", help="fix a flexible input; repeatable")


def _source(add: Callable[..., Any]) -> None:
    _selection(add)
    add("--weights-file", metavar="FILE", help="where the weights are, when not beside the program")
    add("--random-weights", action="store_true", help="stand in seeded values for missing weights")


def _conversion(add: Callable[..., Any]) -> None:
    add("--weights", choices=CHOICES["weights"], help="compact (default) and dense are exact; int8 is fastest")
    add("--precision", choices=CHOICES["precision"], help="the type that floats are computed in; fp16 is for GPUs")
    add("--io", choices=CHOICES["io"], help="fp32 turns fp16 inputs, outputs and states into fp32")
    add(
        "--target",
        choices=CHOICES["target"],
        help="portable (default) uses standard ONNX ops alone; the others tune --weights int8",
    )
    add("--no-optimize", dest="optimize", action="store_false", help="one MIL op at a time, with no pass")


def _running(add: Callable[..., Any], several_providers: bool = False) -> None:
    what = "an .npz file, or NAME=FILE for one .npy or image; repeatable"
    add("--inputs", type=_arrays, action="extend", nargs=1, metavar="FILE", help=what)
    what = "cpu, cuda, openvino, ... or a full ONNX Runtime name"
    add("--provider", action="append" if several_providers else "store", metavar="NAME", help=what)
    add(
        "--provider-option",
        dest="provider_options",
        type=_pair,
        action=_Collect,
        metavar="KEY=VALUE",
        help="repeatable",
    )


def _checking(add: Callable[..., Any]) -> None:
    add("--expected", metavar="FILE", help="also compare with outputs recorded elsewhere, in an .npz file")
    add("--seed", type=int, help="for the inputs that verification makes")
    add("--report", metavar="FILE", help="write the report as one HTML page")
    add("--test-data", metavar="FOLDER", help="save inputs and expected outputs in ONNX's test_data_set layout")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="mil2onnx", description="Convert Core ML ML Programs to verified ONNX models.")
    top.add_argument("--version", action="version", version=f"mil2onnx {VERSION}")
    parsers = top.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Callable[..., commands.Outcome], summary: str) -> Callable[..., Any]:
        made = parsers.add_parser(
            function.__name__, help=summary, description=summary, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        made.set_defaults(command=function)
        made.add_argument("--json", action="store_true", help="print the report as one JSON object")
        return made.add_argument

    add = command(commands.convert, "convert a model, then verify it")
    add("source", metavar="SOURCE", help=_SOURCE)
    add("output", metavar="OUT", help="the .onnx file, or a folder for every model and function")
    _conversion(add)
    add("--single-file", action="store_true", help="keep all tensors in the .onnx file (up to 2 GiB)")
    add("--split-data", type=_size, metavar="SIZE", help="write the tensors in parts of at most SIZE, such as 100MB")
    _source(add)
    add("--no-verify", dest="verify", action="store_false", help="skip verification")
    _running(add)
    _checking(add)

    add = command(commands.verify, "compare ONNX Runtime with the reference interpreter")
    add("source", metavar="SOURCE", help=_SOURCE)
    add("model", metavar="MODEL", help="the converted model")
    _source(add)
    _running(add)
    _checking(add)
    add("--against", choices=["coreml"], help="also compare with Core ML itself (macOS, with coremltools)")

    add = command(commands.run, "run a model; --provider reference runs a source in the interpreter")
    add("path", metavar="PATH", help=_PATH)
    add("--outputs", metavar="FILE", help="the .npz file to write")
    _running(add)
    add("--threads", type=_count, help="threads for ONNX Runtime")
    _conversion(add)
    _source(add)

    add = command(commands.inspect, "show the signature, ops, compression, size, FLOPs and what cannot convert")
    add("path", metavar="PATH", help=_PATH)
    _selection(add)

    add = command(commands.bench, "measure load time, latency and memory on each provider")
    add("path", metavar="PATH", help=_PATH)
    _running(add, several_providers=True)
    add("--runs", type=_count, help="timed runs, after one to warm up (default 5)")
    add("--threads", type=_count, help="threads for ONNX Runtime")
    _conversion(add)
    _source(add)

    command(commands.providers, "list the providers that are installed, and how to get the others")
    return top
