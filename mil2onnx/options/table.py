"""Every option, declared once. The parser, the help, flags in messages, the record and the manual come from here."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Self, get_args

from ..errors import UsageError
from .destinations import ANYWHERE, DESTINATIONS, Destination, DestinationName
from .modes import (
    DEFAULT_OPSET,
    IR_VERSIONS,
    TARGETS,
    TRANSFORMER_OPS_SINCE,
    WEIGHT_MODES,
    Target,
    TargetRuntime,
    WeightMode,
    Weights,
)
from .row import Group, Option, option, options_of
from .types import IO, Against, Arrays, Batch, Fit, Format, ImageIO, PathLike, Precision, Progress, Shapes

_CONVERT = ("convert",)
_GENERATE = ("generate",)
_CONVERTING = ("convert", "run", "bench")
_COMPUTING = (*_CONVERTING, "generate")
_CHECKING = ("convert", "verify")
_FEEDING = ("convert", "verify", "run", "bench")
_READING = (*_FEEDING, "generate")
_SELECTING = (*_READING, "inspect")


@dataclass(frozen=True)
class Options:
    """Those that decide the graph. A converted model records them."""

    destination: DestinationName | None = option(
        None,
        Group.FORM,
        _CONVERT,
        "where the model is going; it sets the flags that you leave out",
        choices=get_args(DestinationName),
        meanings=DESTINATIONS,
        flag="for",
        leads=True,
        page="deploy.md",
    )
    weights: Weights = option(
        "compact",
        Group.FORM,
        _COMPUTING,
        "how weights are stored and multiplied",
        choices=get_args(Weights),
        meanings=WEIGHT_MODES,
        leads=True,
        page="weights.md",
    )
    precision: Precision = option(
        "fp32", Group.FORM, _COMPUTING, "the type of products; fp16 is for GPUs", choices=get_args(Precision)
    )
    io: IO = option(
        "source",
        Group.PORTS,
        _CONVERTING,
        "fp32 makes fp16 and fp64 inputs, outputs and states fp32",
        choices=get_args(IO),
    )
    target: Target = option(
        "portable",
        Group.FORM,
        (*_COMPUTING, "inspect"),
        "the runtime whose kernels may be used",
        choices=get_args(Target),
        meanings=TARGETS,
        page="weights.md",
    )
    optimize: bool = option(True, Group.FORM, _CONVERTING, "one MIL op at a time, with no pass")
    image_io: ImageIO = option(
        "float",
        Group.PORTS,
        _CONVERTING,
        "uint8 makes images [batch, height, width, channels] RGB bytes",
        choices=get_args(ImageIO),
        page="vision.md#frames-as-bytes",
    )
    # An 8-bit image output is held to 0..255. False only for a model of format 1, or from another tool.
    clip_images: bool = True
    # The model takes pictures of any size, and fits them itself. Only `convert` passes its `fit` on to here.
    fit: Fit | None = None
    format: Format = option(
        "source",
        Group.FILES,
        _CONVERT,
        "genai writes a language model as a folder for onnxruntime-genai",
        choices=get_args(Format),
        page="text.md#a-folder-for-onnxruntime-genai",
    )
    batch: Batch | None = option(
        None,
        Group.PORTS,
        _CONVERTING,
        "take N examples, or any number, on the first axis",
        value="N|any",
        syntax="batch",
        page="deploy.md#batches",
    )
    opset: int = option(
        DEFAULT_OPSET,
        Group.FORM,
        _CONVERTING,
        f"lower for older runtimes; from {TRANSFORMER_OPS_SINCE}, attention is one op (default {DEFAULT_OPSET})",
        value=f"{min(IR_VERSIONS)}..{max(IR_VERSIONS)}",
        syntax="integer",
        page="opsets.md",
    )
    keep: tuple[str, ...] | None = option(
        None,
        Group.PORTS,
        _CONVERTING,
        "only these outputs, which may be inner values; repeatable",
        value="NAME",
        syntax="texts",
        page="commands.md#choosing-outputs",
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "keep", _kept_names(self.keep))
        _check_choices(self)
        if self.batch not in (None, "any") and not (type(self.batch) is int and self.batch > 0):
            raise UsageError(f"batch cannot be {self.batch!r}", hint="use a whole number above 0, or any")
        if self.batch is not None and self.format == "genai":
            raise UsageError("a model for genai takes any batch as it is", hint="leave out `batch`")
        if self.destination is not None and self.format == "genai":
            raise UsageError("a folder for genai has a destination of its own", hint="leave out `destination`")
        if type(self.opset) is not int or self.opset not in IR_VERSIONS:
            hint = f"use a whole number from {min(IR_VERSIONS)} to {max(IR_VERSIONS)}"
            raise UsageError(f"opset cannot be {self.opset!r}", hint=hint)

    @property
    def mode(self) -> WeightMode:
        return WEIGHT_MODES[self.weights]

    @property
    def place(self) -> Destination:
        return DESTINATIONS[self.destination] if self.destination else ANYWHERE

    @property
    def keeps_own_cache(self) -> bool:
        """Whether a kernel of the runtime holds the KV cache, in place of the source's states and masks."""
        return self.format == "genai"

    @property
    def has_transformer_ops(self) -> bool:
        """Whether the opset has ONNX's own Attention, RotaryEmbedding and RMSNormalization."""
        return self.opset >= TRANSFORMER_OPS_SINCE

    @property
    def runtime(self) -> TargetRuntime:
        return TARGETS[self.target]


