import onnx
import pytest

import mil2onnx


def cross_attention(w, queries, batch=1, frames=100, features=32, bits=4):
    encoded, heads, width = w.input("frames", (batch, frames, features)), 2, features // 2

    def projected():
        layer = w.linear(encoded, weight=w.palette(features, features, bits=bits), bias=w.normal(features))
        cut = w.reshape(layer, shape=[batch, frames or -1, heads, width], result=(batch, frames, heads, width))
        return w.transpose(cut, perm=[0, 2, 1, 3])

    keys = projected()
    scores = w.matmul(w.mul(w.input("q", (batch, heads, queries, width)), width**-0.5), keys, transpose_y=True)
    return w.matmul(w.softmax(scores), projected()), keys


def with_range(w, low, high):
    types = "tuple<tuple<string, dict<string, list<tensor<int32, [2]>, ?>>>>"
    ranges = [[1, 1], [2, 2], [low, high], [64, 64]]
    w.attributes = f'[FlexibleShapeInformation = {types}((("RangeDims", {{{{"q", {ranges}}}}})))] '


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("frames", [100, None])
def test_few_queries_go_through_the_weights_first(w, optimised, batch, frames):
    assert optimised(cross_attention(w, 2, batch, frames)[0])["linear"] == 0


@pytest.mark.parametrize("frames", [100, None])
def test_many_queries_keep_their_projections(w, optimised, frames):
    assert optimised(cross_attention(w, 50, frames=frames)[0])["linear"] == 2


def test_keys_that_are_returned_are_still_projected(w, optimised):
    assert optimised(*cross_attention(w, 1))["linear"] == 1


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("count", [1, 5, 90])
def test_flexible_queries_choose_their_order(w, optimised, batch, count):
    output = cross_attention(w, None, batch, frames=300, features=128)[0]
    counts = optimised(output, q=w.normal(batch, 2, count, 64, scale=1))
    assert (counts["cond"], counts["linear"]) == (2, 2)


@pytest.mark.parametrize(("frames", "features"), [(100, 32), (None, 128)])
def test_no_choice_for_a_small_or_flexible_projection(w, optimised, frames, features):
    counts = optimised(cross_attention(w, None, frames=frames, features=features)[0])
    assert (counts["cond"], counts["linear"]) == (0, 2)


@pytest.mark.parametrize(("low", "high", "layers"), [(1, 4, 0), (80, 90, 2)])
def test_a_range_can_settle_the_order(w, optimised, low, high, layers):
    with_range(w, low, high)
    counts = optimised(cross_attention(w, None, frames=300, features=128)[0], q=w.normal(1, 2, high, 64, scale=1))
    assert (counts["cond"], counts["linear"]) == (0, layers)


@pytest.mark.parametrize("weights", ["compact", "dense"])
def test_both_orders_share_one_weight_and_only_one_runs(w, tmp_path, weights):
    source = w.save(tmp_path / "model", cross_attention(w, None, frames=300, features=128, bits=6)[0])
    assert mil2onnx.convert(source, tmp_path / "both.onnx", weights=weights).verified is True
    mil2onnx.convert(source, tmp_path / "one.onnx", weights=weights, optimize=False, verify=False)
    both, one = (onnx.load(tmp_path / name).graph for name in ("both.onnx", "one.onnx"))
    stored = [sum(len(tensor.raw_data) for tensor in graph.initializer) for graph in (both, one)]
    assert stored[0] < 1.05 * stored[1]
    assert not {"Gemm", "MatMul"} & {node.op_type for node in both.node}
    tests = {node.input[0] for node in both.node if node.op_type == "If"}
    assert {node.op_type for node in both.node if node.output[0] in tests} == {"Less"}  # which OpenVINO takes


@pytest.mark.parametrize(("queries", "frames"), [(2, 300), (2, None), (None, 300)])
@pytest.mark.parametrize("on_the_left", [False, True])
@pytest.mark.parametrize("over_frames", [False, True])
def test_every_orientation(w, optimised, queries, frames, on_the_left, over_frames):
    layer = w.linear(w.input("frames", (2, frames, 128)), weight=w.normal(128, 128), bias=w.normal(128))
    cut = w.reshape(layer, shape=[2, frames or -1, 2, 64], result=(2, frames, 2, 64))
    heads = w.transpose(cut, perm=[0, 2, 3, 1])
    other = w.input("q", (2, 2, frames if over_frames else 64, queries))
    if on_the_left:
        product = w.matmul(heads, other, transpose_x=not over_frames)
    else:
        product = w.matmul(other, heads, transpose_x=True, transpose_y=over_frames)
    counts = optimised(product)
    assert counts["cond"] == counts["linear"] == (queries is None)


def test_int8_keeps_the_weights_of_a_single_query_in_integers(w, tmp_path):
    source = w.save(tmp_path / "source", cross_attention(w, 1, frames=300, features=128)[0])
    assert mil2onnx.convert(source, tmp_path / "out.onnx", weights="int8", target="ort").verified
    kinds = [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node]
    assert (kinds.count("MatMulNBits"), kinds.count("Gather") > 0) == (2, True)
