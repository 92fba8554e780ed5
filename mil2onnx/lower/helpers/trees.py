"""An ensemble as ONNX's TreeEnsembleRegressor, which compares and adds in double, and then rounds its sums to fp32.

The newer TreeEnsemble keeps those doubles. But ONNX Runtime 1.19 lacks it, and it needs a tree again for each class.
"""

import numpy as np

from ...mil.constants import Immediate
from ...mil.ops.classical import Test
from ...mil.types import Array
from ..graph import ML, Graph, Tensor
from .columns import stored

# Every test becomes one of two, which keeps most ensembles on the kernel's path for a single mode.
_MODES = {Test.BELOW: "BRANCH_LT", Test.AT_LEAST: "BRANCH_LT", Test.LEAF: "LEAF"}
_NEGATED = [Test.AT_LEAST, Test.ABOVE, Test.UNEQUAL]


def ensemble(
    g: Graph, x: Tensor, nodes: Array, thresholds: Array, roots: Array, targets: Array, amounts: Array, size: int
) -> Tensor:
    tests, columns, if_true, if_false, nan_is_true = nodes.T
    x, columns, thresholds = _with_equalities_as_columns(g, x, tests, columns, thresholds)
    is_branch, is_negated = tests != Test.LEAF, np.isin(tests, _NEGATED)
    trees = np.repeat(np.arange(len(roots)), np.diff(roots, append=len(nodes)))
    first = roots[trees]
    numbers = np.arange(len(nodes)) - first
    (sums,) = g.node(
        "TreeEnsembleRegressor",
        [x],
        ["fp32"],
        ML,
        n_targets=size,
        nodes_treeids=trees,
        nodes_nodeids=numbers,
        nodes_modes=np.array([_MODES.get(test, "BRANCH_LEQ") for test in Test], object)[tests],
        nodes_featureids=columns,
        nodes_values_as_tensor=Immediate(thresholds),
        nodes_truenodeids=(np.where(is_negated, if_false, if_true) - first) * is_branch,
        nodes_falsenodeids=(np.where(is_negated, if_true, if_false) - first) * is_branch,
        nodes_missing_value_tracks_true=(nan_is_true ^ is_negated) * is_branch,
        target_treeids=trees[targets[:, 0]],
        target_nodeids=numbers[targets[:, 0]],
        target_ids=targets[:, 1],
        target_weights_as_tensor=Immediate(amounts),
    )
    return sums


def _with_equalities_as_columns(
    g: Graph, x: Tensor, tests: Array, columns: Array, thresholds: Array
) -> tuple[Tensor, Array, Array]:
    """The kernel sends a NaN the wrong way at `!=`, and at a chain of `==` that it has merged.

    So each such test reads a new column, which is 0 where the two are equal, NaN for a NaN, and otherwise above 0.
    """
    is_equality = np.isin(tests, [Test.EQUAL, Test.UNEQUAL])
    if not is_equality.any():
        return x, columns, thresholds
    pairs, numbers = np.unique(np.stack([columns, thresholds], 1)[is_equality], axis=0, return_inverse=True)
    tested = g.Gather(x, stored(g, pairs[:, 0].astype(np.int64)), axis=1)
    gaps = g.Where(g.Equal(tested, stored(g, pairs[:, 1])), g.like(x, 0), g.Add(g.Abs(tested), g.like(x, 1)))
    columns = columns.copy()
    columns[is_equality] = (x.sizes[1] or 0) + numbers.ravel()
    return g.Concat(x, gaps, axis=1), columns, np.where(is_equality, 0, thresholds)
