import numpy as np
import pytest

import mil2onnx
from mil2onnx.read.espresso.layer import RULES
from tests.neural_network.networks import check, image
from tests.read.build import write

from .cases import CASES, MATRIX, ROWS, X
from .folders import SCALER, WEIGHTS, files, layer, scaler


@pytest.mark.parametrize("name", CASES)
def test_layer(tmp_path, name):
    check(write(tmp_path, CASES[name].files()), CASES[name].inputs, CASES[name].outputs, 1e-4)


def test_each_type_has_a_case():
    assert {entry["type"] for case in CASES.values() for entry in case.layers} == set(RULES)


@pytest.mark.parametrize("name", ["convolution, 8 bits", "embedding", "batchnorm", "lstm", "get_shape and gather_nd"])
def test_seeded_weights_stand_in(tmp_path, name):
    source = write(tmp_path / "a", CASES[name].files())
    (source / WEIGHTS).unlink()
    with pytest.raises(mil2onnx.Error, match=r"(?s)layer 'to .*weights, which does not exist.*random_weights"):
        mil2onnx.convert(source, tmp_path / "a.onnx")
    report = mil2onnx.convert(source, tmp_path / "a.onnx", random_weights=True)
    assert report.verified and report.random_weights


def test_a_picture_is_scaled_in_its_own_order_of_colours(tmp_path):
    shapes = {"x": (1, 3, 6, 7)}, {"y": (1, 3, 6, 7)}
    model = files([layer("activation", mode=6)], *shapes, types={"x": image(6, 7, 30)})
    write(tmp_path, model | {SCALER: scaler(scale=0.5, red=1, green=2, blue=3)})
    check(tmp_path, {"x": X[:, :3]}, {"y": X[:, :3] / 2 + np.reshape([3, 2, 1], (3, 1, 1))})


@pytest.mark.parametrize("classes", [list("abcdef"), [9, 8, 7, 6, 5, 4]])
def test_a_classifier(tmp_path, classes):
    product = layer("inner_product", nB=5, nC=6, blob_weights=MATRIX)
    write(tmp_path, files([product], {"x": (1, 5)}, {"y": (1, 6)}, classes=classes))
    assert mil2onnx.load(tmp_path).predict({"x": ROWS[:1]})["label"] == classes[np.argmax(MATRIX @ ROWS[0])]


@pytest.mark.parametrize(
    ("name", "unproven"), [("convolution", None), ("batchnorm", "a batch norm that was not folded")]
)
def test_reports_say_what_no_twin_proves(tmp_path, name, unproven):
    source, out = write(tmp_path / "a", CASES[name].files()), tmp_path / "a.onnx"
    for report in (mil2onnx.convert(source, out), mil2onnx.verify(source, out), mil2onnx.inspect(source)):
        assert ("no known source proves" in str(report)) == bool(unproven)
        assert (unproven or "") in str(report.to_json())
