"""`--opset`. `tox -e opsets` runs every op case and corpus model in an old ONNX Runtime."""

import re

import numpy as np
import onnx
import pytest

import mil2onnx
from mil2onnx.lower import older_forms
from samples.writer import Writer
from tests.ops import CASES
from tests.ops.engines import assert_same
from tests.support import SAMPLES, write_program

from .test_awkward import PAIR, nested_branches
from .test_weights import SCHEMES, converted, most_size, through

# Between them, they reach every form in `lower/older_forms.py` that an op can.
REWRITTEN = re.compile(
    "gelu|layer_norm-(apart|flexible)|band_part|pad-then|reduce_.*-empty|reduce_l2_norm$|split-even|linear-empty"
    "|reshape-to_a_measured|resample-border$|reduce_mean-int32|avg_pool-ceil_corner"
)


@pytest.mark.parametrize("case", [case for case in CASES if REWRITTEN.match(case.name)], ids=lambda case: case.name)
def test_older_forms(case, tmp_path):
    source, model = case.write(tmp_path), tmp_path / "out.onnx"
    mil2onnx.convert(source, model, opset=16 if "resample" in case.name else 13, verify=False)
    onnx.checker.check_model(model, full_check=True)
    wanted = mil2onnx.load(source, provider="reference").predict(case.inputs)
    assert_same(mil2onnx.load(model).predict(case.inputs), wanted | case.expected, "ONNX Runtime")


@pytest.mark.parametrize("shape", [(0, 3, 0), (0, 0, 0), (2, 0, 3), (2, 1, 3)])
def test_opset_13_reshapes_to_any_number_of_zeros(shape, tmp_path):
    body = """
        tensor<int32, [3]> sizes = shape(x = like);
        tensor<fp32, [?, ?, ?]> y = reshape(x = x, shape = sizes);
    """
    source = write_program(tmp_path, "tensor<fp32, [?]> x, tensor<fp32, [?, ?, ?]> like", body, "y")
    mil2onnx.convert(source, tmp_path / "out.onnx", opset=13, verify=False)
    x = np.arange(np.prod(shape))
    got = mil2onnx.load(tmp_path / "out.onnx").predict({"x": x, "like": np.zeros(shape)})["y"]
    np.testing.assert_array_equal(got, x.reshape(shape))


@pytest.mark.parametrize("opset", range(13, 25))
def test_each_opset_verifies_with_the_ir_version_of_its_day(opset, run):
    sample = "blockwise" if opset == 13 else "affine"
    assert run("convert", SAMPLES / f"{sample}.mlmodelc", "out.onnx", "--opset", opset)[0] == 0
    model = onnx.load("out.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [entry.version for entry in model.opset_import] == [opset]
    assert model.ir_version == onnx.helper.find_min_ir_version_for(model.opset_import)
    assert mil2onnx.inspect("out.onnx").options["opset"] == opset


@pytest.mark.parametrize("weights", ["compact", "packed"])
@pytest.mark.parametrize("scheme", ["palette4", "palette6", "very sparse", "int4", "uint4 blocks"])
def test_weights_stay_small_and_exact(tmp_path, scheme, weights):
    w = Writer(dtype="fp32")
    error, _, size = converted(w, tmp_path, *through(w, SCHEMES[scheme](w, 1024, 1024)), opset=13, weights=weights)
    assert error < 1e-5
    assert size < most_size(scheme, 1.1)


def test_an_odd_number_of_four_bit_weights(tmp_path):
    w = Writer(dtype="fp32")
    assert converted(w, tmp_path, *through(w, SCHEMES["int4"](w, 15, 9)), opset=20)[0] < 1e-5


def test_a_single_row_gets_no_dequantize_in_blocks(tmp_path):
    w = Writer(dtype="fp32")
    y = w.linear(w.input("x", (1, 2048)), weight=SCHEMES["int4 blocks"](w, 4096, 2048))
    error, counts, _ = converted(w, tmp_path, y, {"x": w.random.standard_normal((1, 2048))}, opset=20)
    assert error < 1e-5
    assert not counts["DequantizeLinear"]


@pytest.mark.parametrize(
    "options",
    [
        {"weights": "dense", "optimize": False},
        {"weights": "qdq"},
        {"weights": "qdq", "precision": "fp16"},
        {"weights": "int8", "target": "ort"},
        {"weights": "int8", "target": "avx2"},
        {"precision": "fp16"},
    ],
    ids=str,
)
def test_other_modes_verify(tmp_path, options):
    w = Writer()
    x, _ = through(w, SCHEMES["int4"](w, 64, 128))
    x = w.gelu(w.layer_norm(x, axes=[-1]), mode="TANH_APPROXIMATION")
    assert mil2onnx.convert(w.save(tmp_path / "source", x), tmp_path / "out.onnx", opset=13, **options).verified
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)


