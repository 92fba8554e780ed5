"""`batch`, as a user meets it."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import mil2onnx
from mil2onnx.cli import main

from ..guides import standins
from ..llama import Llama
from ..read.build import write
from ..support import SAMPLES, node_counts, write_program
from ..verification.models import ints, ranges, weight

COLOURS = [(200, 10, 10), (10, 200, 10), (10, 10, 200)]


def batched(source, batch="any", **options):
    """Converted, verified and loaded."""
    path = source.parent / "batched.onnx"
    assert mil2onnx.convert(source, path, batch=batch, **options).verified
    onnx.checker.check_model(path, full_check=True)
    return mil2onnx.load(path)


def pictures():
    return [Image.new("RGB", (8, 8), colour) for colour in COLOURS]


def kinds_in_loops(path):
    loops = [node for node in onnx.load(path).graph.node if node.op_type == "Loop"]
    return [{inner.op_type for inner in loop.attribute[0].g.node} for loop in loops]


@pytest.mark.parametrize("batch", ["any", 4])
@pytest.mark.parametrize("sample", ["affine", "palette", "sparse"])
def test_the_examples_go_onto_the_kernels_own_axis(tmp_path, sample, batch):
    source = SAMPLES / f"{sample}.mlmodelc"
    mil2onnx.convert(source, tmp_path / "one.onnx", verify=False)
    mil2onnx.convert(source, tmp_path / "many.onnx", batch=batch, verify=False)
    assert not node_counts(tmp_path / "many.onnx") - node_counts(tmp_path / "one.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "many.onnx")
    sizes = {port.shape[0] for port in session.get_inputs() + session.get_outputs()}
    assert sizes == {"batch" if batch == "any" else 4}


@pytest.mark.parametrize("image_io", ["float", "uint8"])
def test_a_classifier_gives_a_label_for_each_example(tmp_path, image_io):
    source = write(tmp_path / "m.mlpackage", standins.classifier())
    outputs = batched(source, image_io=image_io).predict({"image": pictures()})
    assert outputs["classLabel"] == ["red", "green", "blue"]
    assert [example["green"] for example in outputs["classLabel_probs"]] == pytest.approx(
        [10 / 255, 200 / 255, 10 / 255], 1e-3
    )


def test_an_output_with_no_leading_one_gains_an_axis(tmp_path):
    model = mil2onnx.load(write(tmp_path / "m.mlpackage", standins.segmenter()), batch=2)
    classes = model.predict({"image": [Image.new("RGB", (2, 2)), pictures()[0]]})["semanticPredictions"]
    assert classes.tolist() == [[[0, 0], [0, 0]], [[15, 0], [15, 0]]]


def test_a_detector_suppresses_example_by_example_and_pads_with_zeros(tmp_path):
    weights = [[0, 0, 1], [0, 0, 1.1], [0, 1, 0]]
    boxes = [[0.2, 0.2, 0.1, 0.1], [0.5, 0.5, 0.1, 0.1], [0.8, 0.8, 0.1, 0.1]]
    model = batched(write(tmp_path / "m.mlpackage", standins.detector(weights, boxes)))
    (in_loop,) = kinds_in_loops(tmp_path / "batched.onnx")
    assert "NonMaxSuppression" in in_loop
    assert "ReduceMean" not in in_loop
    none = [0, 0, 0, 0]
    kept = model.predict({"image": pictures(), "confidenceThreshold": 0.5})["coordinates"]
    assert kept == pytest.approx(np.array([[none, none], [boxes[2], none], [boxes[1], boxes[0]]]))
    assert model.predict({"image": pictures()[:1], "confidenceThreshold": 0.5})["coordinates"].shape == (1, 0, 4)


def test_only_the_part_with_ragged_values_is_looped(tmp_path):
    body = f"""
        tensor<bool, [1, 4]> positive = greater(x = x, y = fp32(0));
        tensor<int32, [?, 2]> places = non_zero(x = positive);
        tensor<fp32, [1, 4]> other = tanh(x = x);
        tensor<fp32, [1, 4]> scaled = linear(x = x, weight = {weight(4, 4)});
        tensor<fp32, [?]> picked = gather_nd(x = scaled, indices = places);
        tensor<fp32, [1]> total = reduce_sum(x = picked, keep_dims = bool(true));
        tensor<fp32, [1, 4]> y = add(x = other, y = total);"""
    batched(write_program(tmp_path, "tensor<fp32, [1, 4]> x", body, "y"))
    (in_loop,) = kinds_in_loops(tmp_path / "batched.onnx")
    assert {"NonZero", "GatherND", "ReduceSum"} <= in_loop
    assert in_loop.isdisjoint({"Tanh", "Gemm", "MatMul"})


_BETWEEN_RAGGED_VALUES = """
    tensor<int32, [?, 2]> places = non_zero(x = x);
    int32 total = reduce_sum(x = places);
    {}
    tensor<int32, [?, 2]> moved = add(x = places, y = between);
    int32 sum = reduce_sum(x = moved);
    int32 y = add(x = sum, y = between);"""


def test_a_value_that_all_examples_share_can_come_out_of_the_loop(tmp_path):
    body = _BETWEEN_RAGGED_VALUES.format("int32 between = fill_like(ref_tensor = total, value = int32(10));")
    model = mil2onnx.load(write_program(tmp_path, "tensor<fp32, [1, 3]> x", body, "y"), batch="any")
    assert model.predict({"x": [[0, 0, 1], [1, 1, 0]]})["y"].tolist() == [32, 51]


def test_a_list_of_examples_cannot_go_into_the_loop(tmp_path):
    body = _BETWEEN_RAGGED_VALUES.format("""
        list<int32, ?> empty = make_list(dtype = string("int32"));
        list<int32, ?> full = list_write(ls = empty, index = int32(0), value = total);
        int32 between = list_read(ls = full, index = int32(0));""")
    with pytest.raises(
        mil2onnx.Error, match="the list 'empty' would have to pass into or out of a loop over the examples"
    ):
        mil2onnx.load(write_program(tmp_path, "tensor<fp32, [1, 3]> x", body, "y"), batch="any")


def test_examples_take_their_own_branches_and_write_their_own_states(tmp_path):
    body = """
        tensor<bool, [1]> positive = greater(x = x, y = fp32(0));
        tensor<fp32, [1]> same = cond(pred = positive) {
            tensor<fp32, [2]> old = read_state(input = s);
            tensor<fp32, [2]> sum = add(x = old, y = x);
            write_state(data = sum, input = s);
        } -> (x) {
        } -> (x);
        tensor<fp32, [2]> y = read_state(input = s);"""
    model = batched(write_program(tmp_path, "tensor<fp32, [1]> x, state<tensor<fp32, [2]>> s", body, "y"))
    state = model.make_state()
    model.predict({"x": [1, -2, 3]}, state)
    assert model.predict({"x": [-1, 5, 4]}, state)["y"].tolist() == [[1, 1], [5, 5], [7, 7]]
    with pytest.raises(mil2onnx.Error, match="the state 's' has 3 examples, and the inputs have 2"):
        model.predict({"x": [1, 2]}, state)


def test_each_example_writes_its_cache_at_its_own_position(tmp_path):
    source = SAMPLES / "blockwise.mlmodelc"
    many, one = mil2onnx.load(source, batch="any"), mil2onnx.load(source, "reference")
    state, states = many.make_state(), [one.make_state() for _ in range(3)]
    for tokens, positions in (([5, 6, 7], [0, 0, 3]), ([9, 1, 2], [1, 4, 2])):
        logits = many.predict({"token": np.array(tokens)[:, None], "position": positions}, state)["logits"]
        for example, (token, position) in enumerate(zip(tokens, positions, strict=True)):
            alone = one.predict({"token": token, "position": position}, states[example])["logits"]
            assert logits[example] == pytest.approx(alone[0], abs=5e-3)
    assert kinds_in_loops(mil2onnx.convert(source, tmp_path / "m.onnx", batch=2, verify=False).model) == []


def test_a_stacked_cache_is_written_once(tmp_path):
    source = Llama(layers=3, context=16).save(tmp_path)
    report = mil2onnx.convert(source, tmp_path / "batched.onnx", batch="any", verify=False)
    assert report.signature.states[0].type.shape == (None, 3, 1, 2, 16, 16)
    graph = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "batched.onnx")).graph
    scattered = {node.output[0] for node in graph.node if node.op_type == "ScatterND"}
    layers = [info.type.tensor_type.shape.dim[1].dim_value for info in graph.value_info if info.name in scattered]
    assert sorted(layers) == [1] * 6 + [3] * 2


def test_an_optional_input_that_is_left_out_serves_every_example(tmp_path):
    body = "tensor<fp32, [1, 4]> y = concat(values = (a, b), axis = int32(1));"
    optional = '[CoreML_InputDefaultValues = dict<string, fp32>({{"b", 1.5}})] '
    model = batched(
        write_program(tmp_path, "tensor<fp32, [1, 2]> a, tensor<fp32, [1, 2]> b", body, "y", attributes=optional)
    )
    a, want = np.float32([[1, 2], [3, 4]]), [[1, 2, 1.5, 1.5], [3, 4, 1.5, 1.5]]
    assert model.predict({"a": a})["y"].tolist() == want
    assert onnxruntime.InferenceSession(tmp_path / "batched.onnx").run(None, {"a": a})[0].tolist() == want
    with pytest.raises(mil2onnx.Error, match="different numbers of examples: 2 in 'a', 1 in 'b'"):
        model.predict({"a": a, "b": a[:1]})


def test_a_flexible_first_axis_is_taken_as_one(tmp_path):
    body = "tensor<fp32, [?, 3]> y = cumsum(x = x, axis = int32(0));"
    source = write_program(
        tmp_path, "tensor<fp32, [?, 3]> x", body, "y", attributes=ranges(x=([2, 3], [[1, 2], [3, 3]]))
    )
    with pytest.warns(UserWarning, match="the first axis of 'x' is flexible"):
        model = batched(source)
    assert model.predict({"x": np.ones((5, 3))})["y"].tolist() == np.ones((5, 3)).tolist()


@pytest.mark.parametrize("batch", ["any", "2"])
def test_the_commands_find_the_option_in_the_model(tmp_path, capsys, batch):
    body = f"tensor<fp32, [1]> y = reduce_sum(x = x, axes = {ints(1)});"
    source, model = write_program(tmp_path, "tensor<fp32, [1, ?]> x", body, "y"), tmp_path / "m.onnx"
    np.savez(tmp_path / "in.npz", x=[[1, 2, 3], [4, 5, 6]])

    def printed(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    printed("convert", source, model, "--batch", batch, "--shape", "x=1,3", "--no-verify")
    examples = printed("verify", source, model)["verification"]["coverage"]["rows"]
    assert examples["batch_sizes"] == ([1, 2, 3] if batch == "any" else [2])
    printed("run", model, "--inputs", tmp_path / "in.npz", "--outputs", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["y"].tolist() == [6, 15]


@pytest.mark.parametrize(
    ("inputs", "body", "batch", "message"),
    [
        ("tensor<fp32, [2, 3]> x", "tensor<fp32, [2, 3]> y = relu(x = x);", 4, "the input 'x' is .* no leading 1"),
        ("fp32 x", "fp32 y = relu(x = x);", 4, "has no input with an axis to batch"),
        (
            "tensor<fp32, [1, 3]> x",
            "tensor<int32, [?, 2]> y = non_zero(x = x);",
            "any",
            "4: the examples of 'y' cannot be",
        ),
        *(("tensor<fp32, [1]> x", "tensor<fp32, [1]> y = relu(x = x);", b, "batch cannot be") for b in (0, True, "8")),
    ],
)
def test_refusal(tmp_path, inputs, body, batch, message):
    with pytest.raises(mil2onnx.Error, match=message):
        mil2onnx.convert(write_program(tmp_path, inputs, body, "y"), tmp_path / "m.onnx", batch=batch)
    assert not (tmp_path / "m.onnx").exists()


def test_what_cannot_go_with_a_batch(tmp_path):
    source, model = SAMPLES / "palette.mlmodelc", tmp_path / "m.onnx"
    with pytest.raises(mil2onnx.Error, match="a model for genai takes any batch as it is"):
        mil2onnx.convert(source, tmp_path, batch=2, format="genai", tokenizer=tmp_path)
    mil2onnx.convert(source, model, batch=2, verify=False)
    with pytest.raises(mil2onnx.Error, match="Core ML cannot run a batch"):
        mil2onnx.verify(source, model, against="coreml")


def test_a_loop_variable_may_have_its_leading_one_only_in_the_end(tmp_path):
    variables = "tensor<int32, []> {0}_count, tensor<fp32, [?, 2]> {0}"
    body = f"""
        tensor<fp32, [3, 2]> first = reshape(x = x, shape = {ints(3, 2)});
        tensor<int32, []> n, tensor<fp32, [1, 2]> y = while_loop(loop_vars = (int32(0), first))
            ({variables.format("tested")}) {{
            tensor<bool, []> goes_on = less(x = tested_count, y = int32(2));
        }} -> (goes_on) ({variables.format("carried")}) {{
            tensor<int32, []> next = add(x = carried_count, y = int32(1));
            tensor<fp32, [?, 2]> rest = slice_by_size(x = carried, begin = {ints(1, 0)}, size = {ints(-1, -1)});
        }} -> (next, rest);"""
    model = mil2onnx.load(write_program(tmp_path, "tensor<fp32, [1, 6]> x", body, "y"), batch="any")
    assert model.predict({"x": np.arange(12).reshape(2, 6)})["y"].tolist() == [[4, 5], [10, 11]]
