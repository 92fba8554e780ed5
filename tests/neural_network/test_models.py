"""Whole models: their inputs and outputs, classifiers, sequences and pipelines."""

import numpy as np
import onnx
import pytest

import mil2onnx

from ..read import build
from ..support import node_counts
from .cases.case import counting, wave
from .cases.recurrent import SIZES, TANH
from .networks import (
    BGR,
    ENGINES,
    GRAY,
    RGB,
    array,
    check,
    constant,
    description,
    encoded,
    image,
    layer,
    network,
    saved,
)

DOUBLED = layer("multiply", alpha=2)
DICTIONARY = {"dictionary": {}}


def types(path):
    signature = mil2onnx.load(path, "reference").signature
    return {port.name: (port.type.dtype, *port.type.shape) for port in (*signature.inputs, *signature.outputs)}


def converted(path, **options):
    out = path.with_suffix(".onnx")
    assert mil2onnx.convert(path, out, **options).verified
    onnx.checker.check_model(out, full_check=True)
    return out


# Arrays


def test_a_vector_runs_along_the_channels_and_keeps_its_declared_type(tmp_path):
    vector = array(3, dtype="float64")
    path = saved(tmp_path, network({"x": vector}, [layer("softmax")], {"y": vector}, exact=False))
    check(path, {"x": np.log([1, 2, 5])}, {"y": [1 / 8, 2 / 8, 5 / 8]})
    assert types(path) == {"x": ("fp64", 3), "y": ("fp64", 3)}
    assert mil2onnx.load(converted(path, io="fp32")).predict({"x": [1, 2, 3]})["y"].dtype == np.float32
    assert mil2onnx.inspect(path).kind == "NeuralNetwork"


@pytest.mark.parametrize(
    ("declared", "shape"),
    [((), (1, 1, 1, 2, 3)), ((1, 2, 3), (1, 2, 3)), ((2, 3), (2, 3)), ((6,), (6,)), ((1, 9, 9), (1, 2, 3))],
    ids=["undeclared", "as computed", "rank 2", "flat", "stale"],
)
def test_an_output_of_rank_5_gets_its_declared_shape(declared, shape, tmp_path):
    path = saved(tmp_path, network({"x": array(1, 2, 3)}, [DOUBLED], {"y": array(*declared)}, exact=False))
    check(path, {"x": counting(1, 2, 3)}, {"y": 2 * counting(*shape)})


@pytest.mark.parametrize("shape", [(3,), (1, 3), (1, 1, 3), (3, 1, 1), (1, 1, 3, 1, 1)], ids=str)
def test_predict_takes_the_undeclared_axes_or_not(shape, tmp_path):
    path = saved(tmp_path, network({"x": array(3)}, [DOUBLED], {"y": array(3)}, exact=False))
    check(path, {"x": counting(*shape)}, {"y": [0, 2, 4]})


@pytest.mark.parametrize(("exact", "shape"), [(True, (1, 1, 2, 3)), (False, (3, 2)), (False, (2, 1, 2, 3))])
def test_predict_refuses_any_other_shape(exact, shape, tmp_path):
    model = mil2onnx.load(saved(tmp_path, network({"x": array(1, 2, 3)}, [DOUBLED], exact=exact)), "reference")
    with pytest.raises(mil2onnx.Error, match="the input 'x' cannot have shape"):
        model.predict({"x": np.zeros(shape)})


def test_flexible_sizes_include_the_default(tmp_path):
    inputs = {"x": array(2, 3, shapes=[(2, 5)]), "a": array(1, ranges=[(1, 8)])}
    path = saved(tmp_path, network(inputs, [layer("add", "x a")]))
    assert types(path) == {"x": ("fp32", 2, None), "a": ("fp32", None), "y": ("fp32", 2, None)}
    for width in (3, 5):
        check(path, {"x": counting(2, width), "a": np.ones(width)}, {"y": counting(2, width) + 1})
    assert mil2onnx.load(converted(path, shape={"x": (2, 5), "a": (5,)})).signature.outputs[0].type.shape == (2, 5)


