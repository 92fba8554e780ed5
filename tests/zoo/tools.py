"""Loads the zoo's vision models in OpenCV and native OpenVINO, and quantises one with ONNX Runtime.

The flags are those of docs/deploy.md. Answers are compared with the interpreter's, which the zoo holds to PyTorch's.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import openvino
import skimage.data
from onnxruntime import quantization
from PIL import Image

import mil2onnx
from tests.support import node_counts

from .__main__ import CACHE
from .checks import Checks

# Each model's package, the side of its picture, and its output of numbers.
MODELS = {
    "resnet": ("ResNet.mlpackage", 224, "classLabel_probs"),
    "segformer": ("SegFormer.mlpackage", 256, "logits"),
}
CALIBRATION = ("astronaut", "coffee", "rocket", "hubble_deep_field", "immunohistochemistry")


def pixels(name, side):
    picture = Image.fromarray(getattr(skimage.data, name)()).resize((side, side), Image.Resampling.BILINEAR)
    return np.ascontiguousarray(np.asarray(picture, np.float32).transpose(2, 0, 1)[None])


def in_other_runtimes(name, source, work, checks):
    (_, side, output), model = MODELS[name], str(work / "model.onnx")
    image = pixels("chelsea", side)
    wanted = mil2onnx.load(source, "reference").predict_arrays({"image": image})[output]

    mil2onnx.convert(source, model, keep=output, verify=False)
    network = cv2.dnn.readNetFromONNX(model)
    network.setInput(image)
    checks.close(f"{name} in OpenCV {cv2.__version__}", network.forward(output), wanted)

    mil2onnx.convert(source, model, verify=False)
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    checks.close(f"{name} in OpenVINO {openvino.__version__.partition('-')[0]}", compiled(image)[output], wanted)


class Pictures(quantization.CalibrationDataReader):
    def __init__(self, side):
        self._feeds = ({"image": pixels(name, side)} for name in CALIBRATION)

    def get_next(self):
        return next(self._feeds, None)


def quantised(source, work, checks):
    (_, side, output), dense, small = MODELS["resnet"], work / "dense.onnx", work / "int8.onnx"
    shape = {"image": (1, 3, side, side)}
    mil2onnx.convert(source, dense, weights="dense", keep=output, shape=shape, single_file=True, verify=False)
    quantization.quantize_static(
        dense,
        small,
        Pictures(side),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "Gemm", "Add", "Relu", "MaxPool"],
    )
    share, counts = small.stat().st_size / dense.stat().st_size, node_counts(small)
    checks.that("quantize_static reaches the weights", share < 0.3, f"{share:.2f} of the size")
    checks.that("and the activations", counts["QuantizeLinear"] >= counts["Conv"], f"{counts['QuantizeLinear']} nodes")
    feeds = {"image": pixels("chelsea", side)}
    before, after = (onnxruntime.InferenceSession(path).run(None, feeds)[0].ravel() for path in (dense, small))
    checks.same("its label", int(after.argmax()), int(before.argmax()))
    print(f"whose probability went from {before.max():.3f} to {after[before.argmax()]:.3f}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.zoo.tools", description=__doc__)
    parser.add_argument("--cache", type=Path, default=CACHE, help="where the zoo has built its models (%(default)s)")
    cache, checks = parser.parse_args().cache, Checks()
    sources = {name: cache / name / package for name, (package, _, _) in MODELS.items()}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
        for name, source in sources.items():
            in_other_runtimes(name, source, Path(work), checks)
        quantised(sources["resnet"], Path(work), checks)
    print(f"\n{checks.count - len(checks.failed)} of {checks.count} checks passed")
    return bool(checks.failed)


if __name__ == "__main__":
    sys.exit(main())
