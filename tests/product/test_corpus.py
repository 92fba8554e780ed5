"""Published models."""

import subprocess
import sys

import onnx
import pytest

import mil2onnx
from tests.support import SHARED, needs_shared

pytestmark = needs_shared

MODELS = sorted(SHARED.glob("corpus/models/*/*.ml*"))
WEIGHTLESS = sorted(SHARED.glob("corpus/weightless/*.ml*"))


@pytest.mark.parametrize("source", MODELS, ids=lambda path: path.name)
def test_model_converts_and_verifies(tmp_path, source):
    assert mil2onnx.convert(source, tmp_path / "out.onnx").verified is True
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)


def test_recorded_outputs():
    done = subprocess.run(
        [sys.executable, SHARED / "tools/run_cases.py", SHARED / "corpus/models"], capture_output=True
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("source", WEIGHTLESS, ids=lambda path: path.name)
def test_program_converts_with_random_weights(tmp_path, source):
    assert mil2onnx.inspect(source).unsupported == []
    if source.stem == "minilm":
        with pytest.raises(mil2onnx.Error, match="NaN is stored in 200 of its constants"):
            mil2onnx.convert(source, tmp_path / "out.onnx", random_weights=True)
    else:
        assert mil2onnx.convert(source, tmp_path / "out.onnx", random_weights=True).verified is True
        onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
