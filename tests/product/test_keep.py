"""`--keep`."""

import json

import numpy as np
import onnx
import pytest

import mil2onnx
from tests.guides import standins
from tests.read import build as b
from tests.read import models
from tests.support import SAMPLES, node_counts, write_program

PAIR = "tensor<fp32, [2]>"
BODY = f"""
    {PAIR} doubled = add(x = x, y = x);
    {PAIR} shifted = add(x = doubled, y = fp32(1));
    {PAIR} first = relu(x = shifted);
    {PAIR} second = exp(x = shifted);
"""
X = {"x": np.float32([-2, 3])}


@pytest.fixture
def source(tmp_path):
    return write_program(tmp_path, f"{PAIR} x", BODY, "first, second")


def listed(outputs):
    return [(name, array.tolist()) for name, array in outputs.items()]


def test_outputs_and_inner_values_in_the_order_given(source, run):
    assert run("convert", source, "out.onnx", "--keep", "first", "--keep", "doubled", "--keep", "first")[0] == 0
    assert [output.name for output in onnx.load("out.onnx").graph.output] == ["first", "doubled"]
    assert not node_counts("out.onnx")["Exp"]
    assert listed(mil2onnx.load("out.onnx").predict(X)) == [("first", [0, 7]), ("doubled", [-4, 6])]

    report = mil2onnx.verify(source, "out.onnx")
    assert report.verified and report.options.keep == ("first", "doubled")
    np.savez("in.npz", **X)
    for path, flags in (("out.onnx", ()), (source, ("--keep", "doubled"))):
        assert run("run", path, "--inputs", "in.npz", "--outputs", "out.npz", *flags)[0] == 0
        assert np.load("out.npz")["doubled"].tolist() == [-4, 6]


@pytest.mark.parametrize("engine", ["reference", "cpu"])
def test_load_takes_one_name(source, engine):
    assert listed(mil2onnx.load(source, engine, keep="shifted").predict(X)) == [("shifted", [-3, 7])]


def test_a_value_that_the_passes_would_fuse_or_transpose(tmp_path):
    source = SAMPLES / "neural_engine.mlmodelc"
    ops = [op for op in mil2onnx.read.load(source).functions["main"].body.ops if op.kind in ("conv", "softmax", "sub")]
    names = [op.name for op in ops[::3]]
    report = mil2onnx.convert(source, tmp_path / "out.onnx", keep=names)
    assert report.verified
    assert [str(port.type) for port in report.signature.outputs] == [str(op.output.type) for op in ops[::3]]


def test_what_is_left_out_need_not_convert(tmp_path):
    source = write_program(tmp_path, f"{PAIR} x", f"{BODY} {PAIR} y = mystery(x = first);", "y")
    assert mil2onnx.convert(source, tmp_path / "out.onnx", keep=["first"]).verified
    with pytest.raises(mil2onnx.UnsupportedError, match="mystery"):
        mil2onnx.convert(source, tmp_path / "out.onnx", keep=["y"])


def test_states_stay(tmp_path):
    source = SAMPLES / "blockwise.mlmodelc"
    first = next(op for op in mil2onnx.read.load(source).functions["main"].body.ops if op.kind == "gather")
    report = mil2onnx.convert(source, tmp_path / "out.onnx", keep=first.name)
    assert report.verified and report.signature.states == mil2onnx.load(source, "reference").signature.states


def test_a_classifier_without_its_strings(tmp_path):
    source, model = b.write(tmp_path / "Classifier.mlpackage", standins.classifier()), tmp_path / "out.onnx"
    assert mil2onnx.convert(source, model, keep="classLabel_probs").verified
    proto = onnx.load(model)
    assert onnx.TensorProto.STRING not in {tensor.data_type for tensor in proto.graph.initializer}
    whole = mil2onnx.load(source, "reference")
    about = json.loads(next(entry.value for entry in proto.metadata_props if entry.key == "mil2onnx"))
    assert about["classifier"]["labels"] == list(whole.signature.classifier.labels)
    inputs = {"image": np.full(whole.signature.inputs[0].default_shape, 100)}
    probabilities = whole.predict(inputs)["classLabel_probs"]
    assert mil2onnx.load(model).predict(inputs) == {"classLabel_probs": pytest.approx(probabilities, rel=1e-4)}
    assert list(mil2onnx.load(source, keep="classLabel").predict(inputs)) == ["classLabel"]


def test_half_a_detector_has_no_boxes(tmp_path):
    source = b.write(tmp_path / "Detector.mlpackage", models.detector("package"))
    detector = mil2onnx.load(source, "reference").signature.detector
    names = [detector.coordinates_output, detector.confidence_output]
    assert mil2onnx.load(source, "reference", keep=names).signature.detector == detector
    assert mil2onnx.load(source, "reference", keep=names[:1]).signature.detector is None


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("dubbled", "computes no value of that name.*the outputs are y; .*similar name are doubled"),
        ("x", "it is an input or a state"),
        ("within", "only inside a branch or a loop"),
        ("items", "it is list.*which an output cannot be"),
    ],
)
def test_refusals(tmp_path, refused, name, message):
    body = f"""{BODY}
        list<{PAIR}, 1> items = make_list(init_length = int32(1), elem_shape = (int32(2)), dtype = string("fp32"));
        {PAIR} y = cond(pred = p) {{ {PAIR} within = abs(x = first); }} -> (within) {{ }} -> (second);
    """
    source = write_program(tmp_path, f"bool p, {PAIR} x", body, "y")
    refused("convert", source, "out.onnx", "--keep", name, match=f"cannot keep '{name}': .*{message}")


@pytest.mark.parametrize("keep", [[], [1], 5])
def test_keep_must_be_names(source, keep):
    with pytest.raises(mil2onnx.UsageError, match="keep cannot be"):
        mil2onnx.load(source, keep=keep)


def test_with_a_batch_and_an_older_opset(tmp_path):
    source, model = b.write(tmp_path / "Classifier.mlpackage", standins.classifier()), tmp_path / "out.onnx"
    report = mil2onnx.convert(source, model, keep="classLabel_probs", batch="any", opset=13)
    assert report.verified and [port.type.shape[0] for port in report.signature.outputs] == [None]
