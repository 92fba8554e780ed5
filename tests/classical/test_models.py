"""Classical models of our own, with values worked out by hand."""

import math
import operator

import numpy as np
import onnxruntime
import pytest

import mil2onnx
from mil2onnx.mil.ops.classical import Test as Branch
from tests.neural_network.networks import ENGINES, array, saved
from tests.read import build as b

from .models import (
    BY_INTEGER,
    BY_STRING,
    DOUBLE,
    INTEGER,
    PRICES,
    SIZES,
    STRING,
    doubles,
    model,
    nodes,
    pipeline,
    regressor,
    vectorizer,
)

NAN = math.nan


def check(folder, described, rows, expected):
    """Both engines give these, and the model verifies."""
    source = saved(folder, described)
    assert mil2onnx.convert(source, folder / "a.onnx").verified
    for loaded in (mil2onnx.load(source, "reference"), mil2onnx.load(folder / "a.onnx")):
        for row, want in zip(rows, expected, strict=True):
            got = loaded.predict(row)
            assert got.keys() == want.keys()
            for name, value in want.items():
                close = value if isinstance(value, str) else pytest.approx(value, rel=1e-12, nan_ok=True)
                assert got[name] == close, (row, name)


@pytest.mark.parametrize("nan_is_true", [0, 1])
@pytest.mark.parametrize(("test", "holds"), enumerate(getattr(operator, name) for name in "le lt ge gt eq ne".split()))
def test_a_branch_tells_neighbouring_doubles_apart(tmp_path, test, holds, nan_is_true):
    time = 1_700_000_000.1
    values = [np.nextafter(time, 0), time, np.nextafter(time, np.inf), -np.inf, NAN]
    expected = [{"y": 1 if (nan_is_true if x != x else holds(x, time)) else 2} for x in values]
    check(tmp_path, regressor(nodes((0, test, time, 1, 2, nan_is_true))), [{"x": x} for x in values], expected)


def test_a_chain_of_equalities_keeps_where_a_nan_goes(tmp_path):
    chain = regressor(nodes((0, Branch.EQUAL, 1, 5, (0, Branch.EQUAL, 2, 5, 7, 1)), 10))
    check(tmp_path, chain, [{"x": x} for x in (1, 2, 3, NAN)], [{"y": y} for y in (15, 15, 17, 15)])


def chain(depth):
    leaves = [
        {"nodeId": 2 * n + 1, "nodeBehavior": 6, "evaluationInfo": [{"evaluationValue": n}]} for n in range(depth)
    ]
    links = [
        {"nodeId": 2 * n, "branchFeatureValue": n, "trueChildNodeId": 2 * n + 1, "falseChildNodeId": 2 * n + 2}
        for n in range(depth)
    ]
    return regressor([*links, *leaves, leaves[0] | {"nodeId": 2 * depth}])


def test_a_very_deep_tree(tmp_path):
    mil2onnx.convert(saved(tmp_path, chain(5000)), tmp_path / "a.onnx", verify=False)
    for loaded in (mil2onnx.load(tmp_path / "a.onnx"), mil2onnx.load(tmp_path / "model.mlmodel", "reference")):
        assert loaded.predict({"x": 4998.5}) == {"y": 4999}


def edited(place, count=5, **fields):
    """Its nodes are the root 0, a leaf 3, a branch 6, and the leaves 9 and 12."""
    listed = nodes((0, Branch.BELOW, 1, 1, (0, Branch.BELOW, 2, 2, 3)))[::-1]
    listed[place] |= fields
    return regressor(listed[:count])


ARRAY = {"x": doubles(2)}
REFUSED = {
    "node 0 of tree 0 is in a cycle": edited(2, count=4, falseChildNodeId=0),
    "node 6 of tree 0 is reached in two ways": edited(2, trueChildNodeId=6),
    "node 6 of tree 0 has a child that is not there": edited(2, trueChildNodeId=7),
    "node 3 of tree 0 is listed twice": edited(3, nodeId=3),
    "tests a column that is not there": edited(0, branchFeatureIndex=1),
    "unknown kind of test": edited(0, nodeBehavior=7),
    "deeper than the limit of 10,000": chain(10_001),
    "Probit": model("glmRegressor", ARRAY, {"y": DOUBLE}, postEvaluationTransform=2),
    "rows of 2 weights": model("glmRegressor", ARRAY, {"y": DOUBLE}, weights=[{"values": [1]}], offset=[0]),
    "'x' is an input, and also an output with other values": model("scaler", ARRAY, ARRAY, scaleValue=[2]),
    "the input 'x' must hold numbers": model("normalizer", {"x": STRING}, {"y": DOUBLE}),
}


