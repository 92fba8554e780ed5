"""Faults that are planted in a converted classical model."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import mil2onnx
from mil2onnx.mil.ops.classical import Test as Branch
from tests.classical.models import PRICES, SIZES, doubles, nodes, regressor
from tests.neural_network.networks import saved


def grown(random, low, high, depth):
    if not depth:
        return float(random.normal())
    column, lower, upper = int(random.integers(len(low))), high.copy(), low.copy()
    lower[column] = upper[column] = threshold = random.uniform(low[column], high[column])
    return (
        column,
        Branch.AT_MOST,
        threshold,
        grown(random, low, lower, depth - 1),
        grown(random, upper, high, depth - 1),
    )


RANDOM = np.random.default_rng(0)
FOREST = regressor(nodes(*(grown(RANDOM, np.zeros(3), np.full(3, 1e9), 4) for _ in range(8))), {"x": doubles(3)})


def verified_after(folder, described, op_type, change):
    """`change` gets the node's attributes by name, and the model's initializers."""
    source, path = saved(folder, described), folder / "a.onnx"
    mil2onnx.convert(source, path, verify=False)
    model = onnx.load(path)
    node = next(node for node in model.graph.node if node.op_type == op_type)
    change({attribute.name: attribute for attribute in node.attribute}, model.graph.initializer)
    onnx.save(model, path)
    return mil2onnx.verify(source, path)


def edit(tensor, change):
    values = numpy_helper.to_array(tensor).copy()
    change(values)
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def branch(attributes, number):
    return [place for place, mode in enumerate(attributes["nodes_modes"].strings) if mode != b"LEAF"][number]


def test_a_right_forest_passes_with_every_leaf(tmp_path):
    report = verified_after(tmp_path, FOREST, "TreeEnsembleRegressor", lambda *_: None)
    assert report.verified and "100% of the 128 leaves" in str(report)
    assert report.verdict.coverage["allowances"] == ["rounded_leaves"]


@pytest.mark.parametrize("number", [0, 41, 119])
@pytest.mark.parametrize("towards", [-np.inf, np.inf])
def test_a_threshold_is_moved_by_one_double(tmp_path, number, towards):
    def change(attributes, _):
        place = branch(attributes, number)
        edit(
            attributes["nodes_values_as_tensor"].t,
            lambda values: values.put(place, np.nextafter(values[place], towards)),
        )

    report = verified_after(tmp_path, FOREST, "TreeEnsembleRegressor", change)
    assert report.verified is False and "on and beside thresholds: 'y' is wrong" in report.verdict.summary


@pytest.mark.parametrize("number", [0, 41, 119])
@pytest.mark.parametrize("what", ["mode", "missing"])
def test_a_branch_is_changed(tmp_path, number, what):
    def change(attributes, _):
        if what == "mode":
            attributes["nodes_modes"].strings[branch(attributes, number)] = b"BRANCH_LT"
        else:
            attributes["nodes_missing_value_tracks_true"].ints[branch(attributes, number)] = 1

    assert verified_after(tmp_path, FOREST, "TreeEnsembleRegressor", change).verified is False


def test_two_leaves_are_swapped(tmp_path):
    def change(attributes, _):
        edit(attributes["target_weights_as_tensor"].t, lambda values: values.put([70, 71], values[[71, 70]]))

    assert verified_after(tmp_path, FOREST, "TreeEnsembleRegressor", change).verified is False


def test_rounding_the_leaves_excuses_no_wrong_leaf(tmp_path):
    def change(attributes, _):
        edit(attributes["target_weights_as_tensor"].t, lambda values: values.put(70, values[70] + 2e-6))

    assert verified_after(tmp_path, FOREST, "TreeEnsembleRegressor", change).verified is False


@pytest.mark.parametrize("described", [PRICES, SIZES], ids=["refused", "ignored"])
def test_a_category_is_dropped(tmp_path, described):
    def change(attributes, _):
        del attributes["keys_strings"].strings[1], attributes["values_int64s"].ints[1]

    assert verified_after(tmp_path, described, "LabelEncoder", change).verified is False


def test_a_refused_category_is_answered(tmp_path):
    report = verified_after(tmp_path, PRICES, "LabelEncoder", lambda found, _: setattr(found["default_int64"], "i", 0))
    assert "the model answers, and the source refuses" in report.verdict.summary


def test_a_wrong_label_is_no_tie(tmp_path):
    def change(_, initializers):
        next(tensor for tensor in initializers if tensor.string_data).string_data.reverse()

    assert "'size' is wrong" in verified_after(tmp_path, SIZES, "ArgMax", change).verdict.summary