@pytest.mark.parametrize("weights", ["qdq", "int8"])
def test_dequantize_in_blocks_is_refused(tmp_path, refused, weights):
    w = Writer()
    source = w.save(tmp_path / "source", through(w, SCHEMES["int4 blocks"](w, 64, 128))[0])
    message = "needs opset 21, for DequantizeLinear in blocks.*use --opset 21, or --weights compact"
    refused("convert", source, "out.onnx", "--opset", 20, "--weights", weights, match=message)


def test_a_refusal_names_each_op_and_the_lowest_opset_that_does(tmp_path, run, refused):
    body = """
        tensor<fp32, [4]> y = scatter(data = x, indices = i, updates = u, mode = string("add"));
        tensor<fp32, [4]> z = scatter(data = y, indices = i, updates = u, mode = string("max"));
    """
    source = write_program(tmp_path, "tensor<fp32, [4]> x, tensor<int32, [2]> i, tensor<fp32, [2]> u", body, "z")
    message = r"scatter 'y' at model.mil:4 needs opset 16.*scatter 'z' at model.mil:5 needs opset 18.*use --opset 18"
    refused("convert", source, "out.onnx", "--opset", 13, match=message)
    refused("convert", source, "out.onnx", "--opset", 17, match="opset 17 cannot express this model:\n  scatter 'z'")
    assert not (tmp_path / "out.onnx").exists()
    assert run("convert", source, "out.onnx", "--opset", 18)[0] == 0


def test_the_deepest_nesting_needs_functions(tmp_path):
    source = write_program(tmp_path, f"bool p, {PAIR} x, {PAIR} step", nested_branches(32, "x"), "y32")
    with pytest.raises(mil2onnx.UnsupportedError, match="nest more than 31 deep need opset 15"):
        mil2onnx.convert(source, tmp_path / "out.onnx", opset=14, optimize=False)


@pytest.mark.parametrize("opset", [12, 25, "17", 17.0])
def test_other_opsets_are_refused(tmp_path, opset):
    with pytest.raises(mil2onnx.UsageError, match=r"opset cannot be .*\n.*from 13 to 24"):
        mil2onnx.convert(SAMPLES / "affine.mlmodelc", tmp_path / "out.onnx", opset=opset)


def test_a_fault_in_an_older_form_is_located(tmp_path, monkeypatch):
    def without_erf(g, node, x):
        return g.Relu(x)

    monkeypatch.setitem(older_forms.FORMS, "Gelu", (20, without_erf))
    w = Writer(dtype="fp32")
    inner = w.gelu(w.layer_norm(through(w, SCHEMES["palette4"](w, 64, 64))[0], axes=[-1]))
    source = w.save(tmp_path / "source", w.softmax(inner, axis=-1))
    with pytest.raises(mil2onnx.VerificationError, match=f"gelu '{inner.name}'"):
        mil2onnx.convert(source, tmp_path / "out.onnx", opset=13)


def test_random_ops_are_refused_where_the_runtime_lacks_them(tmp_path, refused):
    source = next(case for case in CASES if case.name == "random_normal-default").write(tmp_path)
    refused("convert", source, "out.onnx", "--opset", 22, match="cannot run random_normal .*use --opset 21")
