"""A compiled NeuralNetwork against the .mlmodel that it was compiled from."""

import numpy as np

import mil2onnx
from mil2onnx.mil.types import NUMPY

from .race import race, ratio


def measure(case, folder, rounds):
    entries = {}
    for name in ("model.mlmodelc", "twin.mlmodel"):
        ports = mil2onnx.convert(case / name, folder / f"{name}.onnx", verify=False).signature.inputs
        inputs = {port.name: np.ones(port.default_shape, NUMPY[port.type.dtype]) for port in ports}
        entries[name] = (folder / f"{name}.onnx", inputs)
    ours, twin = race(entries, rounds).values()
    sizes = {"size": ours.file_bytes / twin.file_bytes}
    return [{"model": case.name, "seconds": ours.seconds, "speed": ratio(twin, ours), **sizes}]
