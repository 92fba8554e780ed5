"""`convert --fit`, against Pillow, which is what `run --fit` uses."""

import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import mil2onnx
from tests.guides import standins
from tests.read.build import write
from tests.support import SAMPLES
from tests.wrappers.models import BOXES, WEIGHTS

from .test_pictures import BGR, GRAY, RGB, source

FITS = pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
ROUNDING = 1.01  # Pillow rounds to a byte after each of its two steps


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def compare(path, converted, fit, sizes):
    plain, fitting = mil2onnx.load(path, "reference"), mil2onnx.load(converted)
    for size in sizes:
        photo = Image.fromarray(noise(*size))
        want, got = plain.predict({"image": photo}, fit=fit)["out"], fitting.predict({"image": photo})["out"]
        assert got.shape == want.shape and np.abs(got - want).max() <= ROUNDING, size


@FITS
@pytest.mark.parametrize("takes", [RGB, BGR, GRAY])
def test_the_model_sees_what_pillow_would_give_it(tmp_path, fit, takes):
    path = source(tmp_path, takes, size=(9, 14))
    assert mil2onnx.convert(path, tmp_path / "out.onnx", fit=fit).verified
    compare(path, tmp_path / "out.onnx", fit, [(9, 14), (1, 1), (3, 4), (100, 37), (31, 250), (1, 300), (18, 21)])
    (port,) = onnxruntime.InferenceSession(tmp_path / "out.onnx").get_inputs()
    assert (port.type, port.shape) == ("tensor(uint8)", [1, "image_dim1", "image_dim2", 1 if takes == GRAY else 3])


@FITS
@pytest.mark.parametrize(
    "allowed", [{"sizes": [(16, 12), (30, 40), (8, 8)]}, {"ranges": [(8, 40), (8, 40)]}, {"ranges": [(8, -1), (8, -1)]}]
)
def test_a_flexible_model_gets_the_size_that_suits_the_picture(tmp_path, fit, allowed):
    path = source(tmp_path, size=(16, 12), **allowed)
    assert mil2onnx.convert(path, tmp_path / "out.onnx", fit=fit).verified
    compare(path, tmp_path / "out.onnx", fit, [(400, 300), (9, 12), (2, 4), (10, 400), (9, 9)])


@pytest.mark.parametrize(
    "options",
    [{"opset": 13}, {"batch": "any"}, {"optimize": False}, {"precision": "fp16"}, {"destination": "npu"}],
    ids=str,
)
def test_with_other_options(tmp_path, options):
    path = source(tmp_path, size=(9, 14))
    assert mil2onnx.convert(path, tmp_path / "out.onnx", fit="pad", **options).verified
    compare(path, tmp_path / "out.onnx", "pad", [(100, 37)])


def test_a_fixed_shape_is_the_size_that_it_fits_to(tmp_path):
    path = source(tmp_path, size=(8, 8), ranges=[(8, 40), (8, 40)])
    mil2onnx.convert(path, tmp_path / "out.onnx", fit="crop", shape={"image": (1, 3, 10, 20)})
    assert mil2onnx.load(tmp_path / "out.onnx").predict({"image": noise(50, 7)})["out"].shape == (1, 3, 10, 20)
    assert mil2onnx.verify(path, tmp_path / "out.onnx").verified


@FITS
def test_a_large_photograph_gives_the_labels_and_boxes_of_run(tmp_path, run, fit):
    Image.fromarray(noise(12, 16) // 3).resize((4032, 3024)).save("photo.bmp")
    detector = write(tmp_path / "Detector.mlpackage", standins.detector(np.multiply(WEIGHTS, 3), BOXES))
    for path, key in ((detector, "detections"), (SAMPLES / "web/Colours.mlmodelc", "top")):
        assert run("convert", path, "out.onnx", "--fit", fit)[0] == 0
        want = json.loads(run("run", path, "--inputs", "photo.bmp", "--fit", fit, "--json")[1])[key]
        got = json.loads(run("run", "out.onnx", "--inputs", "photo.bmp", "--json")[1])[key]
        assert want and [one["label"] for one in got] == [one["label"] for one in want]
        for ours, theirs in zip(got, want, strict=True):
            for name in ours.keys() - {"label"}:
                assert ours[name] == pytest.approx(theirs[name], abs=1e-2)


def test_it_needs_a_picture_and_bytes(tmp_path, refused):
    with pytest.warns(UserWarning, match="takes no 8-bit image"):
        mil2onnx.convert(SAMPLES / "palette.mlmodelc", "out.onnx", fit="pad")
    refused(
        "convert", source(tmp_path), "out.onnx", "--fit", "pad", "--image-io", "float", match="leave out --image-io"
    )
