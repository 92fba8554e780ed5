"""How weights are stored in each mode, at the sizes where the converter changes its approach."""

import numpy as np
import onnx
import onnxruntime
import pytest

import mil2onnx
from mil2onnx.mil.constants import Immediate
from mil2onnx.weights import integers
from samples.writer import Writer
from tests.support import node_counts, relative_error

SIDE = 1024  # a square weight of this side counts as large


def converted(w, tmp_path, output, inputs, **options):
    """The error against the interpreter, the node counts, and the size against the source's."""
    source = w.save(tmp_path / "source", output)
    report = mil2onnx.convert(source, tmp_path / "out.onnx", verify=False, **options)
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    want = mil2onnx.load(source, provider="reference").predict(inputs)[output.name]
    got = mil2onnx.load(tmp_path / "out.onnx").predict(inputs)[output.name]
    return relative_error(got, want), node_counts(tmp_path / "out.onnx"), report.model_bytes / len(w.blob)


def through(w, *weights):
    x = w.input("x", (5, weights[0].shape[1]))
    inputs = {"x": w.random.standard_normal(x.shape)}
    for weight in weights:
        x = w.linear(x, weight=weight, bias=w.normal(weight.shape[0]))
    return x, inputs


SCHEMES = {
    **{f"palette{bits}": lambda w, *s, bits=bits: w.palette(*s, bits=bits) for bits in (1, 2, 3, 4, 6, 8)},
    "grouped": lambda w, *s: w.palette(*s, groups=4),
    "sparse": lambda w, *s: w.sparse(*s),
    "very sparse": lambda w, *s: w.sparse(*s, density=0.02),
    "int8": lambda w, *s: w.quantized(*s),
    "int4": lambda w, *s: w.quantized(*s, dtype="int4"),
    "int4 blocks": lambda w, *s: w.quantized(*s, dtype="int4", block=32),
    "int4 blocks with offsets": lambda w, *s: w.quantized(*s, dtype="int4", block=64, offset=True),
    "uint4 blocks": lambda w, *s: w.quantized(*s, dtype="uint4", block=64, offset=True),
    "uint8": lambda w, *s: w.quantized(*s, dtype="uint8", offset=True),
    "plain": lambda w, *s: w.const(w.normal(*s)),
}


def most_size(scheme, usual):
    """Over the source's. Three and six bits are stored in four and eight."""
    return 1.35 if scheme.endswith(("palette3", "palette6")) else usual


@pytest.mark.parametrize("scheme", SCHEMES)
def test_compact_is_exact_and_small(tmp_path, scheme):
    w = Writer(dtype="fp32")
    error, counts, size = converted(w, tmp_path, *through(w, SCHEMES[scheme](w, SIDE, SIDE)))
    assert error < 1e-5
    assert size < most_size(scheme, 1.1)
    assert counts["DequantizeLinear"] == 0

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    onnxruntime.InferenceSession(tmp_path / "out.onnx", options)
    assert set(node_counts(tmp_path / "loaded.onnx")) <= {"Gemm", "Mul"}, "part of the weight is expanded on every run"


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("target", "kernel"), [("portable", "DequantizeLinear"), ("ort", "MatMulNBits"), ("avx2", "MatMulInteger")]
)
def test_int8_uses_integers_for_every_scheme(tmp_path, scheme, target, kernel):
    w = Writer(dtype="fp32")
    options = {"weights": "int8", "target": target, "tolerance": 1}  # so that calibration leaves nothing exact
    error, counts, _ = converted(w, tmp_path, *through(w, SCHEMES[scheme](w, 40, 192)), **options)
    assert error < 2e-2
    # Any two entries are a grid, which zero need not be on. Its shift is a product with the sum of the activations.
    assert (counts[kernel], counts["Gemm"]) == (1, scheme == "palette1" and target != "avx2")


@pytest.mark.parametrize("scheme", [name for name in SCHEMES if "int" in name])
def test_qdq_keeps_the_sources_integers(tmp_path, scheme):
    w = Writer(dtype="fp32")
    error, counts, size = converted(w, tmp_path, *through(w, SCHEMES[scheme](w, 256, 192)), weights="qdq")
    assert error < 2e-2
    assert size < 1.1
    assert counts["DequantizeLinear"] == 1