@dataclass(frozen=True)
class Request:
    """All that one command was asked for, besides its paths."""

    options: Options = field(default_factory=Options)
    progress: Progress | None = None
    prompt_tokens: Sequence[int] = ()
    chosen: Sequence[str] = ()  # the options that the destination has set

    function: str | None = option(None, Group.SOURCE, _SELECTING, "one function of a multifunction model", value="NAME")
    shape: Shapes | None = option(
        None,
        Group.SOURCE,
        _SELECTING,
        "fix a flexible input, even past the top of its declared range; repeatable",
        value="NAME=1,80,3000",
        syntax="shapes",
        leads=True,
    )
    weights_file: PathLike | None = option(
        None, Group.SOURCE, _READING, "where the weights are, when not beside the program", value="FILE"
    )
    random_weights: bool = option(
        False, Group.SOURCE, _READING, "stand in seeded values for missing weights, to try size and speed"
    )

    single_file: bool = option(False, Group.FILES, _CONVERT, "keep all tensors in the .onnx file, up to 2 GiB")
    split_data: int | None = option(
        None,
        Group.FILES,
        _CONVERT,
        "write the tensors in parts of at most SIZE, such as 100MB; a larger tensor gets its own",
        value="SIZE",
        syntax="size",
    )

    tokenizer: PathLike | None = option(
        None,
        Group.TEXT,
        (*_CHECKING, *_GENERATE),
        "the checkpoint's folder, with its tokeniser and special tokens",
        value="FOLDER",
        page="text.md",
    )
    prompt: str | None = option(
        None, Group.TEXT, (*_CHECKING, *_GENERATE), "a text to verify on, or to answer", value="TEXT", page="text.md"
    )
    max_tokens: int | None = option(
        None, Group.TEXT, _GENERATE, "stop after so many, if no end token has come", value="N", syntax="count"
    )
    temperature: float | None = option(
        None, Group.TEXT, _GENERATE, "sample, in place of taking the top token", value="X", syntax="number"
    )

    inputs: Arrays | None = option(
        None,
        Group.DATA,
        _FEEDING,
        "an .npz or .csv file, or NAME=FILE for one .npy, a picture or a folder of pictures; repeatable",
        value="FILE",
        syntax="arrays",
        leads=True,
    )
    fit: Fit = option(
        "stretch",
        Group.DATA,
        ["convert", "run"],
        "how a picture of other proportions is fitted; with convert, the model takes any size and does it itself",
        choices=get_args(Fit),
        leads=True,
        page="vision.md#how-a-picture-is-read",
    )

    provider: str = option(
        "cpu",
        Group.DEVICE,
        _READING,
        "cpu, cuda, openvino, ... or a full name; a plug-in's device may follow, as in qnn:npu",
        value="NAME",
        page="providers.md",
    )
    provider_options: Mapping[str, str] | None = option(
        None,
        Group.DEVICE,
        _READING,
        "one of the provider's own options; repeatable",
        value="KEY=VALUE",
        syntax="pairs",
        flag="provider-option",
    )
    threads: int | None = option(
        None, Group.DEVICE, ["run", "bench", "generate"], "threads for ONNX Runtime", value="N", syntax="count"
    )
    runs: int = option(
        5, Group.DEVICE, ["bench"], "timed runs, after one to warm up (default 5)", value="N", syntax="count"
    )

    verify: bool = option(True, Group.CHECK, _CONVERT, "skip verification")
    expected: Arrays | None = option(
        None,
        Group.CHECK,
        _CHECKING,
        "also compare with the outputs in an .npz file",
        value="FILE",
        page="verification.md",
    )
    against: Against | None = option(
        None,
        Group.CHECK,
        ["verify"],
        "also compare with Core ML itself, on macOS",
        choices=get_args(Against),
        page="verification.md",
    )
    seed: int = option(
        0, Group.DATA, (*_CHECKING, *_GENERATE), "for made-up inputs, and for sampling", value="N", syntax="integer"
    )
    tolerance: float | None = option(
        None,
        Group.CHECK,
        _CHECKING,
        "your own limit for an output's relative error",
        value="X",
        syntax="number",
        page="verification.md",
    )

    outputs: str | None = option(
        None, Group.RESULTS, ["run"], "an .npz or .csv file, a picture such as out.png, or a folder", value="FILE"
    )
    test_data: PathLike | None = option(
        None,
        Group.RESULTS,
        _CHECKING,
        "save inputs and expected outputs as ONNX's test data",
        value="FOLDER",
        page="verification.md",
    )
    reproducer: PathLike | None = option(
        None,
        Group.RESULTS,
        _CHECKING,
        "if verification fails, write the op at fault as MIL text with its weights, and its inputs beside it",
        value="FILE",
    )

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Self:
        """From a public function's arguments by name. Those that are None, or no option, are passed over."""
        given = {name: value for name, value in keywords.items() if value is not None}
        of_graph = {name: given[name] for name in options_of(Options) if name in given}
        others = {name: given[name] for name in options_of(cls) if name in given}
        options = Options(**of_graph)
        chosen = {name: value for name, value in options.place.defaults.items() if name not in given}
        return cls(replace(options, **chosen), keywords.get("progress"), chosen=tuple(chosen), **others)

    def for_quantized_source(self) -> Self:
        changes = {name: value for name, value in self.options.place.if_quantized.items() if name in self.chosen}
        return replace(self, options=replace(self.options, **changes))

    def __post_init__(self) -> None:
        _check_choices(self)
        object.__setattr__(self, "tolerance", _checked_tolerance(self.tolerance))
        if self.split_data is not None and (self.single_file or self.split_data <= 0):
            problem = "the data cannot be both in one file and split" if self.single_file else "a part cannot be empty"
            raise UsageError(problem, hint="give either `single_file=True`, or `split_data` with a size above 0")
        if not self.verify and any(value is not None for value in (self.expected, self.test_data, self.reproducer)):
            problem = "expected outputs, reproducers and test data need verification"
            raise UsageError(problem, hint="leave out `verify=False`")
        if self.test_data is not None and self.options.format == "genai":
            raise UsageError("there is no test data for a model in genai's format", hint="leave out `test_data`")

    def announce(self, step: str) -> None:
        if self.progress:
            self.progress(step)


