"""The estimate of peak memory, on published models that played no part in writing it."""

import numpy as np

import mil2onnx

from .race import race

# Those without weights get stand-ins, which take the same memory.
SOURCES = {
    "camplusplus": "weightless/camplusplus.mlmodel",
    "deepfilternet3": "weightless/deepfilternet3.mlmodelc",
    "kokoro_duration": "weightless/kokoro_duration.mlmodel",
    "minilm": "weightless/minilm.mlmodelc",
    "pyannote_segmentation": "weightless/pyannote_segmentation.mlmodelc",
    "whisper_cpp_tiny_encoder": "weightless/whisper_cpp_tiny_encoder.mlmodelc",
    "card_ssd_fp16": "neuralnetwork/card_ssd_fp16",
    "deeplabv3_lut8": "neuralnetwork/deeplabv3_lut8",
    "pose_hourglass": "neuralnetwork/pose_hourglass",
    "waifu2x_noise": "neuralnetwork/waifu2x_noise",
}
_SHARE, _BYTES = 0.25, 60e6  # it may be off by the larger


def measure(shared, name, folder, rounds):
    model = folder / "model.onnx"
    report = mil2onnx.convert(shared / "corpus" / SOURCES[name], model, random_weights=True, verify=False)
    inputs = {port.name: np.ones(port.default_shape) for port in report.signature.inputs}
    peak = race({name: (model, inputs)}, rounds=0)[name].peak_bytes
    is_close = abs(report.memory - peak) <= max(_SHARE * peak, _BYTES)
    return [{"model": name, "peak_bytes": peak, "estimate": report.memory / peak, "fails": not is_close}]