@pytest.mark.parametrize("said", REFUSED)
def test_refusal(tmp_path, said):
    with pytest.raises(mil2onnx.Error, match=said) as caught:
        mil2onnx.convert(saved(tmp_path, REFUSED[said]), tmp_path / "a.onnx")
    assert caught.value.hint


def test_a_compiled_form_is_refused_by_name(tmp_path):
    with pytest.raises(mil2onnx.Error, match=r"(?s)compiled TreeEnsembleRegressor.*convert the \.mlmodel"):
        mil2onnx.inspect(b.write(tmp_path, {"coremldata.bin": b.coremldata(302, b"")}))


def test_strings_in_and_labels_out(tmp_path):
    rows = [{"area": 50.1, "town": "Oslo"}, {"area": 80, "town": "Zürich"}, {"area": NAN, "town": "=Rome"}]
    check(tmp_path, PRICES, rows, [{"y": y} for y in (101.5, 203.5, 301.5)])
    large = 1 / (1 + math.exp(-2))
    answer = {"size": "large", "odds": {"-small": 1 - large, "large": large}}
    check(tmp_path, SIZES, [{"area": 60, "town": "Zürich"}, {"area": 70, "town": "Nowhere"}], [answer] * 2)


def test_a_refused_category_is_an_error_everywhere(tmp_path):
    mil2onnx.convert(saved(tmp_path, PRICES), tmp_path / "a.onnx")
    with pytest.raises(mil2onnx.Error, match=r"(?s)category 'Paris' in the input 'town'.*takes 'Oslo'"):
        mil2onnx.load(tmp_path / "a.onnx").predict({"area": 1, "town": "Paris"})
    with pytest.raises(mil2onnx.Error, match="'town' takes strings"):
        mil2onnx.load(tmp_path / "a.onnx").predict({"area": 1, "town": 3})
    with pytest.raises(Exception, match="a category that the model refuses, in the input 'town'"):
        onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"area": np.ones(1), "town": np.array(["Paris"])})
    assert "town: string [1]; only 'Oslo', 'Zürich', '=Rome'" in str(mil2onnx.inspect(tmp_path / "a.onnx"))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_refused_integer_from_an_array_is_named(tmp_path, engine):
    extractor = model("arrayFeatureExtractor", ARRAY, {"code": INTEGER}, extractIndex=[1])
    encoder = model("oneHotEncoder", {"code": INTEGER}, {"y": doubles(2)}, int64Categories={"values": [4, 7]})
    source = saved(tmp_path, pipeline(ARRAY, {"y": doubles(2)}, extractor, encoder))
    assert mil2onnx.load(source, engine).predict({"x": [0, 7]})["y"].tolist() == [0, 1]
    with pytest.raises(mil2onnx.Error, match=r"(?=.*input 'x').*\b123\b"):
        mil2onnx.load(source, engine).predict({"x": [0, 123]})


WORDS = model("dictVectorizer", {"words": BY_STRING}, {"places": BY_INTEGER}, stringToIndex={"values": ["a", "b", "c"]})


def test_dictionaries_in_and_out(tmp_path):
    check(tmp_path, WORDS, [{"words": {"c": 2, "z": 1}}, {"words": {}}], [{"places": {2: 2}}, {"places": {}}])
    sparse = vectorizer({"x": BY_INTEGER}, [3])
    check(tmp_path, sparse, [{"x": {2: 5, 9: 1}}], [{"row": [0, 0, 5]}])
    batched = mil2onnx.load(saved(tmp_path, WORDS), batch="any")
    assert batched.predict({"words": [{"a": 1, "b": 2}, {}]}) == {"places": [{0: 1, 1: 2}, {}]}


