"""Published compiled networks, and the sources that some of them were compiled from."""

import numpy as np
import pytest

import mil2onnx
from mil2onnx import read
from tests.neural_network.networks import ENGINES
from tests.neural_network.test_published import published
from tests.support import SHARED, needs_shared

pytestmark = needs_shared

FOLDER = SHARED / "corpus/compiled"
TWINS = sorted(path.parent for path in FOLDER.glob("*/twin.mlmodel"))


@pytest.mark.parametrize("source", sorted(FOLDER.glob("*/model.mlmodelc")), ids=lambda path: path.parent.name)
def test_each_shape_is_the_recorded_one(source):
    assert not any("shape file" in meaning for meaning in read.load(source, allow_missing_weights=True).unproven)


@pytest.mark.parametrize("case", TWINS, ids=lambda path: path.name)
def test_a_twin_has_the_signature_and_the_size_of_its_source(case, tmp_path):
    ours, theirs = (
        mil2onnx.convert(case / name, tmp_path / "a.onnx", verify=False) for name in ("model.mlmodelc", "twin.mlmodel")
    )
    assert [port.type.shape for port in ours.signature.outputs] == [
        port.type.shape for port in theirs.signature.outputs
    ]
    assert ours.model_bytes <= 1.1 * theirs.model_bytes + 20_000
    assert not any("no known source" in note for note in ours.notes)


@pytest.mark.parametrize(
    ("compiled", "source", "kinds"),
    [
        ("squeezenet_weightless", "squeezenet_lut8", {"max_pool", "reduce_mean"}),
        ("deeplabv3_weightless", "deeplabv3_lut8", {"avg_pool", "resize_bilinear", "reduce_argmax"}),
    ],
)
def test_layers_without_weights_are_those_of_a_source_with_the_same_graph(compiled, source, kinds):
    """The sources have other weights, which these layers do not depend on."""

    def layers(path):
        ops = read.load(path, allow_missing_weights=True).functions["main"].body.ops
        changing = [op for op in ops if op.kind in kinds and op.output.shape != op["x"].shape]
        return [(op.kind, op.output.shape, op.settings) for op in changing]

    ours = layers(FOLDER / compiled / "model.mlmodelc")
    assert ours == layers(published(source)) and {kind for kind, *_ in ours} == kinds


@pytest.mark.parametrize("engine", ENGINES)
def test_praise_and_scorn(engine):
    model = mil2onnx.load(FOLDER / "sentiment_lstm/model.mlmodelc", engine)
    reviews = [1, 14, 20, 16, 87, 321, 118, 119, 389, 87, 321], [1, 14, 20, 16, 78, 249, 373, 357, 437, 78, 249]
    praise, scorn = (
        model.predict({"words": np.reshape([0] * 189 + words, (200, 1, 1))})["sentiment"] for words in reviews
    )
    assert praise.item() > 0.99 and scorn.item() < 0.01


def test_a_network_from_an_sdk_converts(tmp_path):
    assert mil2onnx.convert(SHARED / "corpus/not_programs/espresso/FindFour.mlmodelc", tmp_path / "a.onnx").verified
