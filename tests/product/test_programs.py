"""The five production programs at full size, judged by the shared checker in plain ONNX Runtime."""

import json
import shutil
import sys

import numpy as np
import pytest

import mil2onnx
from tests.support import SHARED, needs_shared, node_counts, printed, sampled

from . import seven_billion

pytestmark = needs_shared

NAMES = ["conformer_int4", "tinyllama", "whisper_encoder_heads", "whisper_encoder_sparse", "whisper_decoder_lora"]
# Flags, and the largest error against PyTorch.
MODES = {
    "compact": ([], 2e-3),
    "ort": (["--target", "ort"], 2e-3),
    "packed": (["--weights", "packed"], 2e-3),
    "packed ort": (["--weights", "packed", "--target", "ort"], 2e-3),
    "opset 23": (["--opset", "23"], 2e-3),
    "dense": (["--weights", "dense"], 2e-3),
    "unoptimised": (["--no-optimize"], 2e-3),
    "int8": (["--weights", "int8", "--target", "ort"], 3e-2),
    "fp16": (["--precision", "fp16"], 2e-2),
}
# Converts in a process of its own, and reports that process's peak memory.
MEASURED = """
import sys, mil2onnx
from mil2onnx.api.timing import peak_memory
mil2onnx.convert(sys.argv[1], sys.argv[2], weights=sys.argv[3], verify=False)
print(peak_memory())
"""
CONVERTS_AND_RUNS = """
import sys, mil2onnx
from mil2onnx.api.timing import peak_memory
from tests.product.seven_billion import LLAMA
assert mil2onnx.convert(sys.argv[1], sys.argv[2], target="ort").verified
model = mil2onnx.load(sys.argv[2])
model.predict(LLAMA.inputs([5, 6, 7]), state=model.make_state())
print(peak_memory())
"""


def python(*arguments):
    return printed(sys.executable, *arguments)


@pytest.fixture
def build(tmp_path):
    def built(name):
        python(SHARED / "tools" / "build_programs.py", tmp_path, name)
        return tmp_path / f"{name}.mlmodelc" / "model.mil"

    yield built
    shutil.rmtree(tmp_path)


def convert_and_check(name, source, flags, limit):
    folder = source.parent.parent
    report = json.loads(python("-m", "mil2onnx", "convert", source, folder / "out.onnx", "--json", *flags))
    assert report["verified"] is True
    checker = SHARED / "tools" / "check_program.py"
    result = json.loads(python(checker, name, folder / "out.onnx", folder / f"{name}.inputs.npz"))
    ratio = report["model_bytes"] / (source.parent / "weights" / "weight.bin").stat().st_size
    print(f"\n{name} {' '.join(flags)}: error {result['error']:.1e}, {ratio:.3f} times the source's size")
    assert result["error"] <= limit
    return ratio


def test_one_program_at_full_size(build):
    name = "whisper_encoder_heads"
    assert convert_and_check(name, build(name), *MODES["compact"]) <= 1.1


@pytest.mark.programs
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("mode", MODES)
def test_converts_and_verifies(build, name, mode):
    ratio = convert_and_check(name, build(name), *MODES[mode])
    assert ratio <= 1.1 or mode in ("dense", "int8")


@pytest.mark.programs
def test_qdq_keeps_int4_weights(build, tmp_path):
    source = build("conformer_int4")
    assert convert_and_check("conformer_int4", source, ["--weights", "qdq"], 3e-2) <= 1.1
    quantized = source.read_text().count("constexpr_blockwise_shift_scale(")
    assert node_counts(tmp_path / "out.onnx")["DequantizeLinear"] == quantized


@pytest.mark.programs
@pytest.mark.parametrize("name", NAMES)
def test_interpreter_meets_the_expected_values(build, tmp_path, name):
    model = mil2onnx.load(build(name), provider="reference")
    outputs = model.predict(dict(np.load(tmp_path / f"{name}.inputs.npz")))
    for key, want in np.load(SHARED / "programs" / f"{name}.expected.npz").items():
        got = sampled(outputs[key])
        assert np.linalg.norm(got - want) <= 2e-3 * np.linalg.norm(want)


@pytest.mark.programs
@pytest.mark.parametrize("name", NAMES)
def test_converts_in_little_memory(build, tmp_path, name):
    source = build(name)
    for weights in ("compact", "dense"):
        assert int(python("-c", MEASURED, source, tmp_path / "out.onnx", weights)) <= 1e9


@pytest.mark.programs
@pytest.mark.parametrize("name", NAMES)
def test_random_weights(build, tmp_path, name):
    report = mil2onnx.convert(SHARED / "programs" / f"{name}.mil", tmp_path / "out.onnx", random_weights=True)
    assert report.verified is True
    assert mil2onnx.inspect(tmp_path / "out.onnx").random_weights is True


@pytest.mark.programs
def test_seven_billion_weights_fit_in_8_gb(tmp_path):
    source = seven_billion.save(tmp_path / "llama.mlmodelc")
    assert mil2onnx.inspect(source).parameters > 7e9
    peak = int(python("-c", CONVERTS_AND_RUNS, source, tmp_path / "out.onnx"))
    shutil.rmtree(tmp_path)
    print(f"\nthe peak is {peak / 1e9:.2f} GB")
    assert peak <= 8e9
