"""A random forest: its speed against skl2onnx's conversion, and how the time to convert it grows."""

import time

import numpy as np

import mil2onnx
from mil2onnx.mil.ops.classical import Test
from mil2onnx.read import messages

from .race import race, ratio

_TREES, _DEPTH, _COLUMNS, _ROWS = 500, 10, 20, 10_000


def _saved(trees, path):
    """As coremltools writes a forest, with each leaf divided by the number of trees."""
    row, number = {"array": {"shape": [_COLUMNS], "dataType": 65600}}, {"double": {}}
    description = {"inputs": [{"name": "x", "type": row}], "outputs": [{"name": "y", "type": number}]}
    model = messages.empty("Model", version=1, description=description)
    ensemble = model.treeEnsembleRegressor.treeEnsemble
    ensemble.numPredictionDimensions = 1
    for tree_id, tree in enumerate(trees):
        columns = tree.feature, tree.threshold, tree.children_left, tree.children_right, tree.value.ravel() / len(trees)
        for node_id, (column, threshold, left, right, value) in enumerate(
            zip(*map(np.ndarray.tolist, columns), strict=True)
        ):
            node = ensemble.nodes.add(treeId=tree_id, nodeId=node_id)
            if left < 0:
                node.nodeBehavior = Test.LEAF
                node.evaluationInfo.add(evaluationValue=value)
            else:
                node.branchFeatureIndex, node.branchFeatureValue = column, threshold
                node.trueChildNodeId, node.falseChildNodeId = left, right
    path.write_bytes(model.SerializeToString())
    return path


def _seconds_to_convert(trees, folder):
    source = _saved(trees, folder / "forest.mlmodel")
    started = time.perf_counter()
    mil2onnx.convert(source, folder / "single.onnx")
    return time.perf_counter() - started


def measure(folder, rounds):
    import skl2onnx
    from sklearn.ensemble import RandomForestRegressor

    random = np.random.default_rng(0)
    x = random.normal(size=(_ROWS, _COLUMNS)).astype(np.float32)
    y = np.sin(x) @ random.normal(size=_COLUMNS)
    forest = RandomForestRegressor(_TREES, max_depth=_DEPTH, max_features=2, max_samples=0.3, random_state=0).fit(x, y)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    (folder / "peer.onnx").write_bytes(skl2onnx.to_onnx(forest, x[:1]).SerializeToString())
    many, few = (_seconds_to_convert(trees * times, folder) for times in (10, 1))
    mil2onnx.convert(folder / "forest.mlmodel", folder / "ours.onnx", batch="any", verify=False)
    results = race(
        {"peer": (folder / "peer.onnx", {"X": x}), "ours": (folder / "ours.onnx", {"x": x.astype(float)})}, rounds
    )
    np.testing.assert_allclose(results["ours"].outputs["y"], forest.predict(x), atol=1e-6)
    row = {"nodes": f"{sum(tree.node_count for tree in trees):,}", "seconds": few, "growth": many / few}
    return [row | {"speed": ratio(results["peer"], results["ours"])}]
