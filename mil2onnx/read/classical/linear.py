"""Linear models, SVMs and nearest neighbours."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import UnsupportedError
from ...mil.constants import Immediate
from ...mil.ir import Value
from ...mil.types import Array
from ..kinds import Kind
from ..neural_network.problems import chosen
from .stage import EXPORT_AGAIN, Stage, doubles, labels_of, need, need_room, reads


def _matrix(rows: Sequence[Any], width: int, what: str) -> Array:
    need(rows and all(len(row.values) == width for row in rows), f"it needs rows of {width:,} {what}")
    return np.array([row.values for row in rows], np.float64)


def _weighed(stage: Stage, x: Value, weight: Array, bias: Any) -> Value:
    return stage.b.op("weigh_columns", x=x, weight=doubles(weight), bias=doubles(bias))


def _glm_scores(stage: Stage, message: Any, links: Sequence[str]) -> tuple[Value, str]:
    link = chosen(message.postEvaluationTransform, links, "transform")
    if link == "probit":
        raise UnsupportedError("it has the transform Probit, whose meaning Apple does not give", hint=EXPORT_AGAIN)
    x = stage.numbers()
    weight = _matrix(message.weights, x.tensor.size, "weights")
    need(len(message.offset) == len(weight), f"it has {len(message.offset)} offsets for {len(weight)} rows of weights")
    return _weighed(stage, x, weight, message.offset), link


@reads(Kind.glmRegressor)
def glm_regressor(stage: Stage, message: Any) -> None:
    scores, link = _glm_scores(stage, message, ["none", "sigmoid", "probit"])
    stage.give(scores if link == "none" else stage.transformed(scores, link))


@reads(Kind.glmClassifier)
def glm_classifier(stage: Stage, message: Any) -> None:
    scores, _ = _glm_scores(stage, message, ["sigmoid", "probit"])
    has_reference = chosen(message.classEncoding, [True, False], "class encoding") or scores.shape[1] == 1
    scores = stage.transformed(scores, *(("zero_first", "softmax") if has_reference else ("sigmoid", "share")))
    stage.give_classes(scores, labels_of(message, scores.tensor.size))


def _support_vectors(message: Any, width: int) -> Array:
    sparse = message.sparseSupportVectors.vectors
    if not sparse:
        return _matrix(message.denseSupportVectors.vectors, width, "numbers as its support vectors")
    need_room(len(sparse), width)
    vectors = np.zeros((len(sparse), width))
    for row, vector in zip(vectors, sparse, strict=True):
        for node in vector.nodes:
            need(
                1 <= node.index <= width, f"a support vector has the index {node.index}, and they go from 1 to {width}"
            )
            row[node.index - 1] = node.value
    return vectors


def _decisions(stage: Stage, message: Any, coefficients: Array, bias: Array) -> Value:
    """`coefficients` has a row for each decision, and a column for each support vector."""
    x = stage.numbers()
    vectors, kernels = _support_vectors(message, x.tensor.size), message.kernel.ListFields()
    need(coefficients.shape[1] == len(vectors), f"its coefficients do not suit {len(vectors):,} support vectors")
    need(len(kernels) == 1, "its kernel is of no known kind")
    ((field, p),) = kernels
    if field.name == "linearKernel":
        return _weighed(stage, x, coefficients @ vectors, bias)
    kernel = {"rbfKernel": "rbf", "polyKernel": "polynomial", "sigmoidKernel": "sigmoid"}[field.name]
    settings = {"kernel": kernel, "gamma": p.gamma, "c": p.c, "degree": getattr(p, "degree", 1)}
    return _weighed(stage, stage.b.op("kernel_values", x=x, vectors=doubles(vectors), **settings), coefficients, bias)


@reads(Kind.supportVectorRegressor)
def svm_regressor(stage: Stage, message: Any) -> None:
    stage.give(_decisions(stage, message, np.array([message.coefficients.values]), np.array([-message.rho])))


@reads(Kind.supportVectorClassifier)
def svm_classifier(stage: Stage, message: Any) -> None:
    """As LibSVM: there is a decision for each pair of classes, and one above 0 is for the first of the two."""
    counts = list(message.numberOfSupportVectorsPerClass)
    size = len(counts)
    need(size > 1 and min(counts) >= 0 and len(message.coefficients) == size - 1, "its classes and coefficients differ")
    need(len(message.rho) == size * (size - 1) // 2, "it needs a rho for each pair of classes")
    need_room(len(message.rho), max(sum(counts), size))
    alphas, owners = _matrix(message.coefficients, sum(counts), "coefficients"), np.repeat(range(size), counts)
    pairs = np.array(list(itertools.combinations(range(size), 2)))
    coefficients = np.array([alphas[j - 1] * (owners == i) + alphas[i] * (owners == j) for i, j in pairs])
    bias = -np.array(message.rho)
    if message.probA:
        need(len(message.probA) == len(message.probB) == len(pairs), "it needs probA and probB for each pair")
        slopes, shifts = -np.array(message.probA), -np.array(message.probB)
        if size == 2:  # the second class has the opposite logit
            slopes, shifts = slopes * [1, -1], shifts * [1, -1]
        logits = _decisions(stage, message, coefficients * slopes[:, None], bias * slopes + shifts)
        scores = stage.transformed(logits, "sigmoid")
        scores = scores if size == 2 else stage.b.op("couple_pairs", x=scores, size=size)
    else:
        if any(type.is_dictionary for type in stage.description.output_types.values()):
            stage.unproven.append("an SVM's shares of the votes as probabilities")
        firsts, seconds = np.eye(size)[pairs.T]
        wins = stage.transformed(_decisions(stage, message, coefficients, bias), "positive")
        scores = stage.transformed(_weighed(stage, wins, (firsts - seconds).T, seconds.sum(0)), "share")
    stage.give_classes(scores, labels_of(message, size))


@reads(Kind.kNearestNeighborsClassifier)
def nearest_neighbours(stage: Stage, message: Any) -> None:
    x, stored = stage.numbers(), message.nearestNeighborsIndex.floatSamples
    if not stored:
        defaults = [
            getattr(message, name) for name in ("defaultStringLabel", "defaultInt64Label") if message.HasField(name)
        ]
        need(defaults, "it has no samples, and no default label")
        stage.give_classes(_weighed(stage, x, np.zeros(x.tensor.dims), [1]), defaults[:1])
        return
    samples, of_each = _matrix(stored, x.tensor.size, "numbers as its samples"), labels_of(message, 0)
    count, by_distance = message.numberOfNeighbors.defaultValue, message.HasField("inverseDistanceWeighting")
    need(len(of_each) == len(samples) and count > 0, "it needs a label for each sample, and a number of neighbours")
    places = {label: place for place, label in enumerate(dict.fromkeys(of_each))}
    votes = stage.b.op(
        "neighbour_votes",
        x=x,
        samples=Immediate(samples, "fp32"),
        classes=Immediate(np.array([places[label] for label in of_each]), "int64"),
        count=min(count, len(samples)),
        size=len(places),
        by_distance=by_distance,
    )
    stage.unproven.append("the neighbours' ties and probabilities")
    stage.unproven += ["their weights, as 1 over the squared distance"] * by_distance
    stage.give_classes(stage.transformed(votes, "share"), list(places))
