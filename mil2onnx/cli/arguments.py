"""The commands and their flags. A flag that is not given is left out, so the API's default applies."""

import argparse
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeAlias, get_args

from ..options import CHOICES, TARGETS, WEIGHT_MODES, Fit, Options, TargetRuntime, WeightMode
from ..report.formatting import printable
from ..version import VERSION
from . import commands, values
from .groups import GroupedFlags

_SOURCE = "MIL text, a .mlmodelc or .mlpackage folder, a .mlmodel, or a .zip that holds one"
_PATH = "a source, or a converted model"

_AddArgument: TypeAlias = Callable[..., Any]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """It quotes arguments, which may be the names of any files."""
        super().error(printable(message))


def _choices_help(table: Mapping[Any, WeightMode | TargetRuntime], default: str) -> str:
    entries = []
    for name, meaning in table.items():
        label = f"{name} (default)" if name == default else name
        entries.append(f"{label}: {meaning.summary}")
    return ". ".join(entries).replace("%", "%%")  # argparse formats its help with %


def _add_selection_flags(add: _AddArgument) -> None:
    add("--function", metavar="NAME", help="one function of a multifunction model")
    add(
        "--shape",
        type=values.named_shape,
        action=values.Collect,
        metavar="NAME=1,80,3000",
        help="fix a flexible input; repeatable",
    )


def _add_source_flags(add: _AddArgument) -> None:
    _add_selection_flags(add)
    add("--weights-file", metavar="FILE", help="where the weights are, when not beside the program")
    add("--random-weights", action="store_true", help="stand in seeded values for missing weights")


def _add_conversion_flags(add: _AddArgument) -> None:
    defaults = Options()
    add("--weights", choices=CHOICES["weights"], help=_choices_help(WEIGHT_MODES, defaults.weights))
    add("--precision", choices=CHOICES["precision"], help="the type that floats are computed in; fp16 is for GPUs")
    add("--io", choices=CHOICES["io"], help="fp32 turns fp16 and fp64 inputs, outputs and states into fp32")
    add("--image-io", choices=CHOICES["image_io"], help="uint8 makes images [batch, height, width, channels] RGB bytes")
    add("--batch", type=values.batch, metavar="N|any", help="take N rows, or any number, in place of one example")
    add("--keep", action="append", metavar="NAME", help="only these outputs, which may be inner values; repeatable")
    add("--target", choices=CHOICES["target"], help=_choices_help(TARGETS, defaults.target))
    add("--opset", type=int, metavar="13..21", help=f"an older one, for older runtimes (default {defaults.opset})")
    add("--no-optimize", dest="optimize", action="store_false", help="one MIL op at a time, with no pass")


def _add_running_flags(add: _AddArgument, *, several_providers: bool = False) -> None:
    add(
        "--inputs",
        type=values.arrays,
        action="append",
        metavar="FILE",
        help="an .npz file, or NAME=FILE for one .npy, a picture or a folder of pictures; repeatable",
    )
    add(
        "--provider",
        action="append" if several_providers else "store",
        metavar="NAME",
        help="cpu, cuda, openvino, ... or a full ONNX Runtime name; a plug-in's device may follow, as in qnn:npu",
    )
    add(
        "--provider-option",
        dest="provider_options",
        type=values.pair,
        action=values.Collect,
        metavar="KEY=VALUE",
        help="one of the provider's own options; repeatable",
    )


def _add_verification_flags(add: _AddArgument) -> None:
    add("--expected", metavar="FILE", help="also compare with outputs recorded elsewhere, in an .npz file")
    add("--seed", type=int, help="for the inputs that verification makes")
    add("--tolerance", type=float, metavar="X", help="your own limit for an output's relative error")
    add("--report", metavar="FILE", help="write the report as one HTML page")
    add("--test-data", metavar="FOLDER", help="save inputs and expected outputs in ONNX's test_data_set layout")
    add("--reproducer", metavar="FILE", help="if verification fails, write the op at fault with its weights and inputs")


def parser() -> argparse.ArgumentParser:
    top = _Parser(
        prog="mil2onnx", description="Convert Core ML ML Programs and NeuralNetworks to verified ONNX models."
    )
    top.add_argument("--version", action="version", version=f"mil2onnx {VERSION}")
    subparsers = top.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Callable[..., commands.Outcome], summary: str) -> _AddArgument:
        subparser = subparsers.add_parser(
            function.__name__, help=summary, description=summary, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        subparser.set_defaults(command=function)
        flags = GroupedFlags(subparser)
        flags.add("--json", action="store_true", help="print the report as one JSON object")
        return flags.add

    add = command(commands.convert, "convert a model, then verify it")
    add("source", metavar="SOURCE", help=_SOURCE)
    add("output", metavar="OUT", help="the .onnx file, or a folder for every model and function")
    _add_conversion_flags(add)
    add("--format", choices=CHOICES["format"], help="genai writes a language model as a folder for onnxruntime-genai")
    add("--tokenizer", metavar="PATH", help="for --format genai: the checkpoint's folder, with its tokeniser's files")
    add("--single-file", action="store_true", help="keep all tensors in the .onnx file (up to 2 GiB)")
    add(
        "--split-data",
        type=values.byte_count,
        metavar="SIZE",
        help="write the tensors in parts of at most SIZE, such as 100MB",
    )
    _add_source_flags(add)
    add("--no-verify", dest="verify", action="store_false", help="skip verification")
    _add_running_flags(add)
    _add_verification_flags(add)

    add = command(commands.verify, "compare ONNX Runtime with the reference interpreter")
    add("source", metavar="SOURCE", help=_SOURCE)
    add("model", metavar="MODEL", help="the converted model")
    _add_source_flags(add)
    _add_running_flags(add)
    _add_verification_flags(add)
    add("--against", choices=["coreml"], help="also compare with Core ML itself (macOS, with coremltools)")

    add = command(commands.run, "run a model; --provider reference runs a source in the interpreter")
    add("path", metavar="PATH", help=_PATH)
    add("--outputs", metavar="FILE", help="an .npz file, a picture such as out.png, or a folder")
    add("--fit", choices=get_args(Fit), help="how a picture of other proportions is fitted (default stretch)")
    _add_running_flags(add)
    add("--threads", type=values.positive_integer, help="threads for ONNX Runtime")
    _add_conversion_flags(add)
    _add_source_flags(add)

    add = command(commands.inspect, "show the signature, ops, compression, size, FLOPs, memory and what cannot convert")
    add("path", metavar="PATH", help=_PATH)
    _add_selection_flags(add)
    add("--target", choices=CHOICES["target"], help="the runtime to estimate the memory for")

    add = command(commands.bench, "measure load time, latency and memory on each provider")
    add("path", metavar="PATH", help=_PATH)
    _add_running_flags(add, several_providers=True)
    add("--runs", type=values.positive_integer, help="timed runs, after one to warm up (default 5)")
    add("--threads", type=values.positive_integer, help="threads for ONNX Runtime")
    _add_conversion_flags(add)
    _add_source_flags(add)

    command(commands.providers, "list the providers that are installed, and how to get the others")
    return top
