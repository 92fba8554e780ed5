"""Where a model may be going. Each value of `--for` is a row, and code asks for its properties, never for its name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

DestinationName: TypeAlias = Literal["server", "gpu", "web", "phone", "npu"]


@dataclass(frozen=True)
class Destination:
    summary: str
    defaults: Mapping[str, Any] = field(default_factory=dict)  # for the options that the caller leaves out
    # These replace them for a source with integer weights or activations.
    if_quantized: Mapping[str, Any] = field(default_factory=dict)
    oldest_runtime: str = "1.19"  # the release of ONNX Runtime that loads the model, with those defaults
    providers: tuple[str, ...] = ()  # besides the CPU. `lower/kernel_lists` has the ops and types of each
    # An optional input is also an initializer, which holds its default. The web and Java bindings refuse to feed one
    # of those, and OpenVINO ignores what is fed.
    stores_defaults: bool = True
    fixes_shapes: bool = False  # each flexible input gets its default shape
    part_size: int | None = None  # the most bytes in one data file
    data_separator: str = "."  # in the names of data files: `model.onnx.data.1`
    language: str = "cs"  # the extension of the class that it most likely wants


ANYWHERE = Destination("any runtime and provider")
_PLAIN_PORTS = {"io": "fp32", "image_io": "uint8"}

DESTINATIONS: dict[DestinationName, Destination] = {
    "server": Destination("a CPU; exact, and compressed in memory where that costs no speed", {"target": "ort"}),
    # DirectML has no Gelu of opset 20, and older CUDA providers lack common ops from 19 on.
    "gpu": Destination(
        "CUDA, DirectML or TensorRT, in fp16",
        {"precision": "fp16", "opset": 17},
        oldest_runtime="1.16",
        providers=("CUDA", "DirectML"),
    ),
    # In WebAssembly, MatMulNBits is slower than fp32. The names of data files are those that transformers.js fetches.
    "web": Destination(
        "a browser",
        _PLAIN_PORTS,
        providers=("WebGPU",),
        stores_defaults=False,
        part_size=100_000_000,
        data_separator="_",
        language="ts",
    ),
    "phone": Destination(
        "Android or iOS, in little memory",
        {**_PLAIN_PORTS, "weights": "packed", "target": "ort"},
        stores_defaults=False,
        language="kt",
    ),
    "npu": Destination(
        "QNN, OpenVINO or a vendor's tools, with fixed shapes",
        {"weights": "dense", "opset": 17},
        if_quantized={"weights": "qdq"},
        oldest_runtime="1.16",
        providers=("QNN",),
        stores_defaults=False,
        fixes_shapes=True,
    ),
}
