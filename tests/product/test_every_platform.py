"""An exact mode writes only what every platform loads, and nothing that a kernel may round."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import mil2onnx
from samples.writer import Writer
from tests.support import literal, write_program

from .test_small_in_memory import ENCODINGS, EXACT_MODES

# ONNX Runtime's WebGPU build for browsers has no kernels for these, and releases before 1.23 few for 4 bits.
MISSING_TYPES = {TensorProto.INT4, TensorProto.UINT4, TensorProto.INT16, TensorProto.UINT16, TensorProto.DOUBLE}
ROUNDING_OPS = {"DequantizeLinear", "QuantizeLinear", "DynamicQuantizeLinear", "MatMulInteger"}


def assert_loads_and_is_exact_everywhere(path):
    graph = onnx.load(path).graph
    assert MISSING_TYPES.isdisjoint(tensor.data_type for tensor in graph.initializer)
    assert ROUNDING_OPS.isdisjoint(node.op_type for node in graph.node)
    for node in graph.node:
        settings = {attribute.name: attribute.i for attribute in node.attribute}
        assert settings.get("to") not in MISSING_TYPES
        if node.op_type == "MatMulNBits":
            assert (settings["accuracy_level"], settings["bits"]) == (1, 4)
            assert len(node.input) <= 4  # DirectML refuses the group indices and the bias


@pytest.mark.parametrize("mode", EXACT_MODES)
@pytest.mark.parametrize("rows", [1, None])
def test_every_encoding_in_every_use(tmp_path, mode, rows):
    w = Writer()
    ids, x = w.input("ids", (rows,), "int32"), w.input("x", (rows, 128))
    results = []
    for encode in ENCODINGS.values():
        tied = encode(w, 64, 128)
        results.append(w.linear(x, weight=encode(w, 64, 128), bias=w.normal(64)))
        results.append(w.linear(w.gather(tied, indices=ids, axis=0), weight=tied))
        results.append(w.add(w.reduce_sum(x), encode(w, 64, 128)))
    mil2onnx.convert(w.save(tmp_path / "source", *results), tmp_path / "out.onnx", verify=False, **EXACT_MODES[mode])
    assert_loads_and_is_exact_everywhere(tmp_path / "out.onnx")


@pytest.mark.parametrize(("dtype", "result"), [("int16", "int32"), ("uint16", "int32"), ("fp64", "fp32")])
def test_a_constant_of_a_missing_type(tmp_path, dtype, result):
    values = np.arange(100) * 300
    body = f"""
        tensor<{dtype}, [3]> picked = gather(x = {literal(values, dtype)}, indices = ids, axis = int32(0));
        tensor<{result}, [3]> y = cast(x = picked, dtype = string("{result}"));
    """
    mil2onnx.convert(write_program(tmp_path, "tensor<int32, [3]> ids", body, "y"), tmp_path / "out.onnx")
    assert_loads_and_is_exact_everywhere(tmp_path / "out.onnx")
    assert mil2onnx.load(tmp_path / "out.onnx").predict({"ids": [0, 7, 99]})["y"].tolist() == [0, 2100, 29700]