# By keyword. The last three are the command line's own.
OPTIONS = {
    **options_of(Options),
    **options_of(Request),
    "report": Option(None, Group.RESULTS, _CHECKING, "write the report as one HTML page", value="FILE"),
    "verbose": Option(False, Group.RESULTS, _CONVERT, "also print each output's error, and what verification covered"),
    "json": Option(
        False, Group.RESULTS, (*_SELECTING, "providers"), "print the report as one JSON object, alone on stdout"
    ),
}


def _check_choices(settings: Options | Request) -> None:
    for name, row in options_of(type(settings)).items():
        value = getattr(settings, name)
        if row.choices and value not in (row.default, *row.choices):
            raise UsageError(f"{name} cannot be {value!r}", hint=f"use one of {', '.join(row.choices)}")


def _kept_names(keep: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """Each once, in the order given."""
    if keep is None:
        return None
    names = [keep] if isinstance(keep, str) else keep
    if not isinstance(names, Collection) or not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"keep cannot be {keep!r}", hint="give a name or a list of names, or leave it out")
    return tuple(dict.fromkeys(names))


def _checked_tolerance(tolerance: float | None) -> float | None:
    if tolerance is None:
        return None
    if not isinstance(tolerance, Real) or not 0 < float(tolerance) < math.inf:
        raise UsageError(f"tolerance cannot be {tolerance!r}", hint="give a number above 0, such as 0.05")
    return float(tolerance)
