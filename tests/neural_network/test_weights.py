"""Every way to store a weight. The expected values follow the specification's formulas."""

import struct

import numpy as np
import onnx
import pytest

import mil2onnx
from mil2onnx import read

from ..read import build
from ..support import node_counts, relative_error
from .cases.case import wave
from .networks import array, check, encoded, layer, network, saved

WIDTHS = range(1, 9)


def stream(codes, bits):
    """High bit first."""
    return np.packbits(codes[..., None] >> np.arange(bits)[::-1] & 1).tobytes()


def codes_of(bits, *shape):
    return np.random.default_rng(bits).integers(0, 1 << bits, shape)


def linear(codes, bits, scale, bias):
    parameters = {"scale": np.ravel(scale).tolist(), "bias": np.ravel(bias).tolist()}
    return {"rawValue": stream(codes, bits), "quantization": {"numberOfBits": bits, "linearQuantization": parameters}}


def table(codes, bits, entries):
    parameters = {"floatValue": entries.tolist()}
    return {
        "rawValue": stream(codes, bits),
        "quantization": {"numberOfBits": bits, "lookupTableQuantization": parameters},
    }


def stored_forms(rows, columns):
    """Name, message, values, and bits for each element."""
    values = wave(rows, columns)
    yield "fp16", {"float16Value": values.astype("<f2").tobytes()}, values.astype(np.float16), 16
    for bits in WIDTHS:
        codes, entries = codes_of(bits, rows, columns), wave(1 << bits)
        scale, bias = (wave(rows, 1) + 1.5) / (1 << bits), wave(rows, 1, seed=1)
        yield f"linear{bits}", linear(codes, bits, scale, bias), codes * scale + bias, bits
        yield f"table{bits}", table(codes, bits, entries), entries[codes], bits
    signed = codes_of(8, rows, columns) - 128
    quantization = {"numberOfBits": 8, "linearQuantization": {"scale": [0.01]}}
    yield "int8", {"int8RawValue": signed.astype(np.int8).tobytes(), "quantization": quantization}, signed / 100, 8


def product(weights, rows, columns, **fields):
    only = layer("innerProduct", inputChannels=columns, outputChannels=rows, weights=weights, **fields)
    return network({"x": array(3, columns)}, [only])


FORMS = {name: form for name, *form in stored_forms(61, 515)}


@pytest.mark.parametrize("name", FORMS)
def test_a_weight_is_right_and_stays_as_small(name, tmp_path):
    message, values, bits = FORMS[name]
    path, x = saved(tmp_path, product(message, *values.shape)), wave(3, values.shape[1], seed=2)
    check(path, {"x": x}, {"y": x @ values.T}, 3e-4)
    assert mil2onnx.convert(path, tmp_path / "model.onnx").verified
    stored = sum(len(tensor.raw_data) for tensor in onnx.load(tmp_path / "model.onnx").graph.initializer)
    assert stored < values.size * {3: 4, 6: 8, 7: 8}.get(bits, bits) / 8 + 4000


@pytest.mark.parametrize("mode", ["dense", "qdq", "int8"])
@pytest.mark.parametrize("name", ["fp16", "linear4", "linear5", "linear8", "table3", "int8"])
def test_every_weight_mode_takes_it(name, mode, tmp_path):
    message, values, _ = FORMS[name]
    x = wave(3, values.shape[1], seed=2) + 1
    y = mil2onnx.load(saved(tmp_path, product(message, *values.shape)), weights=mode).predict({"x": x})["y"]
    assert relative_error(y, x @ values.T) < {"dense": 1e-4, "qdq": 2e-2, "int8": 5e-2}[mode]


def test_the_high_bit_comes_first(tmp_path):
    weights = table(np.zeros(3, int), 3, np.arange(8.0)) | {"rawValue": bytes([0b001_110_01, 0b1_0000000])}
    check(saved(tmp_path, product(weights, 1, 3)), {"x": np.eye(3)}, {"y": [[1], [6], [3]]})