def test_integers_stay_exact_beyond_fp32(tmp_path):
    layers = [layer("expandDims", "x", "row", axes=[0]), layer("add", "row", alpha=1)]
    path = saved(tmp_path, network({"x": array(1, dtype="int32")}, layers, {"y": array(dtype="int32")}))
    assert mil2onnx.load(path, precision="fp16").predict({"x": [2**24 + 2]})["y"].tolist() == [[2**24 + 3]]


def test_one_blob_can_be_several_outputs_and_an_input_can_be_one(tmp_path):
    layers = [DOUBLED, layer("transpose", "y", "same", axes=[0]), constant("c", [7]), layer("copy", "x", "x")]
    path = saved(tmp_path, network({"x": array(2)}, layers, "y same c x"))
    check(path, {"x": [1, 2]}, {"y": [2, 4], "same": [2, 4], "c": [7], "x": [1, 2]})
    converted(path)


# Images


@pytest.mark.parametrize("name", ["x", ""])
@pytest.mark.parametrize(("colorspace", "biases"), [(RGB, [1, 2, 3]), (BGR, [3, 2, 1]), (GRAY, [4])])
def test_the_scaler_goes_by_colour(colorspace, biases, name, tmp_path):
    scaler = {"channelScale": 0.5, "redBias": 1, "greenBias": 2, "blueBias": 3, "grayBias": 4}
    steps = [{"featureName": name, "scaler": scaler}, {"featureName": "another", "scaler": {"channelScale": 9}}]
    picture = image(2, 2, colorspace)
    path = saved(tmp_path, network({"x": picture}, [DOUBLED], {"y": picture}, exact=False, preprocessing=steps))
    x = counting(1, len(biases), 2, 2)
    check(path, {"x": x}, {"y": x + 2 * np.reshape(biases, (-1, 1, 1))})
    assert mil2onnx.load(path).signature.outputs[0].feature.image is not None


def test_a_mean_image_is_subtracted(tmp_path):
    mean = wave(1, 3, 2, 2)
    steps = [{"featureName": "x", "meanImage": {"meanImage": [mean.astype("<f4").tobytes()]}}]
    path = saved(tmp_path, network({"x": image(2, 2)}, [layer("copy")], preprocessing=steps))
    check(path, {"x": counting(1, 3, 2, 2)}, {"y": counting(1, 3, 2, 2) - mean})


@pytest.mark.parametrize(("mapping", "shape"), [(0, [1, 1, 3, 2, 4]), (1, [1, 3, 2, 4])])
def test_layers_of_any_rank_see_the_mapped_image(mapping, shape, tmp_path):
    layers = [layer("activation", "x", "positive", ReLU={}), layer("getShape", "positive")]
    path = saved(tmp_path, network({"x": image(2, 4)}, layers, imageInputShapeMapping=mapping))
    check(path, {"x": np.zeros((1, 3, 2, 4))}, {"y": shape})


def convolutional(picture):
    kernels = {"outputChannels": 3, "kernelChannels": 3, "same": {}, "weights": wave(3, 3, 3, 3)}
    layers = [
        layer("convolution", "x", "first", **kernels),
        layer("activation", "first", "relu", ReLU={}),
        layer("activation", "relu", "negated", linear={"alpha": -1}),
        layer("unary", "negated", "capped", type=7, alpha=-6),
        layer("activation", "capped", "relu6", linear={"alpha": -1}),
        layer("pooling", "relu6", "pooled", kernelSize=[2, 2], stride=[2, 2], valid={}),
        layer("upsample", "pooled", "upsampled", scalingFactor=[2, 2]),
        layer("add", "upsampled x", "sum"),
        layer("convolution", "sum", "y", **kernels),
    ]
    return network({"x": picture}, layers, {"y": picture}, exact=False)


def test_the_undeclared_axes_cost_nothing_between_layers(tmp_path):
    out = converted(saved(tmp_path, convolutional(image(8, 8))))
    assert node_counts(out) == {"Conv": 2, "Clip": 2, "MaxPool": 1, "Resize": 1, "Add": 1}  # one bounds the pixels
    names = {name for node in onnx.load(out).graph.node for name in node.output}
    assert names >= {"first", "relu6", "pooled", "upsampled", "sum", "y"}


