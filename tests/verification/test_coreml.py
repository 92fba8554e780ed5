"""What Core ML is asked, seen through a stand-in for coremltools."""

import sys
from types import SimpleNamespace

import pytest
from PIL import Image

import mil2onnx
from mil2onnx.verification.compare import coreml
from tests.guides import standins
from tests.read import build as b


@pytest.fixture
def answer_with(monkeypatch):
    """Takes Core ML's `predict`, which also gets the name of the function that was asked for."""

    def install(predict):
        def load(path, compute_units, function_name=None):
            return SimpleNamespace(predict=lambda feeds: predict(feeds, function_name))

        tools = SimpleNamespace(models=SimpleNamespace(MLModel=load), ComputeUnit=SimpleNamespace(CPU_ONLY=0))
        monkeypatch.setitem(sys.modules, "coremltools", tools)
        monkeypatch.setattr(coreml, "platform", SimpleNamespace(system=lambda: "Darwin"))

    return install


def test_main_is_asked_for_by_name_when_it_is_not_the_default(tmp_path, answer_with):
    factors, tensor = {"main": 2, "other": 3}, b.tensor("fp32", 4)
    functions = {
        name: b.function({"x": tensor}, [b.op("mul", {"y": tensor}, x="x", y=b.value(factor))], ["y"])
        for name, factor in factors.items()
    }
    source = b.write(tmp_path / "Two.mlpackage", b.package(b.program(b.message((21, "other")), **functions)))
    answer_with(lambda feeds, name: {"y": feeds["x"] * factors[name or "other"]})
    mil2onnx.convert(source, tmp_path / "m.onnx", function="main", verify=False)
    assert mil2onnx.verify(source, tmp_path / "m.onnx", against="coreml").verified


@pytest.mark.parametrize("image_io", ["float", "uint8"])
def test_a_detector_gets_a_picture_and_numbers(tmp_path, answer_with, image_io):
    source = b.write(tmp_path / "D.mlpackage", standins.detector([[0, 0, 0.9]], [[0.5, 0.5, 0.2, 0.2]]))
    asked = []

    def predict(feeds, name):
        asked.append((feeds["image"].getpixel((0, 0)), type(feeds["iouThreshold"]), feeds["confidenceThreshold"], name))
        return {"confidence": [[0, 0, 0.9]], "coordinates": [[0.5, 0.5, 0.2, 0.2]]}

    answer_with(predict)
    mil2onnx.convert(source, tmp_path / "m.onnx", image_io=image_io, verify=False)
    inputs = {"image": Image.new("RGB", (32, 32), (1, 2, 255))}
    assert mil2onnx.verify(source, tmp_path / "m.onnx", inputs=inputs, against="coreml").verified
    assert asked == [((1, 2, 255), float, 0.25, None)] and type(asked[0][2]) is float
