"""The ONNX pass `join_reshapes`."""

import numpy as np
import pytest

import mil2onnx
from samples.writer import Writer
from tests.support import literal, node_counts, write_program
from tests.verification.models import edited, judged, node


def reshapes(w, folder, *outputs):
    assert mil2onnx.convert(w.save(folder / "source", *outputs), folder / "out.onnx").verified
    return node_counts(folder / "out.onnx")["Reshape"]


def layer(w, x, width=12):
    return w.linear(x, weight=w.normal(width, x.shape[-1]), bias=w.normal(width))


def test_a_chain_becomes_one(tmp_path):
    w = Writer(dtype="fp32")
    heads = w.reshape(layer(w, w.input("x", (1, 6, 8))), shape=[2, 3, 3, 4])
    assert reshapes(w, tmp_path, w.softmax(heads, axis=-1)) == 2


@pytest.mark.parametrize("rows", [6, None])
def test_none_is_left_between_two_layers(tmp_path, rows):
    w = Writer(dtype="fp32")
    assert reshapes(w, tmp_path, layer(w, layer(w, w.input("x", (1, rows, 8))), 40)) == 2


def test_layers_share_their_operand(tmp_path):
    w = Writer(dtype="fp32")
    x = w.input("x", (1, 6, 8))
    assert reshapes(w, tmp_path, w.mul(layer(w, x), y=layer(w, x))) == 3


def test_a_view_that_is_an_output_or_has_another_reader_stays(tmp_path):
    w = Writer(dtype="fp32")
    first = layer(w, w.input("x", (1, 6, 8)))
    second = layer(w, first)
    assert reshapes(w, tmp_path, first, w.add(layer(w, second), y=second)) == 6


def test_the_same_rank_is_not_the_same_shape(tmp_path):
    w = Writer(dtype="fp32")
    rows = w.reshape(layer(w, w.input("x", (1, 6, 8))), shape=[12, 6])
    assert reshapes(w, tmp_path, w.softmax(rows, axis=-1)) == 2


@pytest.mark.parametrize("rows", [6, None])
def test_a_fault_is_located_at_a_value_whose_view_is_gone(tmp_path, rows):
    w, model = Writer(dtype="fp32"), tmp_path / "out.onnx"
    first = layer(w, w.input("x", (1, rows, 8)))
    source = w.save(tmp_path / "source", layer(w, first, 40))
    assert first.name in {point.name for point in mil2onnx.convert(source, model).verdict.depth}
    with edited(model) as graph:
        product = node(graph, f"{first.name}/reshaped")
        assert (product.op_type, product.name) == ("Gemm", first.name)
        del product.input[2]
    fault = judged(source, model).fault
    assert (fault.cause, fault.name) == ("model", first.name)


def test_the_source_may_declare_fewer_sizes_than_the_passes_find(tmp_path):
    first, second = (literal(np.random.default_rng(0).normal(size=shape)) for shape in ((3, 2), (40, 3)))
    body = f"""
        tensor<fp32, [?, ?, 3]> inner = linear(x = x, weight = {first});
        tensor<fp32, [?, ?, 40]> y = linear(x = inner, weight = {second});
    """
    report = mil2onnx.convert(write_program(tmp_path, "tensor<fp32, [1, ?, 2]> x", body, "y"), tmp_path / "out.onnx")
    assert "inner" in {point.name for point in report.verdict.depth}
    assert node_counts(tmp_path / "out.onnx")["Reshape"] == 2


def test_a_shape_declared_in_a_branch_drops_no_reshape_outside_it(tmp_path):
    body = f"""
        tensor<fp32, [?, ?]> outer = relu(x = x);
        tensor<fp32, [2, 3]> pairs = reshape(x = outer, shape = {literal([2, 3], "int32")});
        tensor<fp32, [6]> flat = cond(pred = is_wide) {{
            tensor<fp32, [2, 3]> wide = identity(x = outer);
            tensor<fp32, [6]> row = reshape(x = wide, shape = {literal([6], "int32")});
        }} -> (row) {{}} -> (other);
        tensor<fp32, [2, 3]> y = cumsum(x = pairs, axis = int32(1));
    """
    inputs = "tensor<fp32, [?, ?]> x, tensor<fp32, [6]> other, tensor<bool, []> is_wide"
    model = mil2onnx.load(write_program(tmp_path, inputs, body, "y, flat"))
    y = model.predict({"x": np.ones((3, 2)), "other": np.ones(6), "is_wide": False})["y"]
    assert y.tolist() == [[1, 2, 3], [1, 2, 3]]
