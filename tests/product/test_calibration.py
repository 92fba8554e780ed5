"""`int8` leaves exact the layers that an outlier in their activations would spoil."""

import numpy as np
import pytest

import mil2onnx
from mil2onnx import calibration
from mil2onnx.lower.weights.plan import NO_CARE
from samples.writer import Writer
from tests.support import node_counts

WIDTH = 128


def _network(folder, outlier):
    """The second layer's activations have a huge element in every block, which its weights ignore."""
    w = Writer(dtype="fp32")
    x = w.input("x", (1, 8, WIDTH))
    for number in range(3):
        weight = w.normal(WIDTH, WIDTH)
        if number == 1:
            x = w.add(x, np.where(np.arange(WIDTH) % 16, 0, outlier).astype(np.float32))
            weight[:, ::16] = 0
        x = w.tanh(w.linear(w.relu(x) if number == 1 else x, weight=weight / 2))
    return w.save(folder / "source", x)


def _convert(tmp_path, outlier, **options):
    return mil2onnx.convert(_network(tmp_path, outlier), tmp_path / "out.onnx", weights="int8", target="ort", **options)


def _integer_layers(tmp_path):
    return node_counts(tmp_path / "out.onnx")["MatMulNBits"]


def test_a_tame_network_is_all_integers(tmp_path):
    assert _convert(tmp_path, 0).verified
    assert _integer_layers(tmp_path) == 3


def test_only_the_sensitive_layer_stays_exact(tmp_path):
    report = _convert(tmp_path, 200)
    assert report.verified and _integer_layers(tmp_path) == 2
    assert any(note.startswith("layers that are too sensitive for 8 bits, and stay exact: 1.") for note in report.notes)


def test_without_that_it_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(calibration, "needed_care", lambda *_: NO_CARE)
    with pytest.raises(mil2onnx.VerificationError, match="has an error of"):
        _convert(tmp_path, 200)


def test_a_tolerance_moves_the_line(tmp_path):
    assert _convert(tmp_path, 200, tolerance=5).verified
    assert _integer_layers(tmp_path) == 3
    assert _convert(tmp_path, 200, tolerance=1e-3).verified
    assert _integer_layers(tmp_path) == 0
