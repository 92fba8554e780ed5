"""What earlier releases promised: the public names, the command line, and the models that they wrote."""

import inspect
import json
import os
import platform
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import mil2onnx
from mil2onnx.runtime.record import FORMAT
from tests.support import ROOT, printed, relative_error

STORED = Path(__file__).with_name("stored")
NETWORK = STORED / "network.mlmodelc"
DECODER = STORED / "llama.mlmodelc"
# Each stored model's options, and the limit on its relative error. An fp16 output alone is off by 2e-4.
_IN_BOTH = {
    "compact": ({}, 5e-4),
    "dense": ({"weights": "dense"}, 5e-4),
    "qdq": ({"weights": "qdq"}, 2e-2),
    "int8": ({"weights": "int8"}, 2e-2),
    "int8_avx2": ({"weights": "int8", "target": "avx2"}, 2e-2),
    "fp16": ({"precision": "fp16"}, 2e-3),
    "io_fp32": ({"io": "fp32"}, 1e-5),
    "no_optimize": ({"optimize": False}, 5e-4),
    "external": ({"weights": "dense"}, 5e-4),
}
MODES = {
    **{f"format{version}/{name}": mode for version in (1, 2) for name, mode in _IN_BOTH.items()},
    "format1/int8_cpu": ({"weights": "int8", "target": "ort"}, 2e-2),  # stored as "cpu"
    "format2/int8_ort": ({"weights": "int8", "target": "ort"}, 2e-2),
    "format2/packed": ({"weights": "packed"}, 5e-4),
    "format2/packed_ort": ({"weights": "packed", "target": "ort"}, 5e-4),
    "format2/opset13": ({"opset": 13}, 5e-4),
    "format2/batch": ({"batch": "any"}, 5e-4),
    "format2/keep": ({"keep": ("scores", "gated")}, 5e-4),
    "format2/tolerance": ({}, 5e-4),
}
DEFAULTS = {"weights": "compact", "precision": "fp32", "io": "source", "target": "portable", "optimize": True}
# Except without passes, the models hold these with their axes in another order, under names such as `hidden@0231`.
INNER_VALUES = {"first", "hidden", "normal", "second", "gate", "gated"}
_SOURCE = "function shape weights_file random_weights provider provider_options"
_OPTIONS = "weights precision io target optimize"
_CHECKING = "inputs expected seed test_data progress"
KEYWORDS = {
    "convert": f"source output verify single_file split_data {_SOURCE} {_OPTIONS} {_CHECKING}",
    "verify": f"source model against {_SOURCE} {_CHECKING}",
    "inspect": "path function shape",
    "load": f"path threads {_SOURCE} {_OPTIONS}",
}


def test_public_names_and_keywords():
    assert set(mil2onnx.__all__) >= {*KEYWORDS, "Error", "__version__"}
    for name, keywords in KEYWORDS.items():
        assert set(inspect.signature(getattr(mil2onnx, name)).parameters) >= set(keywords.split())


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_stored_model_opens_whole(version):
    path = STORED / f"format{version}.onnx"
    summary = mil2onnx.inspect(path)
    assert summary.signature["inputs"][0]["ranges"] == ((1, 8), (2, 2))
    assert (summary.function, summary.options["weights"]) == ("main", "compact")
    model = mil2onnx.load(path)
    state = model.make_state()
    model.predict({"x": [[1, 2]]}, state=state)
    np.testing.assert_array_equal(model.predict({"x": [[1, 1], [1, 1]]}, state=state)["y"], [6, 8])
    assert mil2onnx.verify(STORED / "source.mil", path).verified


@pytest.mark.parametrize("mode", MODES)
def test_a_model_stored_in_each_mode_opens_runs_and_verifies(mode):
    path = STORED / f"{mode}.onnx"
    options, limit = MODES[mode]
    summary = mil2onnx.inspect(path)
    assert summary.options.items() >= (DEFAULTS | options).items()
    assert len(summary.files) == (3 if mode.endswith("external") else 1)

    scores = mil2onnx.load(path).predict(dict(np.load(STORED / "inputs.npz")))["scores"]
    assert scores.dtype == (np.float32 if mode.endswith("io_fp32") else np.float16)
    assert relative_error(scores, np.load(STORED / "expected.npz")["scores"]) < limit

    verification = mil2onnx.verify(NETWORK, path).to_json()["verification"]
    assert verification["verified"], verification["summary"]
    errors = {point["name"]: point["error"] for point in verification["depth"]}
    assert set(errors) >= INNER_VALUES
    assert max(errors.values()) < limit


@pytest.mark.parametrize("mode", MODES)
def test_a_fault_inside_a_stored_model_is_located(tmp_path, mode):
    model = onnx.load(STORED / f"{mode}.onnx")
    (sigmoid,) = (node for node in model.graph.node if node.op_type == "Sigmoid")
    assert (sigmoid.output == ["gate"]) == mode.endswith("no_optimize")
    sigmoid.op_type = "Tanh"
    onnx.save(model, tmp_path / "changed.onnx")
    verification = mil2onnx.verify(NETWORK, tmp_path / "changed.onnx").to_json()["verification"]
    assert (verification["verified"], verification["cause"], verification["fault"]["name"]) == (False, "model", "gate")


@pytest.mark.parametrize("name", ["llama.onnx", "genai"])
def test_a_stored_decoder_verifies(name):
    assert mil2onnx.verify(DECODER, STORED / "format2" / name).verified


@pytest.mark.parametrize("name", ["ort", "llama_split", "llama_split_ort"])
def test_split_activations_are_judged_by_their_outputs_with_advice(name):
    report = mil2onnx.verify(NETWORK if name == "ort" else DECODER, STORED / "format2" / f"{name}.onnx")
    # Past the limit is the right verdict where the kernel rounds as it does on Arm.
    assert report.verified or platform.machine().lower() not in ("x86_64", "amd64")
    assert max(row.error for row in report.verdict.outputs) < 5e-2
    assert {point.kind for point in report.verdict.depth} == {"output"}
    assert "inexact on Arm and on WebGPU: convert it again" in str(report)


def test_a_stored_repair_reshaped_value_and_tolerance_are_read():
    path = STORED / "format2" / "masked.onnx"
    assert [repair["name"] for repair in mil2onnx.inspect(path).to_json()["repairs"]] == ["mask"]
    outputs = mil2onnx.load(path).predict({"x": [[[1, 1], [0, 0]]], "dropped": [[[0, 0, 1, 1], [0, 0, 0, 0]]]})
    np.testing.assert_array_equal(outputs["weights"], [[[0.5, 0.5, 0, 0], [0.25] * 4]])
    verdict = mil2onnx.verify(STORED / "masked.mil", path).verdict
    assert verdict.verified and "inner" in {point.name for point in verdict.depth}
    assert mil2onnx.verify(NETWORK, STORED / "format2" / "tolerance.onnx").verdict.limit == 0.01


def test_a_script_written_against_the_first_release_runs_after_its_upgrade_steps(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    assert printed(sys.executable, STORED / "script.py", cwd=tmp_path) == f"passed with {ROOT / 'mil2onnx'}\n"


def test_a_later_format_is_refused(tmp_path):
    model = onnx.load(STORED / "format1.onnx")
    (entry,) = model.metadata_props
    entry.value = json.dumps({**json.loads(entry.value), "format": FORMAT + 1})
    onnx.save(model, tmp_path / "later.onnx")
    with pytest.raises(mil2onnx.Error, match=rf"(?s)format {FORMAT + 1}.*upgrade mil2onnx"):
        mil2onnx.load(tmp_path / "later.onnx")