@pytest.mark.parametrize("target", ["portable", "ort", "avx2"])
def test_integer_arithmetic_does_not_saturate(tmp_path, target):
    w = Writer(dtype="fp32")
    y = w.linear(w.input("x", (4, 128)), weight=np.ones((64, 128)))
    assert converted(w, tmp_path, y, {"x": np.ones((4, 128))}, weights="int8", target=target)[0] < 1e-2


def test_neighbouring_weights_stay_within_the_pair_limit():
    weight = np.random.default_rng(0).standard_t(3, (50, 129)).astype(np.float32)
    data = integers.per_row(Immediate(weight)).data.array().astype(int)
    assert 120 < np.abs(data[0:-1:2] + data[1::2]).max() <= integers.PAIR_LIMIT


@pytest.mark.parametrize(("bits", "count", "index_tensors"), [(4, 5, 2), (8, 2, 2), (2, 8, 2), (2, 3, 0)])
def test_large_palettes_of_one_shape_share_their_indices(tmp_path, bits, count, index_tensors):
    w = Writer(dtype="fp32")
    error, _, size = converted(w, tmp_path, *through(w, *(w.palette(SIDE, SIDE, bits=bits) for _ in range(count))))
    stored = onnx.load(tmp_path / "out.onnx").graph.initializer
    assert error < 1e-5
    assert size < 1.02
    assert sum(list(tensor.dims) == [SIDE, SIDE] for tensor in stored) == index_tensors


@pytest.mark.parametrize("scheme", ["palette3", "grouped", "int4", "uint4"])
@pytest.mark.parametrize("shape", [(640, 640), (64, 640, 3), (32, 5, 300)])
def test_other_fields_share_their_indices_too(tmp_path, scheme, shape):
    w = Writer(dtype="fp32")
    make = SCHEMES.get(scheme, lambda w, *s: w.quantized(*s, dtype="uint4", offset=True))
    x = w.input("x", (2, *shape[1:]))
    first, second = ((w.linear if len(shape) == 2 else w.conv)(x, weight=make(w, *shape)) for _ in range(2))
    error, _, _ = converted(w, tmp_path, w.mul(first, second), {"x": w.random.standard_normal(x.shape)})
    stored = onnx.load(tmp_path / "out.onnx").graph.initializer
    assert error < 1e-5
    assert sum(tuple(tensor.dims) == shape for tensor in stored) == 1


@pytest.mark.parametrize(("bits", "quick"), [(6, 1), (8, 0)])
def test_a_table_is_repeated_only_for_rows_much_longer_than_it(tmp_path, bits, quick):
    w = Writer(dtype="fp32")
    error, counts, _ = converted(w, tmp_path, *through(w, w.palette(400, 300, bits=bits)))
    assert error < 1e-5
    assert counts["GatherElements"] == quick


@pytest.mark.parametrize("scheme", SCHEMES)
def test_embedding_rows_are_picked_before_they_are_expanded(tmp_path, scheme):
    w = Writer()
    y = w.gather(SCHEMES[scheme](w, 4096, 256), indices=w.input("ids", (2, None), "int32"), axis=0)
    error, _, size = converted(w, tmp_path, y, {"ids": [[0, 4095, -1], [7, 7, 300]]})
    graph = onnx.load(tmp_path / "out.onnx").graph
    table = max(graph.initializer, key=lambda tensor: len(tensor.raw_data)).name
    first = next(node for node in graph.node if table in node.input)
    assert error < 1e-3
    assert size < most_size(scheme, 1.1)
    assert first.op_type == "Gather" or scheme in ("sparse", "very sparse")


def test_fp16_attention_of_flexible_length_verifies(tmp_path):
    """With every result rounded, one of ONNX Runtime's optimisers would end the process on it."""
    w = Writer()
    x = w.input("x", (1, None, 32))

    def heads():
        layer = w.linear(x, weight=w.quantized(32, 32), bias=w.normal(32))
        return w.transpose(w.reshape(layer, shape=[1, -1, 4, 8]), perm=[0, 2, 1, 3])

    scores = w.matmul(w.mul(heads(), y=w.normal()), y=heads(), transpose_y=True)
    source = w.save(tmp_path / "source", w.matmul(w.softmax(scores, axis=-1), y=heads()))
    assert mil2onnx.convert(source, tmp_path / "out.onnx", precision="fp16").verified
