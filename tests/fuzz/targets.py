"""For each reader: valid inputs, ways to damage them, and what must hold for the result."""

import contextlib
import json
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mil2onnx import Error, read
from mil2onnx.random_weights import fill_missing_weights
from tests.classical.models import PRICES, SIZES
from tests.espresso import folders as espresso
from tests.espresso.cases import CASES as ESPRESSO_CASES
from tests.espresso.cases import X
from tests.neural_network.cases import CASES as LAYER_CASES
from tests.neural_network.networks import encoded, image
from tests.neural_network.seeds import WHOLE_MODELS
from tests.read import build as b
from tests.read import models as m

_TOKEN = re.compile(rb'"[^"\n]*"|-?\d+\b|\w+|\s+|.', re.DOTALL)
_NUMBERS = [str(n).encode() for n in (-1, 0, 1, 2, 3, 5, -7, 65, 2**31 - 1, -(2**31), 2**63, 10**30)] + [b"?", b"nan"]
_LARGEST_READ = 1 << 16


def mutate_bytes(data: bytes, rng: random.Random) -> bytes:
    at, length = rng.randrange(len(data) + 1), rng.choice([1, 1, 1, 2, 4, 8])
    same_length = [rng.randbytes(length), bytes(length), b"\xff" * length, bytes([rng.randrange(40)]) * length]
    if rng.random() < 0.8:  # most formats here count their bytes, so a shift is found out at once
        return data[:at] + rng.choice(same_length) + data[at + length :]
    return data[:at] + rng.choice([b"", data[at + length :], data[rng.randrange(at + 1) :]])


def mutate_tokens(data: bytes, rng: random.Random) -> bytes:
    """Mostly swaps a token for one of its own kind, which gets past the parser to the checks behind it."""
    tokens = _TOKEN.findall(data)
    kind = rng.choice([rb"-?\d", rb"-?\d", rb"[a-z]", rb'"', rb"\S"])
    places = [place for place, token in enumerate(tokens) if re.match(kind, token)]
    if not places or rng.random() < 0.1:
        return mutate_bytes(data, rng)
    others = _NUMBERS if kind == rb"-?\d" else [tokens[place] for place in places]
    place, other = rng.choice(places), rng.choice(others)
    everywhere = rng.random() < 0.2
    return b"".join(other if n == place or (everywhere and t == tokens[place]) else t for n, t in enumerate(tokens))


@dataclass(frozen=True)
class Target:
    """`file` is what gets mutated, among `others`. `opened` is the path that a user would give."""

    seeds: list[bytes]
    file: str
    others: dict[str, bytes | str] = field(default_factory=dict)
    opened: str = "."
    mutate: Callable[[bytes, random.Random], bytes] = mutate_bytes

    def read(self, folder: Path, data: bytes) -> bool:
        """Whether the input was accepted. Anything raised but a refusal is a fault."""
        b.write(folder, {self.file: data})
        with contextlib.suppress(Error), np.errstate(all="ignore"):
            program = read.load(folder / self.opened, allow_missing_weights=True)
            fill_missing_weights(program)
            for function in program.functions.values():
                for value in function.constants():
                    count = min(value.tensor.size, _LARGEST_READ)
                    assert value.constant.flat(0, count).size == count
            return True
        return False


def _records() -> tuple[bytes, str]:
    types = {"fp16": 80, "fp32": 160, "int4": 20, "uint1": 5, "int8": 40}
    data, offsets = b.weight_file(*((dtype, bytes(range(size))) for dtype, size in types.items()))
    lines = [
        f"tensor<{dtype}, [5, 8]> {dtype}_c = const()[val = {b.blob(f'tensor<{dtype}, [5, 8]>', offset)}];"
        for dtype, offset in zip(types, offsets, strict=True)
    ]
    return data, m.program_text("", "\n".join(lines), ", ".join(f"{dtype}_c" for dtype in types))


def _protobuf(files: dict[str, bytes]) -> bytes:
    return files["Data/com.apple.CoreML/model.mlmodel"]


def _with_its_shapes(model: dict) -> bytes:
    """A compiled network's layers, in the newer format, which holds the shapes too."""
    return json.dumps(json.loads(model[espresso.NET]) | {"shape": json.loads(model[espresso.SHAPE])}).encode()


_WEIGHTS, _USES = _records()
_CLASSIFIER = m.classifier("coremldata", ["a", "b", "c"])
_DETECTOR = m.detector("compiled")
_NETWORKS = [*(case.model() for case in LAYER_CASES), *WHOLE_MODELS]
_CONVOLUTION = ESPRESSO_CASES["convolution, 8 bits"].files()
_PICTURE = espresso.files(
    [espresso.layer("softmax")], {"x": (1, 3, 2, 2)}, {"y": (1, 3, 2, 2)}, types={"x": image(2, 2)}
)
_SAME_INPUT = [
    case.files()
    for case in ESPRESSO_CASES.values()
    if case.inputs.keys() == {"x"} and case.inputs["x"] is X and case.exact
]
TARGETS = {
    "text": Target(
        [text.encode() for text in (m.VARIED, m.linear_text(), m.compressed_text(8))], "model.mil", mutate=mutate_tokens
    ),
    "protobuf": Target(
        [
            *(m.LINEAR_PROTOBUF, m.MULTIFUNCTION, m.LOOP),
            *map(_protobuf, (m.classifier("package", ["a", "b", "c"]), m.detector("package"))),
        ],
        "a.mlmodel",
        opened="a.mlmodel",
    ),
    "neuralnetwork": Target([encoded(model) for model in _NETWORKS], "a.mlmodel", opened="a.mlmodel"),
    "classical": Target([encoded(model) for model in (PRICES, SIZES)], "a.mlmodel", opened="a.mlmodel"),
    "espresso": Target(
        [_with_its_shapes(model) for model in _SAME_INPUT],
        espresso.NET,
        _CONVOLUTION
        | {espresso.WEIGHTS: np.array([8, *(n for i in range(8) for n in (i, 1024))], "<u8").tobytes() + bytes(8192)},
        mutate=mutate_tokens,
    ),
    "espresso-weights": Target([_CONVOLUTION[espresso.WEIGHTS]], espresso.WEIGHTS, _CONVOLUTION),
    "espresso-scaler": Target([espresso.scaler()], espresso.SCALER, _PICTURE),
    "weights": Target([_WEIGHTS], "weights/weight.bin", {"model.mil": _USES}),
    "zip": Target([b.zipped(m.COMPILED, "a.mlmodelc/"), b.zipped(m.PACKAGE, method=0)], "a.zip", opened="a.zip"),
    "coremldata": Target([_CLASSIFIER["coremldata.bin"]], "coremldata.bin", _CLASSIFIER),
    "suppression": Target([_DETECTOR["model1/coremldata.bin"]], "model1/coremldata.bin", _DETECTOR),
    "metadata": Target(
        [m.classifier("json", [1, 2, 3])["metadata.json"].encode()],
        "metadata.json",
        {"model.mil": _CLASSIFIER["model.mil"]},
        mutate=mutate_tokens,
    ),
}