@pytest.mark.parametrize("bits", [3, 7])
def test_any_range_of_a_bit_stream_can_be_read(bits, tmp_path):
    codes = codes_of(bits, 5, 21)
    function = read.load(saved(tmp_path, product(table(codes, bits, wave(1 << bits)), 5, 21))).functions["main"]
    indices = function.body.ops[0]["indices"].constant
    for start, stop in [(0, 0), (1, 2), (5, 30), (97, 105)]:
        assert indices.flat(start, stop).tolist() == codes.ravel()[start:stop].tolist()


def test_a_symmetric_weight_has_a_zero_point(tmp_path):
    codes, scale = codes_of(8, 16, 16), (wave(16, 1) + 2).astype(np.float32) / 100
    path = saved(tmp_path, product(linear(codes, 8, scale, -128 * scale), 16, 16))
    mil2onnx.convert(path, tmp_path / "model.onnx", weights="qdq")
    assert node_counts(tmp_path / "model.onnx")["DequantizeLinear"] == 1


def test_a_channel_without_a_scale_is_its_bias(tmp_path):
    codes, scale, bias = codes_of(4, 4, 3), np.array([[0], [1e-30], [0], [0.5]]), np.array([[-2], [3], [0], [1]])
    check(
        saved(tmp_path, product(linear(codes, 4, scale, bias), 4, 3)), {"x": np.eye(3)}, {"y": (codes * scale + bias).T}
    )


def test_a_bias_may_have_one_scale_where_the_weight_has_many(tmp_path):
    codes, bias = codes_of(6, 2, 3), linear(np.array([1, 60]), 6, 0.5, -1)
    model = product(linear(codes, 6, [1, 2], [0, 1]), 2, 3, hasBias=True, bias=bias)
    check(saved(tmp_path, model), {"x": np.eye(3)}, {"y": codes.T * [1, 2] + [0, 1] + [-0.5, 29]})


@pytest.mark.parametrize("scales", [[1, 2, 3], [1, 2, 3, 4, 5, 6]], ids=["along axis 1", "for each output"])
def test_a_deconvolution_is_scaled_by_output_channel(scales, tmp_path):
    codes = codes_of(8, 4, 3)
    sizes = {"kernelChannels": 4, "outputChannels": 6, "nGroups": 2, "kernelSize": [1, 1], "valid": {}}
    only = layer("convolution", isDeconvolution=True, weights=linear(codes, 8, scales, np.zeros(len(scales))), **sizes)
    y = codes.reshape(2, 2, 3).sum(1).ravel() * np.resize(scales, 6)
    check(
        saved(tmp_path, network({"x": array(1, 4, 1, 1)}, [only])),
        {"x": np.ones((1, 4, 1, 1))},
        {"y": y.reshape(1, 6, 1, 1)},
    )


def test_a_large_embedding_is_expanded_only_where_it_is_read(tmp_path):
    width, count = 64, 1 << 14
    codes, scale, bias = codes_of(8, width, count), wave(width, 1) / 100, wave(width, 1, seed=1)
    weights = linear(codes, 8, scale, bias)
    only = layer("embeddingND", vocabSize=count, embeddingSize=width, weights=weights)
    path = saved(tmp_path, network({"x": array(2, 1, dtype="int32")}, [only]))
    check(path, {"x": [[9000], [3]]}, {"y": (codes * scale + bias).T[[9000, 3]]})
    mil2onnx.convert(path, tmp_path / "model.onnx", verify=False)
    graph = onnx.load(tmp_path / "model.onnx").graph
    stored = max(graph.initializer, key=lambda tensor: len(tensor.raw_data))
    assert [node.op_type for node in graph.node if stored.name in node.input] == ["Gather"]


def test_floats_may_be_listed_one_by_one(tmp_path):
    one_by_one = b"".join(b"\x0d" + struct.pack("<f", value) for value in (2, 3))
    only = build.message((2, "x"), (3, "y"), (140, build.message((1, 2), (2, 1), (20, one_by_one))))
    path = tmp_path / "model.mlmodel"
    path.write_bytes(encoded(network({"x": array(2)}, [])) + build.message((500, build.message((1, only)))))
    check(path, {"x": [1, 10]}, {"y": [32]})
