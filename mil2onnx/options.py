"""The settings of one conversion, and what each weight mode and target means."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from .errors import UsageError

Weights: TypeAlias = Literal["compact", "packed", "dense", "qdq", "int8"]
Precision: TypeAlias = Literal["fp32", "fp16"]
IO: TypeAlias = Literal["source", "fp32"]
ImageIO: TypeAlias = Literal["float", "uint8"]
Batch: TypeAlias = int | Literal["any"]
Fit: TypeAlias = Literal["stretch", "crop", "pad"]
Format: TypeAlias = Literal["source", "genai"]
Target: TypeAlias = Literal["portable", "ort", "cpu", "avx2"]


@dataclass(frozen=True)
class WeightMode:
    """Code asks for these properties, and never for a mode's name."""

    summary: str
    # The file stores each weight in the source's encoding, with nodes that expand it.
    keeps_encoding: bool = True
    # A weight may become fp32 when the model loads, where no exact kernel is as fast.
    expands_at_load: bool = True
    # Integer weights become DequantizeLinear nodes, which providers may fuse into kernels that round activations.
    uses_qdq: bool = False
    # Every linear layer multiplies integers, whatever its encoding.
    multiplies_integers: bool = False

    @property
    def is_exact(self) -> bool:
        return not (self.uses_qdq or self.multiplies_integers)


WEIGHT_MODES: dict[Weights, WeightMode] = {
    "compact": WeightMode("exact, and as small on disk as the source"),
    "packed": WeightMode("exact, and as small in memory too, even where that is slower", expands_at_load=False),
    "dense": WeightMode("exact, with plain fp32 initializers", keeps_encoding=False),
    "qdq": WeightMode("integer weights as DequantizeLinear, for providers to fuse; lossy", uses_qdq=True),
    "int8": WeightMode("integer products in every linear layer, for single tokens; lossy", multiplies_integers=True),
}


@dataclass(frozen=True)
class TargetRuntime:
    summary: str
    # How a mode that multiplies integers does it. `lower/weights/products.py` has each kernel.
    integer_kernel: Literal["dequantize_linear", "blocks", "rows"]
    # Exact modes may use ONNX Runtime's own kernels.
    has_block_kernels: bool = True
    # Otherwise the model is for the CPU, and goes without the workarounds that cost time there.
    is_for_every_provider: bool = True


TARGETS: dict[Target, TargetRuntime] = {
    "portable": TargetRuntime("standard ONNX ops alone", "dequantize_linear", has_block_kernels=False),
    "ort": TargetRuntime("also ONNX Runtime's own kernels, which keep more weights compressed in memory", "blocks"),
    "cpu": TargetRuntime("another name for ort", "blocks"),
    "avx2": TargetRuntime(
        "as ort, with a coarser int8 kernel for x86 without VNNI", "rows", is_for_every_provider=False
    ),
}

# Each opset that can be written, with the IR version of the ONNX release that brought it.
IR_VERSIONS = {13: 7, 14: 7, 15: 8, 16: 8, 17: 8, 18: 8, 19: 9, 20: 9, 21: 10}
# The lowest that has 4-bit tensors. ONNX Runtime rejects the newest that onnx would write by default.
NEWEST_OPSET = max(IR_VERSIONS)

CHOICES: dict[str, tuple[str, ...]] = {
    "weights": get_args(Weights),
    "precision": get_args(Precision),
    "io": get_args(IO),
    "image_io": get_args(ImageIO),
    "target": get_args(Target),
    "format": get_args(Format),
}


def kept_names(keep: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """Each once, in the order given."""
    if keep is None:
        return None
    names = [keep] if isinstance(keep, str) else keep
    if not isinstance(names, Collection) or not names or not all(isinstance(name, str) for name in names):
        raise UsageError(f"keep cannot be {keep!r}", hint="give a name or a list of names, or leave it out")
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class Options:
    weights: Weights = "compact"
    precision: Precision = "fp32"
    io: IO = "source"
    target: Target = "portable"
    optimize: bool = True
    image_io: ImageIO = "float"
    # An 8-bit image output is held to 0..255. False only for a model of format 1, or from another tool.
    clip_images: bool = True
    format: Format = "source"
    batch: Batch | None = None
    opset: int = NEWEST_OPSET
    keep: tuple[str, ...] | None = None  # the outputs, if not the source's own

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in allowed:
                raise UsageError(f"{name} cannot be {getattr(self, name)!r}", hint=f"use one of {', '.join(allowed)}")
        if self.batch not in (None, "any") and not (type(self.batch) is int and self.batch > 0):
            raise UsageError(f"batch cannot be {self.batch!r}", hint="use a whole number above 0, or any")
        if self.batch is not None and self.format == "genai":
            raise UsageError("a model for genai cannot take a batch", hint="leave out `batch` or `format`")
        if type(self.opset) is not int or self.opset not in IR_VERSIONS:
            hint = f"use a whole number from {min(IR_VERSIONS)} to {NEWEST_OPSET}"
            raise UsageError(f"opset cannot be {self.opset!r}", hint=hint)

    @property
    def mode(self) -> WeightMode:
        return WEIGHT_MODES[self.weights]

    @property
    def runtime(self) -> TargetRuntime:
        return TARGETS[self.target]