def test_an_input_that_no_stage_reads_is_still_taken(tmp_path):
    described = pipeline({"x": DOUBLE, "spare": STRING}, {"y": DOUBLE}, regressor(nodes(4)))
    check(tmp_path, described, [{"x": 0, "spare": "a"}], [{"y": 4}])


STEPS = {
    "scaler": ("scaler", {"shiftValue": [-1e9], "scaleValue": [2, 3]}, [1e9 + 0.25, 1e9 - 1], [0.5, -3]),
    "signed maximum": ("normalizer", {"normType": 0}, [-8, 2], [-4, 1]),
    "l2": ("normalizer", {"normType": 2}, [3, -4], [0.6, -0.8]),
    "zeros": ("normalizer", {"normType": 1}, [0, 0], [0, 0]),
    "a marker of 0": (
        "imputer",
        {"replaceDoubleValue": 0, "imputedDoubleArray": {"values": [5, 6]}},
        [NAN, 0],
        [NAN, 6],
    ),
    "a fill of 0": ("imputer", {"imputedDoubleValue": 0}, [NAN, 1], [0, 1]),
}


@pytest.mark.parametrize("name", STEPS)
def test_step(tmp_path, name):
    kind, fields, x, y = STEPS[name]
    check(tmp_path, model(kind, ARRAY, {"y": doubles(2)}, **fields), [{"x": x}], [{"y": y}])


def test_a_missing_string(tmp_path):
    described = model("imputer", {"x": STRING}, {"y": STRING}, replaceStringValue="", imputedStringValue="none")
    check(tmp_path, described, [{"x": ""}, {"x": "a"}], [{"y": "none"}, {"y": "a"}])


def test_a_kernel_far_from_the_origin(tmp_path):
    vectors = {"vectors": [{"values": [1e9, 0]}, {"values": [1e9 + 1, 1]}]}
    fields = {"kernel": {"rbfKernel": {"gamma": 0.5}}, "coefficients": {"values": [2, 3]}, "rho": 1}
    described = model("supportVectorRegressor", ARRAY, {"y": DOUBLE}, denseSupportVectors=vectors, **fields)
    check(tmp_path, described, [{"x": [1e9, 0]}], [{"y": 2 + 3 / math.e - 1}])


def test_neighbours_by_their_distance(tmp_path):
    index = {"floatSamples": [{"values": [x]} for x in (0, 1, 3, 50)]}
    fields = {"stringClassLabels": {"values": list("abbc")}, "numberOfNeighbors": {"defaultValue": 3}}
    outputs = {"label": STRING, "odds": BY_STRING}
    described = model(
        "kNearestNeighborsClassifier",
        {"x": array(1)},
        outputs,
        nearestNeighborsIndex=index,
        inverseDistanceWeighting={},
        **fields,
    )
    expected = [
        {"label": "b", "odds": {"a": 1 / 9, "b": 8 / 9, "c": 0}},
        {"label": "a", "odds": {"a": 1, "b": 0, "c": 0}},
    ]
    check(tmp_path, described, [{"x": [2]}, {"x": [0]}], expected)
    assert "1 over the squared distance" in str(mil2onnx.inspect(tmp_path / "model.mlmodel"))


@pytest.mark.parametrize(
    "flags", [{"batch": "any"}, {"batch": 3}, {"destination": "phone"}, {"destination": "gpu"}, {"optimize": False}]
)
def test_no_flag_narrows_the_doubles(tmp_path, flags):
    report = mil2onnx.convert(saved(tmp_path, PRICES), tmp_path / "a.onnx", **flags)
    assert report.verified and report.signature.inputs[0].type.dtype == "fp64"
    assert mil2onnx.verify(tmp_path / "model.mlmodel", tmp_path / "a.onnx").verified
    rows = {"area": [50.1, np.nextafter(50.1, 60), 90], "town": ["Oslo"] * 3}
    if "batch" in flags:
        assert mil2onnx.load(tmp_path / "a.onnx").predict(rows)["y"].tolist() == [101.5, 102.5, 103.5]
