"""What earlier releases promised: the public names, and the models that they wrote."""

import inspect
import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import mil2onnx
from mil2onnx.runtime.record import FORMAT

STORED = Path(__file__).with_name("stored")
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
    assert set(mil2onnx.__all__) == {*KEYWORDS, "Error", "__version__"}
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


def test_a_later_format_is_refused(tmp_path):
    model = onnx.load(STORED / "format1.onnx")
    (entry,) = model.metadata_props
    entry.value = json.dumps({**json.loads(entry.value), "format": FORMAT + 1})
    onnx.save(model, tmp_path / "later.onnx")
    with pytest.raises(mil2onnx.Error, match=rf"(?s)format {FORMAT + 1}.*upgrade mil2onnx"):
        mil2onnx.load(tmp_path / "later.onnx")
