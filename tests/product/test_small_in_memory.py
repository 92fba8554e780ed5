"""The forms that keep weights compressed once the model is loaded."""

import collections
import functools

import numpy as np
import onnx
import onnxruntime
import pytest

import mil2onnx
from mil2onnx.lower.weights import plan
from samples.writer import Typed, Writer
from tests.support import SHARED, needs_shared, relative_error

from .test_weights import SCHEMES, most_size

INTEGERS = [name for name in SCHEMES if "int" in name]


def _vectors(w, *shape):
    indices = Typed(w.random.integers(0, 16, (shape[0] // 2, shape[1])), "uint4")
    return w.constexpr_lut_to_dense(indices=indices, lut=w.normal(1, 1, 16, 2, scale=0.05), vector_axis=0, result=shape)


def _groups(groups, w, *shape):
    indices = Typed(w.random.integers(0, 16, shape), "uint4")
    return w.constexpr_lut_to_dense(indices=indices, lut=w.normal(*groups, 16, 1, scale=0.05), result=shape)


ENCODINGS = SCHEMES | {
    "grouped palette6": lambda w, *s: w.palette(*s, bits=6, groups=8),
    "vectors": _vectors,
    "column groups": functools.partial(_groups, (1, 4)),
    "tiles": functools.partial(_groups, (2, 4)),
}
EXACT_MODES = {
    "default": {},
    "packed": {"weights": "packed"},
    "ort": {"target": "ort"},
    "packed ort": {"weights": "packed", "target": "ort"},
}


class Loaded:
    """A converted model, and its graph as ONNX Runtime has it after folding and fusing."""

    def __init__(self, w, folder, output, **options):
        self.source, self.output = w.save(folder / "source", output), output.name
        report = mil2onnx.convert(self.source, folder / "out.onnx", verify=False, **options)
        onnx.checker.check_model(folder / "out.onnx", full_check=True)
        self.size = report.model_bytes / len(w.blob)
        self.model, self.written = mil2onnx.load(folder / "out.onnx"), onnx.load(folder / "out.onnx").graph
        settings = onnxruntime.SessionOptions()
        settings.optimized_model_filepath, settings.log_severity_level = str(folder / "loaded.onnx"), 3
        onnxruntime.InferenceSession(folder / "out.onnx", settings)
        graph = onnx.load(folder / "loaded.onnx").graph
        self.kinds = collections.Counter(node.op_type for node in graph.node)
        self.held = sum(len(tensor.raw_data) for tensor in graph.initializer) / len(w.blob)

    def error(self, **inputs):
        want = mil2onnx.load(self.source, provider="reference").predict(inputs)[self.output]
        return relative_error(self.model.predict(inputs)[self.output], want)


def with_outliers(w, *shape):
    x = w.random.standard_normal(shape)
    x[..., ::97] *= 30
    return x


def layer(w, weight, rows):
    result = w.linear(w.input("x", (1, rows, weight.shape[1])), weight=weight, bias=w.normal(weight.shape[0]))
    return w.cast(result, dtype="fp32")


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("target", ["portable", "ort"])
def test_packed_expands_nothing_at_load(tmp_path, encoding, target):
    w = Writer()
    loaded = Loaded(w, tmp_path, layer(w, ENCODINGS[encoding](w, 2048, 1024), None), weights="packed", target=target)
    assert max(loaded.error(x=with_outliers(w, 1, rows, 1024)) for rows in (0, 1, 9)) < 1e-5
    assert loaded.size < most_size(encoding, 1.2)
    assert loaded.held < (2.3 if encoding == "sparse" else 1.4)  # in fp32 it would be from 2 to 32
    assert target == "ort" or not any(node.domain for node in loaded.written.node)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_large_weight_is_expanded_in_parts(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(plan, "_MOST_ON_EACH_RUN", 1 << 15)
    w = Writer()
    loaded = Loaded(w, tmp_path, layer(w, ENCODINGS[encoding](w, 400, 256), 3), weights="packed")
    assert loaded.error(x=with_outliers(w, 1, 3, 256)) < 1e-5
    is_cut = loaded.kinds["Gemm"] >= (2 if encoding == "tiles" else 4)  # a group of rows stays whole
    assert is_cut == (encoding not in ("sparse", "very sparse", "vectors"))


@pytest.mark.parametrize("optimize", [True, False])
def test_packed_adapters_outliers_convolutions_and_odd_sizes(tmp_path, optimize):
    w = Writer()
    x = w.conv(w.input("x", (1, 67, 9)), weight=w.palette(515, 67, 3, bits=3))
    x = w.transpose(x, perm=[0, 2, 1])
    base = w.add(w.linear(x, weight=w.palette(1027, 515)), w.linear(x, weight=w.sparse(1027, 515, density=0.01)))
    y = w.add(base, w.linear(w.linear(x, weight=w.normal(4, 515)), weight=w.normal(1027, 4)))
    loaded = Loaded(w, tmp_path, w.cast(y, dtype="fp32"), weights="packed", optimize=optimize)
    assert loaded.error(x=w.random.standard_normal((1, 67, 9))) < 1e-5
    assert loaded.held < 1.2


@pytest.mark.parametrize("encoding", INTEGERS)
@pytest.mark.parametrize("rows", [1, 40, None])
def test_ort_keeps_four_bit_integers_in_the_kernel_that_rounds_nothing(tmp_path, encoding, rows):
    w = Writer()
    loaded = Loaded(w, tmp_path, layer(w, SCHEMES[encoding](w, 256, 1024), rows), target="ort")
    counts = [rows] if rows else [1, 120]
    assert max(loaded.error(x=with_outliers(w, 1, count, 1024)) for count in counts) < 2e-6
    assert loaded.size < 1.2
    assert (loaded.held < 1.4) == (loaded.kinds["MatMulNBits"] == 1) == ("4" in encoding)


@pytest.mark.parametrize(("rows", "is_kept"), [(600, True), (128, False), (None, False)])
def test_ort_expands_a_palette_on_each_run_only_for_many_rows(tmp_path, rows, is_kept):
    w = Writer()
    loaded = Loaded(w, tmp_path, layer(w, w.palette(256, 512), rows), target="ort")
    assert loaded.error(x=with_outliers(w, 1, rows or 2, 512)) < 1e-5
    assert (loaded.held < 2) == is_kept


def test_dequantize_linear_before_a_product_is_not_exact(tmp_path):
    w = Writer()
    loaded = Loaded(w, tmp_path, layer(w, SCHEMES["int4 blocks"](w, 256, 1024), 1), weights="qdq")
    assert loaded.error(x=with_outliers(w, 1, 1, 1024)) > 2e-3


_TIED = {
    "default": {},
    "packed": {"weights": "packed"},
    "ort": {"target": "ort"},
    "qdq": {"weights": "qdq"},
}


@pytest.mark.parametrize("encoding", ["palette4", "grouped palette6", "column groups", "tiles", "plain", *INTEGERS])
@pytest.mark.parametrize("mode", _TIED)
def test_a_tied_table_is_stored_once(tmp_path, monkeypatch, encoding, mode):
    monkeypatch.setattr(plan, "_MOST_ON_EACH_RUN", 1 << 19)
    w = Writer()
    table = ENCODINGS[encoding](w, 4096, 256)
    y = w.linear(w.gather(table, indices=w.input("ids", (3,), "int32"), axis=0), weight=table)
    loaded = Loaded(w, tmp_path, w.cast(y, dtype="fp32"), **_TIED[mode])
    assert loaded.error(ids=[0, -5, 4000]) < (2e-2 if mode == "qdq" else 1e-4)
    assert loaded.size < most_size(encoding, 1.15)
    assert not loaded.kinds["DequantizeLinear"]  # which would expand the whole table for each token


@pytest.mark.parametrize(("weights", "target"), [("packed", "portable"), ("compact", "ort")])
@pytest.mark.parametrize("encoding", ["palette4", "int4 blocks", "int8", "plain"])
def test_with_fp16_precision(tmp_path, encoding, weights, target):
    w = Writer()
    y = layer(w, SCHEMES[encoding](w, 256, 1024), 2)
    loaded = Loaded(w, tmp_path, y, weights=weights, target=target, precision="fp16")
    assert 1e-5 < loaded.error(x=w.random.standard_normal((1, 2, 1024))) < 3e-3


@pytest.mark.parametrize(("dtype", "zero"), [("int8", None), ("int8", -20), ("uint8", 0), ("uint8", 100)])
def test_quantised_activations_become_integer_convolutions(tmp_path, dtype, zero):
    w = Writer(dtype="fp32")

    def quantised(x):
        levels = {"scale": 0.03, "zero_point": None if zero is None else Typed(np.array(zero), dtype)}
        return w.dequantize(input=w.quantize(input=x, output_dtype=dtype, like=dtype, **levels), like="fp32", **levels)

    x = quantised(w.input("x", (1, 16, 8, 8)))
    for _ in range(2):
        x = quantised(w.relu(w.conv(x, weight=w.quantized(16, 16, 3, 3), bias=w.normal(16), pad_type="same")))
    loaded = Loaded(w, tmp_path, x, weights="qdq")
    assert (loaded.kinds["QLinearConv"], loaded.kinds["Conv"]) == (2, 0)
    assert loaded.error(x=w.random.standard_normal((1, 16, 8, 8))) < 2e-2


@needs_shared
def test_the_shared_tied_embedding(tmp_path):
    source = SHARED / "cases/awkward/qdq_embedding.mil"
    report = mil2onnx.convert(source, tmp_path / "out.onnx", weights="qdq", random_weights=True)
    assert report.model_bytes < 1.15 * sum(report.compression.values())  # the scales are in fp32


def test_a_huge_activation_costs_its_neighbours_no_precision(tmp_path):
    """Its weights are zeros, so any error that it causes is large beside the result."""
    w = Writer(dtype="fp32")
    integers = w.random.integers(-7, 8, (256, 1024)) * (np.arange(1024) % 32 > 0)
    weight = w.constexpr_blockwise_shift_scale(
        data=Typed(integers, "int4"), scale=np.full((256, 32), 0.01), result=(256, 1024)
    )
    x = np.where(np.arange(1024) % 32, w.random.standard_normal((1, 1, 1024)), 3000)
    source = w.save(tmp_path / "source", layer(w, weight, 1))
    report = mil2onnx.convert(source, tmp_path / "out.onnx", target="ort", inputs={"x": x})
    assert report.verified and report.verdict.outputs[0].error < 2e-6


def test_a_packed_block_kernel_takes_a_large_bias(tmp_path):
    w = Writer()
    loaded = Loaded(w, tmp_path, layer(w, SCHEMES["int4 blocks"](w, 8192, 64), 1), weights="packed", target="ort")
    assert loaded.error(x=with_outliers(w, 1, 1, 64)) < 1e-5
