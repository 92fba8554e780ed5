"""`predict` loses nothing of what it is given, or of what the model gives."""

import copy
import json
import pickle
import warnings

import numpy as np
import pytest

import mil2onnx
from tests.support import write_program

engines = pytest.mark.parametrize("engine", ["reference", "cpu"])
COUNTER = """
    tensor<fp16, [1]> old = read_state(input = total);
    tensor<fp16, [1]> y = add(x = old, y = x);
    write_state(data = y, input = total);
"""


def echo(folder, dtype, value):
    source = write_program(folder, f"tensor<{dtype}, [?]> x", f"tensor<{dtype}, [?]> y = identity(x = x);", "y")
    return mil2onnx.load(source, "reference").predict({"x": value})["y"].tolist()


@pytest.mark.parametrize(
    ("dtype", "value", "shown"),
    [
        ("int32", [1, 2.9999999], "2.9999999"),
        ("int32", [0.5], "0.5"),
        ("int32", [np.nan], "nan"),
        ("int32", [2**31], "2147483648"),
        ("int32", np.float32([2**31]), "21474836"),
        ("uint8", [-1], "-1"),
        ("int8", np.uint8([200]), "200"),
        ("bool", [0.5], "0.5"),
        ("fp16", [70000], "70000"),
        ("fp16", [-70000.0], "-70000"),
        ("fp32", [1e39], r"1e\+39"),
    ],
)
def test_a_value_that_the_type_cannot_hold_is_refused(tmp_path, dtype, value, shown):
    with pytest.raises(mil2onnx.UsageError, match=rf"'x' has values that {dtype} cannot hold, such as {shown}"):
        echo(tmp_path, dtype, value)


@pytest.mark.parametrize(
    ("dtype", "value", "want"),
    [
        ("int32", [3.0, -0.0], [3, 0]),
        ("int32", np.int64([2**31 - 1]), [2**31 - 1]),
        ("int32", [True], [1]),
        ("bool", [0, 1.0], [False, True]),
        ("fp16", [0.1, 65519.0, 1e-10, -np.inf], [float(np.float16(0.1)), 65504, 0, -np.inf]),
        ("fp16", np.uint8([255]), [255]),
        ("fp32", [], []),
    ],
)
def test_ordinary_casts_are_silent(tmp_path, dtype, value, want):
    with warnings.catch_warnings(action="error"):
        assert echo(tmp_path, dtype, value) == want


@pytest.mark.parametrize(
    ("value", "want", "said"),
    [
        ([0, np.finfo(np.float32).min], [0, -np.inf], "becomes minus infinity in fp16"),
        ([2049], [2048], "whole numbers that fp16 rounds, such as 2049"),
    ],
)
def test_a_mask_and_rounded_integers_are_reported(tmp_path, value, want, said):
    with pytest.warns(UserWarning, match=said):
        assert echo(tmp_path, "fp16", value) == want


@engines
@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda state: pickle.loads(pickle.dumps(state))])
def test_a_copy_of_a_state_is_independent(tmp_path, engine, duplicate):
    source = write_program(tmp_path, "tensor<fp16, [1]> x, state<tensor<fp16, [1]>> total", COUNTER, "y")
    model = mil2onnx.load(source, engine)
    state = model.make_state()
    model.predict({"x": 1}, state)
    other = duplicate(state)
    steps = ((10, state), (100, other), (0, state), (0, other))
    assert [model.predict({"x": x}, used)["y"].item() for x, used in steps] == [11, 101, 11, 101]
    with pytest.raises(mil2onnx.UsageError, match="'total' has values that fp16 cannot hold"):
        state.write_state("total", [70000])


@engines
def test_a_repeated_label_has_its_highest_probability(tmp_path, engine):
    write_program(tmp_path, "tensor<fp32, [1, 3]> x", "tensor<fp32, [1, 3]> p = identity(x = x);", "p")
    outputs = [{"name": "label", "type": "String"}, {"name": "scores", "type": "Dictionary"}]
    about = {"classLabels": ["crane", "dog", "crane"], "outputSchema": outputs}
    (tmp_path / "metadata.json").write_text(json.dumps([about]))
    model = mil2onnx.load(tmp_path, engine)
    for x in ([0.625, 0.25, 0.125], [0.125, 0.25, 0.625]):
        assert model.predict({"x": [x]}) == {"label": "crane", "scores": {"crane": 0.625, "dog": 0.25}}


def pets(folder, shape):
    write_program(folder, f"tensor<fp32, {shape}> x", f"tensor<fp32, {shape}> p = identity(x = x);", "p")
    outputs = [{"name": "label", "type": "String"}, {"name": "scores", "type": "Dictionary"}]
    (folder / "metadata.json").write_text(json.dumps([{"classLabels": ["cat", "dog"], "outputSchema": outputs}]))
    return folder


@engines
@pytest.mark.parametrize("shape", ["[?, 2]", "[3, 2]", "[1, ?, 2]", "[?, ?]"])
def test_a_classifier_answers_for_each_example(tmp_path, engine, shape):
    x = np.array([[3, 1], [0, 2], [5, 4]], ndmin=shape.count(",") + 1)
    assert mil2onnx.load(pets(tmp_path, shape), engine).predict({"x": x}) == {
        "label": ["cat", "dog", "cat"],
        "scores": [{"cat": 3, "dog": 1}, {"cat": 0, "dog": 2}, {"cat": 5, "dog": 4}],
    }


def test_one_example_has_one_label_and_several_have_no_top_five(run, tmp_path):
    assert mil2onnx.convert(pets(tmp_path, "[?, 2]"), "m.onnx").verified
    assert mil2onnx.load("m.onnx").predict({"x": [[1, 2]]}) == {"label": "dog", "scores": {"cat": 1, "dog": 2}}
    assert "2: cat, dog" in run("inspect", "m.onnx")[1]
    np.savez("in.npz", x=[[1, 2], [2, 1]])
    assert "top" not in json.loads(run("run", "m.onnx", "--inputs", "in.npz", "--outputs", "out.npz", "--json")[1])
    assert np.load("out.npz")["label"].tolist() == ["dog", "cat"]


def test_probabilities_whose_last_axes_are_not_the_labels_are_refused(tmp_path):
    with pytest.raises(mil2onnx.InvalidModelError, match="there are 2 class labels for 'p'"):
        mil2onnx.load(pets(tmp_path, "[2, 3]"))
