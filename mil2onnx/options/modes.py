"""What each weight mode and target means, and the opsets that can be written."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Weights: TypeAlias = Literal["compact", "packed", "dense", "qdq", "int8"]
Target: TypeAlias = Literal["portable", "ort", "avx2"]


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


# The relative error that a mode with integer products may leave in an output. It is calibrated and verified to this.
INTEGER_LIMIT = 3e-2
# A lossy language model is held to these instead, over a text of this many positions: the mean Kullback-Leibler
# divergence from the source, in nats, and the share of positions with the source's top token.
MOST_DIVERGENCE = 0.02
LEAST_TOP_AGREEMENT = 0.9
TASK_POSITIONS = 256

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
    "avx2": TargetRuntime(
        "as ort, with a coarser int8 kernel for x86 without VNNI", "rows", is_for_every_provider=False
    ),
}

# Each opset that can be written, with the IR version of the ONNX release that brought it.
IR_VERSIONS = {13: 7, 14: 7, 15: 8, 16: 8, 17: 8, 18: 8, 19: 9, 20: 9, 21: 10, 22: 10, 23: 11, 24: 12}
DEFAULT_OPSET = 21  # the lowest that has 4-bit tensors
TRANSFORMER_OPS_SINCE = 23  # Attention, RotaryEmbedding and RMSNormalization
