import json

import numpy as np
import pytest

import mil2onnx
from mil2onnx import read
from mil2onnx.errors import InvalidModelError
from tests.support import program_text, write_program

from . import build as b
from . import models as m

engines = pytest.mark.parametrize("engine", ["reference", "cpu"])


@engines
@pytest.mark.parametrize("classes", [["cat", "café", "dog"], [4, -(2**40), 9]], ids=["strings", "integers"])
@pytest.mark.parametrize("form", ["package", "coremldata", "json"])
def test_a_classifier_gives_its_label_and_probabilities(tmp_path, engine, classes, form):
    b.write(tmp_path, m.classifier(form, classes))
    outputs = mil2onnx.load(tmp_path, engine).predict({"picture": np.array([1, 5, 2]).reshape(1, 3, 1, 1)})
    assert outputs == {"label": classes[1], "scores": dict(zip(classes, [1, 5, 2], strict=True))}
    assert read.load(tmp_path).functions["main"].input_features["picture"].image.colorspace == "BGR"


@pytest.mark.parametrize("kept", [4, 60])
def test_a_description_that_cannot_be_read_is_not_dropped_in_silence(tmp_path, kept):
    whole = b.coremldata(502, b.description({"x": b.array(1)}, {"y": b.array(1)}))
    b.write(tmp_path, {"model.mil": _stage("x", "y"), "coremldata.bin": whole[:kept]})
    with pytest.raises(InvalidModelError, match=r"coremldata\.bin: it cannot be understood"):
        read.load(tmp_path)
    (tmp_path / "coremldata.bin").unlink()
    assert read.load(tmp_path).functions["main"].output_names == ["y"]


def test_labels_must_match_the_probabilities(tmp_path):
    with pytest.raises(InvalidModelError, match="2 class labels"):
        read.load(b.write(tmp_path, m.classifier("package", ["a", "b"])))


# Boxes 0, 1 and 2 overlap with an IoU of 0.6 or more. Box 1 is of the other class, and 4 is below the threshold.
BOXES = np.array([[2, 2, 4, 4], [2, 3, 4, 4], [2, 2, 4, 4], [20, 20, 2, 2], [40, 40, 2, 2]], "f4")
SCORES = np.array([[0.7, 0.1], [0.1, 0.8], [0.9, 0], [0.25, 0], [0.2, 0.2]], "f4")


def assert_keeps(model, rows, count=5, **thresholds):
    outputs = model.predict({"scores": SCORES[:count], "boxes": BOXES[:count], **thresholds})
    for name, table in (("confidence", SCORES), ("coordinates", BOXES)):
        np.testing.assert_array_equal(outputs[name], np.pad(table, [(0, 1), (0, 0)])[rows], strict=True)


@engines
@pytest.mark.parametrize("form", ["package", "compiled", "compiled without its description"])
def test_a_detector_suppresses_boxes_with_its_own_or_given_thresholds(tmp_path, engine, form):
    model = mil2onnx.load(b.write(tmp_path, m.detector(form)), engine)
    assert_keeps(model, [2, 1, 3])
    assert_keeps(model, [2, 1, 0, 3], iou=1.0)
    assert_keeps(model, [2, 1, 3, 4], least=0.0)
    assert_keeps(model, [], least=0.95)
    assert json.loads(read.load(tmp_path).metadata.user["classes"]) == ["cat", "dog"]


@engines
@pytest.mark.parametrize(
    ("per_class", "bounds", "rows"),
    [(False, (0, -1), [2, 3]), (True, (0, 2), [2, 1]), (False, (0, 1), [2]), (True, (5, 5), [2, 1, 3, -1, -1])],
)
def test_suppression_across_classes_and_with_bounded_rows(tmp_path, engine, per_class, bounds, rows):
    model = mil2onnx.load(b.write(tmp_path, m.detector("package", per_class, bounds)), engine)
    assert_keeps(model, rows)
    assert_keeps(model, [-1] * bounds[0], least=2.0)


