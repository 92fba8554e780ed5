"""Every published model, sample and zoo model that takes one example: three examples match three single calls."""

import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest

import mil2onnx
from mil2onnx import compiler, read
from mil2onnx.inputs.maker import InputMaker
from mil2onnx.inputs.styles import STYLES
from mil2onnx.mil.signature import Signature

from ..llama import Llama
from ..support import SAMPLES, SHARED, relative_error

ZOO = Path.home() / ".cache" / "mil2onnx-zoo"
ZOO_FOLDERS = ("minilm", "resnet", "segformer", "whisper/models", "smollm", "smollm_layers")
SOURCES = [
    *sorted(SAMPLES.glob("*.mlmodelc")),
    *sorted(SHARED.glob("corpus/models/*/*.ml*")),
    *sorted(SHARED.glob("corpus/neuralnetwork/*")),
    *(path for name in ZOO_FOLDERS for path in sorted(ZOO.glob(f"{name}/*.mlpackage"))),
]


def three_calls(source):
    """Inputs for each. None if an input has no leading 1."""
    function = compiler.select(read.load(source), None)
    signature = Signature.of(function)
    if any(port.type.shape[:1] not in ((), (1,), (None,)) for port in signature.inputs):
        return None
    ports = [port for port in signature.inputs if port.type.rank]
    shapes = {port.name: (1, *port.default_shape[1:]) for port in ports}
    maker = InputMaker(function, signature, seed=1)
    return [maker.make(ports, shapes, STYLES[0], {}) for _ in range(3)]


@pytest.mark.batching
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_three_examples_match_three_calls(tmp_path, source):
    calls = three_calls(source)
    if calls is None:
        with pytest.raises(mil2onnx.Error, match="no leading 1"):
            mil2onnx.convert(source, tmp_path / "m.onnx", batch="any")
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the first axis of .* is flexible")
        assert mil2onnx.convert(source, tmp_path / "m.onnx", batch="any").verified
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    examples = {name: np.concatenate([call[name] for call in calls]) for name in calls[0]}
    outputs, single = mil2onnx.load(tmp_path / "m.onnx").predict_arrays(examples), mil2onnx.load(source)
    for example, call in enumerate(calls):
        for name, want in single.predict_arrays(call).items():
            got = outputs[name][example] if outputs[name].ndim > want.ndim else outputs[name][example : example + 1]
            if single.signature.detector:
                assert not got[len(want) :].any()
                got = got[: len(want)]
            assert relative_error(got, want) < 1e-3 if want.dtype.kind == "f" else np.array_equal(got, want), name


@pytest.mark.batching
@pytest.mark.parametrize(
    ("llama", "options"),
    [
        (Llama(), {"batch": "any"}),
        (Llama(), {"batch": "any", "target": "ort"}),
        (Llama(), {"batch": "any", "weights": "int8"}),
        (Llama(), {"batch": "any", "precision": "fp16"}),
        (Llama(caches="per layer", weights="palette"), {"batch": 3}),
        (Llama(caches="joint", angles="tables"), {"batch": "any", "weights": "packed"}),
        (Llama(caches="per layer", window="fixed", write="scatter", count=1), {"batch": "any"}),
        (Llama(window="fixed", count=1), {"batch": 2, "optimize": False}),
    ],
)
def test_a_decoder_is_verified(tmp_path, llama, options):
    assert mil2onnx.convert(llama.save(tmp_path), tmp_path / "m.onnx", **options).verified