def test_a_flexible_image(tmp_path):
    sizes = {"sizes": [{"height": 4, "width": 6}]}
    path = saved(tmp_path, convolutional(image(8, 8, enumerated=sizes)))
    model = mil2onnx.load(converted(path))
    for shape in [(1, 3, 8, 8), (1, 3, 4, 6)]:
        assert model.predict({"x": np.zeros(shape)})["y"].shape == shape


# Classifiers and regressors


def classifier(layers, outputs=(), inputs=None, **fields):
    outputs = {"scores": DICTIONARY, "label": {}, **dict(outputs)}
    described = {"label": "label", "scores": "scores"}
    inputs = inputs or {"x": array(3)}
    return network(inputs, layers, outputs, exact=False, kind="neuralNetworkClassifier", described=described, **fields)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("blob", "fields"),
    [
        ("scores", {"stringClassLabels": {"values": ["a", "b", "c"]}}),
        ("last", {"int64ClassLabels": {"values": [7, 8, 9]}}),
        ("named", {"int64ClassLabels": {"values": [7, 8, 9]}, "labelProbabilityLayerName": "named"}),
    ],
)
def test_a_classifier_finds_its_probabilities(blob, fields, engine, tmp_path):
    layers = [layer("softmax", "x", blob), layer("multiply", "x", "other", alpha=-1)]
    model = classifier(layers[::-1] if blob == "last" else layers, {"other": array(3)}, **fields)
    outputs = mil2onnx.load(saved(tmp_path, model), engine).predict({"x": np.log([1, 5, 2])})
    labels = next(iter(fields.values()))["values"]
    assert list(outputs) == ["scores", "label", "other"] and outputs["label"] == labels[1]
    assert outputs["scores"] == pytest.approx(dict(zip(labels, [1 / 8, 5 / 8, 2 / 8], strict=True)))


def test_a_regressor_gives_its_number(tmp_path):
    product = layer("innerProduct", inputChannels=2, outputChannels=1, weights=np.array([[2, 3]]))
    model = network({"x": array(2)}, [product], {"y": {"double": {}}}, exact=False, kind="neuralNetworkRegressor")
    check(saved(tmp_path, model), {"x": [1, 10]}, {"y": [32]})


# Sequences


def summing(inputs="x h", outputs="y h_out", **parameters):
    """A recurrent layer that adds up its steps."""
    identity = {"weightMatrix": np.eye(2), "recursionMatrix": np.eye(2), "activation": {"linear": {}}}
    return layer("simpleRecurrent", inputs, outputs, **SIZES, **identity | parameters)


def running_sum():
    inputs = {"x": array(2), "h": array(2, optional=True)}
    return network(inputs, [summing(sequenceOutput=True)], {"y": array(2), "h_out": array(2)}, exact=False)


def test_a_recurrent_input_gets_a_free_sequence_axis(tmp_path):
    path, steps = saved(tmp_path, running_sum()), counting(4, 1, 2)
    assert types(path) == {"x": ("fp32", None, 1, 2), "h": ("fp32", 2), "y": ("fp32", None, 1, 2), "h_out": ("fp32", 2)}
    for x in (steps, steps[:, 0], steps[..., None, None]):
        check(path, {"x": x}, {"y": steps.cumsum(0), "h_out": [12, 16]})
    check(path, {"x": [1, 2], "h": [10, 20]}, {"y": [11, 22], "h_out": [11, 22]})
    assert mil2onnx.load(converted(path)).predict({"x": [1, 2]})["y"].shape == (2,)