@pytest.mark.parametrize("per_class", [False, True])
def test_both_engines_suppress_the_same_random_boxes(tmp_path, per_class):
    b.write(tmp_path, m.detector("package", per_class))
    reference, converted = mil2onnx.load(tmp_path, "reference"), mil2onnx.load(tmp_path)
    random = np.random.default_rng(0)
    for count in (1, 2, 30, 99):
        inputs = {"scores": random.integers(0, 8, (count, 2)) / 8, "boxes": random.random((count, 4)), "iou": 0.2}
        np.testing.assert_equal(converted.predict(inputs), reference.predict(inputs))


def _stage(given, made, dtype="fp16"):
    body = f"tensor<{dtype}, [1]> {made} = add(x = {given}, y = {dtype}(0.25));"
    return program_text(f"tensor<{dtype}, [1]> {given}", body, made)


@engines
def test_a_stage_receives_what_the_last_one_declared(tmp_path, engine):
    b.write(tmp_path, {"model0/model.mil": _stage("x", "h"), "model1/model.mil": _stage("h", "y", "fp32")})
    # 2048.25 is not an fp16 value.
    assert mil2onnx.load(tmp_path, engine).predict({"x": [2048]}) == {"y": [2048.25]}


def test_stages_that_do_not_meet_are_refused(tmp_path):
    whole = b.coremldata(202, b.description({"x": b.array(1)}, {"y": b.array(1)}))
    stages = {"model0/model.mil": _stage("x", "h"), "model1/model.mil": _stage("other", "y")}
    with pytest.raises(InvalidModelError, match="stage 1: 'other' is neither"):
        read.load(b.write(tmp_path, stages | {"coremldata.bin": whole}))


def test_each_function_has_its_own_features(tmp_path):
    program = read.load(b.write(tmp_path, b.package(m.MULTIFUNCTION)))
    assert program.functions["double"].input_features["x"].ranges == ((1, None),)
    assert program.functions["triple"].input_features["x"].enumerated == ((2,), (4,))
    assert mil2onnx.load(tmp_path, "reference").predict({})["y"].tolist() == [21, 21]
    assert mil2onnx.load(tmp_path, "reference", function="double").predict({"x": [4]})["y"].tolist() == [8]


def test_blocks_and_states_in_a_protobuf(tmp_path):
    model = mil2onnx.load(b.write(tmp_path, b.package(m.LOOP)), "reference")
    state = model.make_state()
    assert [model.predict({"x": [x]}, state)["y"].item() for x in (3, 5)] == [12, 22]


def test_enumerated_shapes_keep_the_axes_that_the_program_fixes():
    shapes = '{{"a", {{"x", [1, 3, 4, 6]}}}, {"b", {{"x", [1, 3, 8, 8]}}}}'
    attributes = f'[FlexibleShapeInformation = tuple<tuple<string, string>>((("EnumeratedShapes", {shapes})))] '
    program = read.parse(program_text("tensor<fp16, [1, 1, ?, ?]> x", "", "x", attributes=attributes))
    assert program.functions["main"].input_features["x"].enumerated == ((1, 1, 4, 6), (1, 1, 8, 8))


@engines
def test_expand_with_minus_one_keeps_that_axis(tmp_path, engine):
    body = """
        tensor<int32, [2]> wanted = concat(axis = int32(0), values = (rows, int32(-1)));
        tensor<int32, [2]> reps = real_div(x = wanted, y = tensor<int32, [2]>([1, 2]));
        tensor<fp32, [?, ?]> y = tile(reps = reps, x = x);
    """
    path = write_program(tmp_path, "int32 rows, tensor<fp32, [1, 2]> x", body, "y")
    assert mil2onnx.load(path, engine).predict({"rows": 3, "x": [[1, 2]]})["y"].tolist() == [[1, 2]] * 3
