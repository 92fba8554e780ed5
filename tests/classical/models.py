"""Writes classical models from dictionaries."""

from mil2onnx.mil.ops.classical import Test
from tests.neural_network.networks import array, description

DOUBLE, INTEGER, STRING = ({kind: {}} for kind in ("double", "int64", "string"))
BY_STRING, BY_INTEGER = ({"dictionary": key} for key in (STRING, INTEGER))


def doubles(*shape):
    return array(*shape, dtype="float64")


def model(kind, inputs, outputs, /, **fields):
    return {"version": 1, "description": description(inputs, outputs), kind: fields}


def pipeline(inputs, outputs, *stages):
    return model("pipeline", inputs, outputs, models=stages)


def vectorizer(inputs, sizes, name="row"):
    columns = [{"inputColumn": column, "inputDimensions": size} for column, size in zip(inputs, sizes, strict=True)]
    return model("featureVectorizer", inputs, {name: doubles(sum(sizes))}, inputList=columns)


def nodes(*trees):
    """A tree is a leaf's amounts, or (column, test, threshold, true tree, false tree), and last 1 if NaN is true."""
    listed = []

    def add(tree_id, tree):
        node = {"treeId": tree_id, "nodeId": 3 * len(listed), "nodeBehavior": Test.LEAF}
        listed.append(node)
        if isinstance(tree, tuple):
            column, test, threshold, if_true, if_false, *nan_is_true = tree
            node |= {"branchFeatureIndex": column, "nodeBehavior": test, "branchFeatureValue": threshold}
            node |= {"trueChildNodeId": add(tree_id, if_true), "falseChildNodeId": add(tree_id, if_false)}
            node["missingValueTracksTrueChild"] = any(nan_is_true)
        else:
            amounts = enumerate(tree if isinstance(tree, list) else [tree])
            node["evaluationInfo"] = [
                {"evaluationIndex": place, "evaluationValue": amount} for place, amount in amounts
            ]
        return node["nodeId"]

    for number, tree in enumerate(trees):
        add(number, tree)
    return listed[::-1]


def regressor(listed, inputs=None, **ensemble):
    trees = {"nodes": listed, "numPredictionDimensions": 1} | ensemble
    return model("treeEnsembleRegressor", inputs or {"x": DOUBLE}, {"y": DOUBLE}, treeEnsemble=trees)


def with_towns(last, *, refuses):
    """`last` takes `row`: the area, and then a column for each of three towns."""
    inputs = {"area": DOUBLE, "town": STRING}
    categories = {"stringCategories": {"values": ["Oslo", "Zürich", "=Rome"]}, "handleUnknown": int(not refuses)}
    encoder = model("oneHotEncoder", {"town": STRING}, {"town": BY_INTEGER}, **categories)
    outputs = {feature["name"]: feature["type"] for feature in last["description"]["outputs"]}
    return pipeline(inputs, outputs, encoder, vectorizer({"area": DOUBLE, "town": BY_INTEGER}, [1, 3]), last)


ROW = {"row": doubles(4)}
_BY_TOWN = (1, Test.EQUAL, 1, 100, (2, Test.BELOW, 0.5, (3, Test.ABOVE, 0, 300, 400), 200))
PRICES = with_towns(
    regressor(
        nodes((0, Test.AT_MOST, 50.1, 1, (0, Test.BELOW, 80, 2, 3), 1), _BY_TOWN), ROW, basePredictionValue=[0.5]
    ),
    refuses=True,
)
SIZES = with_towns(
    model(
        "glmClassifier",
        ROW,
        {"size": STRING, "odds": BY_STRING},
        weights=[{"values": [0.1, 0, 1, -1]}],
        offset=[-5],
        stringClassLabels={"values": ["-small", "large"]},
    ),
    refuses=False,
)
