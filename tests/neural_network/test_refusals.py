"""Each refusal says where and what."""

import numpy as np
import pytest

import mil2onnx
from mil2onnx import read
from mil2onnx.errors import InvalidModelError, UnsupportedError

from ..support import SHARED, needs_shared
from .cases.control import branch, loop, update
from .cases.recurrent import SIZES
from .networks import array, constant, floats, image, layer, network, saved

X = {"x": array(1, 2, 3, 3)}
SWISH = layer("custom", "x", "swished", className="Swish")


def product(weights):
    return layer("innerProduct", inputChannels=18, outputChannels=2, weights=weights)


def quantized(bits, **scheme):
    return product({"rawValue": bytes(36), "quantization": {"numberOfBits": bits, **scheme}})


DAMAGED = {
    "no input and no earlier layer gives 'z'": layer("copy", "z"),
    "a copy layer cannot take 2 inputs": layer("copy", "x x"),
    "is of no known kind": {"name": "to y", "input": ["x"], "output": ["y"]},
    "the weight is a tensor<fp32, .2, 18.> of 144 bytes, but the layer holds 140": product(floats(np.ones(35))),
    "cannot be quantised to 9 bits": quantized(9),
    "the table of the weight needs 256 entries, but has 2": quantized(
        8, lookupTableQuantization={"floatValue": [0, 1]}
    ),
    "cannot have 3 scales": quantized(8, linearQuantization={"scale": [1, 2, 3]}),
    "each row of the product needs 5 elements, but gets 18": layer("innerProduct", inputChannels=5),
    "the function 11 is unknown": layer("unary", type=11),
    "has no axis 4": layer("reduceSum", axes=[4]),
    "has a window of 5, larger than its padded input": layer("pooling", kernelSize=[5, 5]),
    "gives the negative size": layer("crop", cropAmounts={"borderAmounts": [{"startEdgeSize": 4}, {}]}),
    "stands outside the body of any loop": layer("loopBreak", "", "y"),
    "row does not fit": layer("scatterND", "x x row"),
    "the step is 0": layer("rangeStatic", "", endValue=1),
}


@pytest.mark.parametrize("problem", DAMAGED)
def test_a_damaged_layer_is_named(problem, tmp_path):
    with pytest.raises(InvalidModelError, match=problem) as caught:
        read.load(saved(tmp_path, network(X | {"row": array(3)}, [DAMAGED[problem]])))
    assert "'to y'" in str(caught.value) and caught.value.hint


def nested(depth, wrap):
    layers = update("y", "concatND", "y y")
    for _ in range(depth):
        layers = wrap(layers)
    return network({"x": array(1)}, [layer("copy"), *layers])


def in_a_loop(layers):
    """Each level starts again from a fixed shape, and so doubles the translations of the levels within."""
    return [layer("copy", "x", "y"), loop(layers, maxLoopIterations=2)]


SCALED_TANH = {"scaledTanh": {"alpha": 3, "beta": 2}}
UNSUPPORTED = {
    "'y' has rank 1 on one path and rank 2 on another": network(
        {"x": array(1)}, [branch("x", [layer("copy")], [layer("expandDims", axes=[0])])]
    ),
    "its length is unknown until run time": network({"x": array(2, ranges=[(1, 5)])}, [layer("fillDynamic")]),
    "the axes that this slice squeezes are unknown": network({"x": array(1)}, [layer("sliceDynamic", "x x x x x x x")]),
    "cannot have the activation scaledTanh with alpha 3": network(
        {"x": array(1, 1, 2, 1, 1)},
        [layer("simpleRecurrent", activation=SCALED_TANH, weightMatrix=np.eye(2), recursionMatrix=np.eye(2), **SIZES)],
    ),
    "'x' is neither an image nor an array with a shape": network({"x": array()}, [layer("copy")]),
    "'x' is an input, and also an output with other values": network(X, update("x", "sin", "x"), "x"),
    "is too large": network(X, [layer("fillStatic", "", targetShape=[2**20, 2**20])]),
    "nested loops take too long": nested(12, in_a_loop),
    "layer 'to swished': this is a custom layer, whose code is the app's class Swish": network(
        X, [SWISH, layer("transpose", "swished", axes=[1, 0])]
    ),
}


@pytest.mark.parametrize("problem", UNSUPPORTED)
def test_what_cannot_be_converted_is_refused(problem, tmp_path):
    with pytest.raises(UnsupportedError, match=problem) as caught:
        read.load(saved(tmp_path, UNSUPPORTED[problem]))
    assert caught.value.where.startswith("model.mlmodel") and caught.value.hint


@pytest.mark.parametrize("depth", [33, 60])
def test_deep_nesting_is_not_called_damage(tmp_path, depth):
    with pytest.raises(UnsupportedError, match=r"(?s)nests too deeply.*fewer levels"):
        read.load(saved(tmp_path, nested(depth, lambda layers: [branch("x", layers, [layer("copy")])])))


def test_a_mean_image_of_another_size_is_refused(tmp_path):
    steps = [{"meanImage": {"meanImage": [bytes(12)]}}]
    with pytest.raises(InvalidModelError, match="the mean image has 3 elements"):
        read.load(saved(tmp_path, network({"x": image(2, 2)}, [layer("copy")], preprocessing=steps)))


def test_a_custom_layer_is_listed_and_refused_by_its_class(tmp_path):
    path = saved(tmp_path, network(X, [SWISH, constant("one", 1), layer("addBroadcastable", "swished one")]))
    where = "model.mlmodel: layer 'to swished'"
    assert mil2onnx.inspect(path).unsupported == [{"op": "custom layer Swish", "count": 1, "where": where}]
    with pytest.raises(UnsupportedError, match=f"custom layer Swish, first at {where}"):
        mil2onnx.convert(path, tmp_path / "model.onnx")


@needs_shared
@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("createml_pipeline/NSFW.mlmodel", "(?s)VisionFeaturePrint.*in Apple's operating systems"),
        ("text_classifier/TeemojiClassifier.mlmodelc", "(?s)TextClassifier.*in Apple's operating systems"),
    ],
)
def test_published_models_of_other_kinds(path, said):
    with pytest.raises(UnsupportedError, match=said):
        read.load(SHARED / "corpus/not_programs" / path)
