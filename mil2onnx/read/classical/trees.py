"""Ensembles of trees. The file lists their nodes in any order, and with any numbers."""

import operator
from typing import Any

import numpy as np

from ...errors import UnsupportedError
from ...mil import limits
from ...mil.constants import Immediate
from ...mil.ir import Value
from ...mil.ops.classical import Test
from ...mil.types import Array
from ..kinds import Kind
from ..neural_network.problems import chosen
from .stage import EXPORT_AGAIN, Stage, doubles, labels_of, need, need_room, reads

_FIELDS = {
    "treeId": "u8",
    "nodeId": "u8",
    "nodeBehavior": "u4",
    "branchFeatureIndex": "u8",
    "branchFeatureValue": "f8",
    "trueChildNodeId": "u8",
    "falseChildNodeId": "u8",
    "missingValueTracksTrueChild": "?",
}
_TRANSFORMS = [(), ("softmax",), ("sigmoid",), ("zero_first", "softmax")]


@reads(Kind.treeEnsembleRegressor)
def tree_regressor(stage: Stage, message: Any) -> None:
    transforms = chosen(message.postEvaluationTransform, _TRANSFORMS, "transform")
    if "zero_first" in transforms:
        raise UnsupportedError("a regressor has the softmax with a reference class", hint=EXPORT_AGAIN)
    stage.give(stage.transformed(_scores(stage, message.treeEnsemble), *transforms))


@reads(Kind.treeEnsembleClassifier)
def tree_classifier(stage: Stage, message: Any) -> None:
    transforms = chosen(message.postEvaluationTransform, _TRANSFORMS, "transform")
    if "zero_first" in transforms:
        stage.unproven.append("the softmax with a reference class")
    scores = stage.transformed(_scores(stage, message.treeEnsemble), *transforms)
    labels = labels_of(message, max(scores.tensor.size, 2))
    if scores.tensor.size == 1 and len(labels) == 2:  # it is the second label's probability
        scores = stage.transformed(scores, "complement")
    stage.give_classes(scores, labels)


def _scores(stage: Stage, ensemble: Any) -> Value:
    x, size, base = stage.numbers(), ensemble.numPredictionDimensions, ensemble.basePredictionValue
    need(ensemble.nodes and size and len(base) in (0, size), "it needs nodes, and a base value for each of its scores")
    need_room(size)
    listed = np.fromiter(map(operator.attrgetter(*_FIELDS), ensemble.nodes), np.dtype(list(_FIELDS.items())))
    is_branch = listed["nodeBehavior"] != Test.LEAF
    _need_of_each(listed, listed["nodeBehavior"] <= Test.LEAF, "has an unknown kind of test")
    _need_of_each(
        listed, ~is_branch | (listed["branchFeatureIndex"] < x.tensor.size), "tests a column that is not there"
    )
    _need_of_each(listed, ~is_branch | ~np.isnan(listed["branchFeatureValue"]), "has NaN as its threshold")

    children = _children(listed, is_branch)
    order, roots = _from_the_roots(listed, is_branch, children)
    places = np.argsort(order)
    columns = (listed["branchFeatureIndex"], *places[children], listed["missingValueTracksTrueChild"])
    nodes = np.stack([listed["nodeBehavior"], *(column * is_branch for column in columns)], 1).astype(np.int32)
    targets, amounts = _leaves(ensemble, np.flatnonzero(~is_branch), places)
    sums = stage.b.op(
        "sum_trees",
        x=x,
        nodes=Immediate(nodes[order]),
        thresholds=doubles(np.where(is_branch, listed["branchFeatureValue"], 0)[order]),
        roots=Immediate(np.sort(places[roots]), "int32"),
        targets=Immediate(targets, "int32"),
        amounts=doubles(amounts),
        size=size,
    )
    return stage.b.op("scale_columns", x=sums, shift=doubles(base), scale=doubles([1])) if any(base) else sums


def _need_of_each(listed: Array, holds: Array, problem: str) -> None:
    first = listed[holds.argmin()]
    need(holds.all(), f"node {first['nodeId']} of tree {first['treeId']} {problem}")


def _children(listed: Array, is_branch: Array) -> Array:
    """[2, nodes]: the places in the list of the true child and of the false one."""
    ids, numbers = np.unique(listed["nodeId"], return_inverse=True)
    tree_starts = np.unique(listed["treeId"], return_inverse=True)[1].astype(np.int64) * len(ids)
    keys = tree_starts + numbers
    by_key = np.argsort(keys, kind="stable")
    _need_of_each(listed[by_key], np.diff(keys[by_key], prepend=-1) > 0, "is listed twice")
    named = np.stack([listed["trueChildNodeId"], listed["falseChildNodeId"]])
    wanted = tree_starts + ids.searchsorted(named)
    children = by_key[keys[by_key].searchsorted(wanted).clip(max=len(keys) - 1)]
    are_there = (listed["nodeId"][children] == named) & (listed["treeId"][children] == listed["treeId"])
    _need_of_each(listed, ~is_branch | are_there.all(0), "has a child that is not there")
    return np.asarray(children)


def _from_the_roots(listed: Array, is_branch: Array, children: Array) -> tuple[Array, Array]:
    """The nodes tree by tree and level by level, and the roots."""
    parents = np.bincount(children[:, is_branch].ravel(), minlength=len(listed))
    _need_of_each(listed, parents <= 1, "is reached in two ways: the tree has a cycle, or a shared branch")
    roots = np.flatnonzero(parents == 0)
    need(len(np.unique(listed["treeId"][roots])) == len(roots), "a tree has several roots")
    levels = [roots]
    while (branches := levels[-1][is_branch[levels[-1]]]).size:
        if len(levels) > limits.MAX_TREE_DEPTH:
            raise UnsupportedError(f"a tree is deeper than the limit of {limits.MAX_TREE_DEPTH:,}", hint=EXPORT_AGAIN)
        levels.append(children[:, branches].ravel())
    reached = np.concatenate(levels)
    _need_of_each(listed, np.bincount(reached, minlength=len(listed)) > 0, "is in a cycle, or below one")
    return reached[np.argsort(listed["treeId"][reached], kind="stable")], roots


def _leaves(ensemble: Any, leaves: Array, places: Array) -> tuple[Array, Array]:
    """Pairs of a node and a score, and what each adds. A leaf may list a score twice."""
    nodes, size = ensemble.nodes, ensemble.numPredictionDimensions
    entries = (
        (leaf, entry.evaluationIndex, entry.evaluationValue)
        for leaf in leaves.tolist()
        for entry in nodes[leaf].evaluationInfo
    )
    listed = np.fromiter(entries, np.dtype([("leaf", "i8"), ("score", "u8"), ("amount", "f8")]))
    need(listed.size and listed["score"].max() < size, f"its leaves must add to some of its {size} scores")
    keys, numbers = np.unique(places[listed["leaf"]] * size + listed["score"].astype(np.int64), return_inverse=True)
    return np.stack(np.divmod(keys, size), 1), np.bincount(numbers, listed["amount"])