def along_the_sequence(pool, width):
    """As Keras writes Conv1D, MaxPooling1D, Flatten and Dense."""
    kernels = {"outputChannels": 1, "kernelChannels": 2, "kernelSize": [1, 3], "valid": {}, "weights": np.ones(6)}
    layers = [
        layer("permute", "x", "row", axis=[3, 1, 2, 0]),
        layer("convolution", "row", "windows", **kernels),
        layer("pooling", "windows", "pooled", valid={}, **pool),
        layer("innerProduct", "pooled", inputChannels=width, outputChannels=1, weights=np.ones(width)),
    ]
    return network({"x": array(2)}, layers, {"y": array(1)}, exact=False)


@pytest.mark.parametrize(
    ("pool", "width", "lengths"),
    [
        ({"globalPooling": True}, 1, (3, None)),
        ({"kernelSize": [1, 1]}, 48, (50, 50)),
        ({"kernelSize": [1, 4], "stride": [1, 4]}, 12, (50, 53)),
    ],
)
def test_the_layers_decide_the_lengths_of_a_sequence(pool, width, lengths, tmp_path):
    path = saved(tmp_path, along_the_sequence(pool, width))
    (port,) = mil2onnx.load(converted(path)).signature.inputs
    assert (port.feature.ranges or [(port.type.shape[0],) * 2])[0] == lengths
    check(path, {"x": np.ones((50, 1, 2))}, {"y": [6 * width]})


def test_an_input_that_a_reshape_turns_into_the_sequence_stays_as_declared(tmp_path):
    layers = [layer("reshape", "x", "steps", targetShape=[3, 2, 1, 1]), summing("steps", "y")]
    path = saved(tmp_path, network({"x": array(6)}, layers, {"y": array(2)}, exact=False))
    assert types(path)["x"] == ("fp32", 6)
    check(path, {"x": counting(6)}, {"y": [6, 9]})


@pytest.mark.parametrize(("every_step", "shape"), [(False, (None, 1, 2)), (True, (2,))])
def test_a_classifier_takes_a_sequence_if_it_gives_one_answer_for_it(every_step, shape, tmp_path):
    layers = [summing("x", "scores", sequenceOutput=every_step, activation=TANH)]
    path = saved(tmp_path, classifier(layers, inputs={"x": array(2)}, int64ClassLabels={"values": [0, 1]}))
    assert types(path)["x"] == ("fp32", *shape)


# Containers


def pipeline(inputs, outputs, *stages):
    return {"description": description(inputs, outputs), "pipeline": {"models": stages}}


def test_a_package_can_hold_a_network(tmp_path):
    package = build.write(tmp_path, build.package(encoded(network({"x": array(1)}, [DOUBLED]))))
    check(package, {"x": [4]}, {"y": [8]})


def test_a_stage_can_feed_a_sequence_model(tmp_path):
    first = network({"a": array(2)}, [layer("multiply", "a", "x", alpha=2)], {"x": array(2)}, exact=False)
    inputs = {"a": array(2), "h": array(2, optional=True)}
    path = saved(tmp_path, pipeline(inputs, {"h_out": array(2)}, first, running_sum()))
    check(path, {"a": [1, 2], "h": [10, 10]}, {"h_out": [12, 14]})


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_detector_ends_in_suppression(is_declared, tmp_path):
    layers = [
        layer("slice", "x", "scores", startIndex=0, endIndex=2, stride=1, axis=1),
        layer("slice", "x", "boxes", startIndex=2, endIndex=6, stride=1, axis=1),
    ]
    tables = {"scores": array(3, 2), "boxes": array(3, 4)} if is_declared else "scores boxes"
    inputs = {"x": array(3, 6, 1)}
    names = {
        "confidenceInput": "scores",
        "coordinatesInput": "boxes",
        "confidenceOutput": "c",
        "coordinatesOutput": "b",
    }
    stage = {"description": description({}, "c b"), "nonMaximumSuppression": {"iouThreshold": 0.5, **names}}
    path = saved(tmp_path, pipeline(inputs, "c b", network(inputs, layers, tables, exact=False), stage))
    x = np.array([[0.5, 0, 2, 2, 4, 2], [0, 0.75, 3, 2, 4, 2], [0.25, 0, 9, 9, 1, 1]])
    check(path, {"x": x[..., None]}, {"c": x[1:, :2], "b": x[1:, 2:]})
