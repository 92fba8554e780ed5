"""Exports from scikit-learn, XGBoost, LibSVM and Turi Create against their own values, and published models."""

import json

import numpy as np
import pytest

import mil2onnx
from tests.support import SHARED, needs_shared

pytestmark = needs_shared

CASES = sorted(SHARED.glob("cases/classical/*/model.mlmodel"))
PUBLISHED = sorted(SHARED.glob("corpus/classical/*/*.mlmodel"))


@pytest.mark.parametrize("source", CASES, ids=lambda path: path.parent.name)
def test_case(source, tmp_path):
    about, rows, expected = (
        json.loads(source.with_name(f"{name}.json").read_bytes()) for name in ("about", "rows", "expected")
    )
    assert mil2onnx.convert(source, tmp_path / "a.onnx").verified
    for model in (mil2onnx.load(tmp_path / "a.onnx"), mil2onnx.load(source, "reference")):
        for row, want in zip(rows, expected, strict=True):
            if want is None:
                with pytest.raises(mil2onnx.Error, match="refuses the category"):
                    model.predict(row)
                continue
            outputs = model.predict(row)
            for name, value in want.items():
                got = outputs[name]
                got = {str(label): got[label] for label in got} if isinstance(got, dict) else np.asarray(got).tolist()
                limits = {"abs": about["atol"], "rel": about["rtol"]}
                assert got == (value if isinstance(value, str) else pytest.approx(value, **limits))


@pytest.mark.parametrize("source", PUBLISHED, ids=lambda path: path.parent.name)
def test_a_published_model_verifies_as_a_batch(source, tmp_path):
    assert mil2onnx.convert(source, tmp_path / "a.onnx", batch="any").verified
