"""Each kind of layer, on both engines."""

import numpy as np
import pytest

import mil2onnx
from mil2onnx import read
from mil2onnx.mil.check import check_function
from mil2onnx.read import messages
from mil2onnx.read.neural_network.registry import TRANSLATIONS

from .cases import CASES
from .networks import ENGINES, array, check, layer, network, saved

# Their sizes decide a rank, or say how many parameters there are.
_NEED_FIXED_SIZES = ("fillDynamic", "rangeDynamic", "squeeze-all", "loop", "NonMaximumSuppression")
_FLEXIBLE = [case for case in CASES if "x" in case.inputs and not case.name.startswith(_NEED_FIXED_SIZES)]

_DISTRIBUTIONS = {
    "Normal": ({"mean": 3, "stdDev": 2}, 3, 2),
    "Uniform": ({"minVal": -1, "maxVal": 5}, 2, 3**0.5),
    "Bernoulli": ({"prob": 0.2}, 0.2, 0.4),
}
_DRAWS = [f"random{name}{form}" for name in _DISTRIBUTIONS for form in ("Static", "Like", "Dynamic")]


def kinds_in(layers):
    for each in layers:
        (kind,) = each.keys() - {"name", "input", "output"}
        yield kind
        for inner in each[kind].values():
            if isinstance(inner, dict) and "layers" in inner:
                yield from kinds_in(inner["layers"])


def test_every_kind_has_a_translation_and_a_case():
    fields = messages.decode("Layer", b"").DESCRIPTOR.fields
    kinds = {field.name for field in fields if field.number >= 100}
    assert len(kinds) == 158 and kinds == set(TRANSLATIONS)
    tested = {kind for case in CASES for kind in kinds_in(case.layers)} | {*_DRAWS, "categoricalDistribution"}
    assert kinds - tested == {"custom"}  # it is refused: see test_refusals.py


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_values(case, tmp_path):
    path = saved(tmp_path, case.model())
    check_function(read.load(path).functions["main"])
    check(path, case.inputs, case.expected)


@pytest.mark.parametrize("case", _FLEXIBLE, ids=lambda case: case.name)
def test_values_with_flexible_sizes(case, tmp_path):
    check(saved(tmp_path, case.model(flexible=True)), case.inputs, case.expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", _DRAWS)
def test_draws_have_their_mean_and_deviation(kind, engine, tmp_path):
    parameters, mean, deviation = next(row for name, row in _DISTRIBUTIONS.items() if name in kind)
    x = np.array([200, 100]) if kind.endswith("Dynamic") else np.zeros((200, 100))
    if kind.endswith("Static"):
        only = layer(kind, "", seed=1, outputShape=[200, 100], **parameters)
    else:
        only = layer(kind, seed=1, **parameters)
    y = mil2onnx.load(saved(tmp_path, network({"x": array(*x.shape)}, [only])), engine).predict({"x": x})["y"]
    assert y.shape == (200, 100)
    np.testing.assert_allclose([y.mean(), y.std()], [mean, deviation], atol=0.03 * deviation)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("parameters", "x", "shares"),
    [
        ({}, [0.1, 0, 0.9], [0.1, 0, 0.9]),
        ({"isLogits": True, "temperature": 0.5}, np.log([1, 2, 1]), [1 / 6, 4 / 6, 1 / 6]),
    ],
    ids=["probabilities", "logits"],
)
def test_categories_have_their_shares(parameters, x, shares, engine, tmp_path):
    model = network({"x": array(1, 3)}, [layer("categoricalDistribution", seed=1, numSamples=20_000, **parameters)])
    y = mil2onnx.load(saved(tmp_path, model), engine).predict({"x": [x]})["y"]
    assert y.shape == (1, 20_000)
    np.testing.assert_allclose(np.bincount(y[0].astype(int)) / y.size, shares, atol=0.015)
