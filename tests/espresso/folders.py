"""Writes the files of a compiled NeuralNetwork from dictionaries."""

import json
import struct

import numpy as np

from mil2onnx.read import messages
from tests.neural_network.networks import array, description
from tests.read.build import coremldata

NET, SHAPE, WEIGHTS, SCALER = (
    *(f"model.espresso.{part}" for part in ("net", "shape", "weights")),
    "model/coremldata.bin",
)


def layer(type, bottom="x", top="y", /, **fields):
    """An array among the fields, or in `weights`, becomes a blob."""
    return {"type": type, "name": f"to {top}", "bottom": bottom, "top": top, "weights": {}} | fields


def scaler(name="x", scale=1.0, red=0.0, green=0.0, blue=0.0, kind=1.0):
    key = struct.pack("<QQ", 1, len(name)) + name.encode()
    return b"".join(key + struct.pack("<f", value) for value in (kind, 0, 0, blue, green, red, 0, scale))


def files(layers, inputs, outputs, *, exact=True, types=None, classes=None):
    """`inputs` and `outputs` are shapes, by name. Without `exact` ranks, an input is [channels, height, width]."""
    blobs = []

    def stored(value):
        if isinstance(value, dict):
            return {name: stored(each) for name, each in value.items()}
        if not isinstance(value, np.ndarray):
            return value
        blobs.extend([bytes(24), (value.astype("<f4") if value.dtype == float else value).tobytes() + bytes(8)])
        return len(blobs) - 1

    def entry(shape):
        sizes = dict(zip(("seq", "n", "k", "h", "w"), (1,) * (5 - len(shape)) + tuple(shape), strict=True))
        return sizes | ({"_rank": len(shape)} if exact else {})

    net = {"storage": WEIGHTS, "format_version": 200, "properties": {}, "layers": list(map(stored, layers))}
    table = [number for index, blob in enumerate(blobs) for number in (index, len(blob))]
    ports = {name: array(*shape) for name, shape in inputs.items()} | (types or {})
    described = description(ports, " ".join(outputs), **({"label": "label"} if classes else {}))
    described["outputs"] += [{"name": "label"}] if classes else []
    encoded = messages.empty("ModelDescription", **described).SerializeToString()
    return {
        "coremldata.bin": coremldata(403 if classes else 500, encoded, classes=classes),
        NET: json.dumps(net),
        SHAPE: json.dumps({"layer_shapes": {name: entry(shape) for name, shape in (inputs | outputs).items()}}),
        WEIGHTS: np.array([len(blobs), *table], "<u8").tobytes() + b"".join(blobs),
    }
