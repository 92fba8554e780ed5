"""What verification hands on: the table, the JSON, the page and the test data; and outputs recorded elsewhere."""

import json
import re
import sys
from html.parser import HTMLParser
from types import SimpleNamespace
from typing import get_args

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import mil2onnx
from mil2onnx.report.html import html_report
from mil2onnx.report.verdict import ComparedOutput, Depth, Fault, Verdict
from mil2onnx.verification.compare import coreml
from mil2onnx.verification.result import Cause, CauseCode

from ..read import build
from ..read.models import classifier
from ..support import ROOT, relative_error
from .models import cached_attention, change_weight, converted, edited, judged, residual_network

HOSTILE = '<script>alert("x")</script>\x1b[2J\u202e'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_shows_signature_sizes_and_a_point_for_each_value(tmp_path):
    source = residual_network(tmp_path)
    model = converted(source)
    with edited(model) as graph:
        change_weight(graph, "up1", lambda values: values.fill(np.inf))
    report = mil2onnx.verify(source, model)
    page = Page(html_report(json.loads(json.dumps(report.to_json(), allow_nan=False))))
    circles = [attributes for tag, attributes in page.tags if tag == "circle"]
    assert len(circles) == len(report.verdict.depth) > 10
    assert sum(circle.get("class") == "fault" for circle in circles) == 1
    assert all(text in page.text for text in ("Not verified", "x0", "[6, 16]", "up1", *report.compression))
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.tags)


def test_the_page_can_be_made_without_verification(tmp_path):
    report = mil2onnx.convert(residual_network(tmp_path), tmp_path / "model.onnx", verify=False)
    assert "Verification skipped" in html_report(report.to_json())


def test_names_stay_text():
    fault = Fault("model", HOSTILE, "add", HOSTILE, 1.0, HOSTILE)
    rows, depth = [ComparedOutput(HOSTILE, 1.0, HOSTILE, 2e-3, "ok")], [Depth(0, HOSTILE, "add", 1.0)]
    verdict = Verdict("CPU", 2e-3, True, str(fault), None, rows, [HOSTILE], depth, fault, [HOSTILE])
    assert "\x1b" not in str(verdict) and "\u202e" not in str(verdict) and "\\x1b[2J" in str(verdict)
    port = {"name": HOSTILE, "dtype": "fp32", "shape": [1], "description": HOSTILE}
    signature = {"inputs": [port], "states": [], "outputs": []}
    report = {"source": HOSTILE, "model": HOSTILE, "signature": signature, "compression": {HOSTILE: 1}}
    page = Page(html_report(report | {"verified": True, "verification": verdict.to_json()}))
    assert "script" not in {tag for tag, _ in page.tags} and '<script>alert("x")</script>' in page.text
    assert "\x1b" not in page.text and "\u202e" not in page.text and "\\x1b[2J" in page.text


@pytest.mark.parametrize("io", ["source", "fp32"])
def test_saved_test_data_checks_the_model_in_plain_onnx_runtime(tmp_path, io):
    model, folder = tmp_path / "model.onnx", tmp_path / "check"
    mil2onnx.convert(cached_attention(tmp_path), model, io=io, test_data=folder)
    limits, session = json.loads((folder / "data.json").read_text()), onnxruntime.InferenceSession(model)
    assert limits["relative_l2"] == {"y": 2e-3, "keys_out": 2e-3}
    sets = sorted(folder.glob("test_data_set_*"))
    assert len(sets) >= 3
    for place in sets:
        inputs, outputs = (
            [numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(place.glob(f"{kind}_*.pb"))]
            for kind in ("input", "output")
        )
        got = session.run(None, {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)})
        for result, want in zip(got, outputs, strict=True):
            assert result.dtype == want.dtype and relative_error(result, want) < 2e-3
            np.testing.assert_allclose(result, want, rtol=limits["rtol"], atol=limits["atol"])


def test_new_test_data_replaces_only_what_was_saved_before(tmp_path):
    model, folder = tmp_path / "model.onnx", tmp_path / "check"
    mil2onnx.convert(cached_attention(tmp_path), model, test_data=folder)
    (folder / "test_data_set_2" / "input_9.pb").write_text("mine")
    mil2onnx.convert(residual_network(tmp_path), model, inputs={"x0": np.eye(6, 16)}, test_data=folder)
    left = {path.relative_to(folder).as_posix() for path in folder.glob("*/*")}
    assert left == {"test_data_set_0/input_0.pb", "test_data_set_0/output_0.pb", "test_data_set_2/input_9.pb"}


def test_expected_outputs_are_compared_too(tmp_path):
    source = residual_network(tmp_path)
    inputs = {"x0": np.random.default_rng(0).standard_normal((6, 16))}
    right = mil2onnx.load(source, provider="reference").predict(inputs)["x4"]
    assert judged(source, inputs=inputs, expected={"x4": right}).verified
    for wrong in (right * 1.01, right.T, right * np.nan):
        verdict = judged(source, inputs=inputs, expected={"x4": wrong})
        assert verdict.cause == "expected" and verdict.outputs[0].verdict == "ok"
    with pytest.raises(mil2onnx.Error, match="no output 'y'"):
        judged(source, inputs=inputs, expected={"y": right})
    with pytest.raises(mil2onnx.Error, match="need the inputs"):
        judged(source, expected={"x4": right})


@pytest.mark.skipif(sys.platform == "darwin", reason="Core ML is here")
def test_core_ml_is_refused_off_a_mac(tmp_path):
    with pytest.raises(mil2onnx.Error, match="only on macOS"):
        judged(residual_network(tmp_path), against="coreml")


@pytest.mark.parametrize("swapped", [False, True])
def test_a_stand_in_for_core_ml_gets_a_picture_and_returns_a_dictionary(tmp_path, monkeypatch, swapped):
    def predict(feeds):
        red, green, blue = feeds["picture"].getpixel((0, 0))
        scores = dict(zip("abc", (red, green, blue) if swapped else (blue, green, red), strict=True))
        return {"label": max(scores, key=scores.get), "scores": scores}

    models = SimpleNamespace(MLModel=lambda path, compute_units: SimpleNamespace(predict=predict))
    tools = SimpleNamespace(models=models, ComputeUnit=SimpleNamespace(CPU_ONLY=0))
    monkeypatch.setitem(sys.modules, "coremltools", tools)
    monkeypatch.setattr(coreml, "platform", SimpleNamespace(system=lambda: "Darwin"))
    source = build.write(tmp_path / "c.mlpackage", classifier("package", ["a", "b", "c"]))
    verdict = judged(source, against="coreml", inputs={"picture": np.reshape([200, 10, 90], (1, 3, 1, 1))})
    assert verdict.verified is not swapped
    assert [row.against for row in verdict.outputs] == ["reference"] * 2 + ["Core ML"] * 2


def test_the_manual_explains_every_cause():
    section = (ROOT / "docs" / "verification.md").read_text("utf-8").split("## When it fails")[1].split("\n## ")[0]
    listed = re.findall(r"^\| `(\w+)` \|", section, flags=re.M)
    assert set(listed) - {"cause"} == {cause.code for cause in Cause} == set(get_args(CauseCode))
