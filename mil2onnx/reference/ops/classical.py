"""The steps of trees, linear models and their pipelines."""

import itertools

import numpy as np

from ...errors import RunError
from ...mil.ir import Op
from ...mil.ops.classical import UNKNOWN, Test
from ...mil.trace import first_input
from ...mil.types import NUMPY, Array, integer_range, is_integer
from ..registry import evaluates

_ELEMENTS_AT_A_TIME = 1 << 20
# For each test: whether it holds for a value below its threshold, on it, and above it.
_HOLDS = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1], [0, 0, 1], [0, 1, 0], [1, 0, 1]], bool)
_LEAST_PAIRWISE = 1e-7


def _in_parts(x: Array, cost_of_a_row: int) -> list[Array]:
    step = max(_ELEMENTS_AT_A_TIME // max(cost_of_a_row, 1), 1)
    return [x[start : start + step] for start in range(0, max(len(x), 1), step)]


@evaluates("join_columns")
def join_columns(values: tuple[Array, ...], dtype: str, sizes: tuple[int, ...]) -> Array:
    is_unchanged = all(value.dtype == NUMPY[dtype] for value in values)
    tables = [value.reshape(len(value), -1) for value in values]
    joined = np.hstack(tables if is_unchanged else [table.astype(np.float64) for table in tables])
    if is_integer(dtype) and not is_unchanged:
        lowest, _ = integer_range(dtype)
        joined = np.where(np.abs(joined) < -float(lowest), joined, float(lowest)).astype(NUMPY[dtype])
    return joined.reshape(len(joined), *sizes)


@evaluates("take_columns")
def take_columns(x: Array, columns: Array) -> Array:
    return x.take(columns, axis=1)


@evaluates("category_index")
def category_index(op: Op, x: Array, categories: tuple[str | int, ...], refuses_others: bool) -> Array:
    places, given = {category: place for place, category in enumerate(categories)}, x.ravel().tolist()
    for category in given if refuses_others else ():
        if category not in places:
            raise RunError(f"the model refuses the category {category!r} in the input '{first_input(op['x']).name}'")
    return np.array([places.get(category, UNKNOWN) for category in given], np.int64).reshape(x.shape)


@evaluates("look_up")
def look_up(x: Array, entries: Array) -> Array:
    return np.asarray(entries[x])


@evaluates("spread")
def spread(keys: Array, values: Array, size: int) -> Array:
    result = np.zeros((len(keys), size))
    rows, entries = np.nonzero((keys >= 0) & (keys < size))
    np.add.at(result, (rows, keys[rows, entries]), values[rows, entries])
    return result


@evaluates("impute")
def impute(x: Array, marker: Array, fill: Array) -> Array:
    return np.where(x != x if marker != marker else x == marker, fill, x)


@evaluates("scale_columns")
def scale_columns(x: Array, shift: Array, scale: Array) -> Array:
    return np.asarray((x + shift) * scale)


@evaluates("normalize_rows")
def normalize_rows(x: Array, norm: str) -> Array:
    norms = x.max(1) if norm == "max" else np.linalg.norm(x, {"l1": 1, "l2": 2}[norm], axis=1)
    return np.asarray(x / np.where(norms == 0, 1, norms)[:, None])


@evaluates("weigh_columns")
def weigh_columns(x: Array, weight: Array, bias: Array) -> Array:
    return np.asarray(x @ weight.T + bias)


def reached_leaves(x: Array, nodes: Array, thresholds: Array, roots: Array) -> Array:
    """[rows, trees]. All walk down together, a level at a time."""

    def walk(rows: Array) -> Array:
        at = np.tile(roots, len(rows))
        walking = np.arange(at.size)
        while (walking := walking[nodes[at[walking], 0] != Test.LEAF]).size:
            test, column, if_true, if_false, nan_is_true = nodes[at[walking]].T
            value, threshold = rows[walking // len(roots), column], thresholds[at[walking]]
            side = (value >= threshold).astype(np.int8) + (value > threshold)
            at[walking] = np.where(np.where(np.isnan(value), nan_is_true, _HOLDS[test, side]), if_true, if_false)
        return at.reshape(len(rows), len(roots))

    return np.vstack([walk(rows) for rows in _in_parts(x, len(roots))])


@evaluates("sum_trees")
def sum_trees(
    x: Array, nodes: Array, thresholds: Array, roots: Array, targets: Array, amounts: Array, size: int
) -> Array:
    counts = np.bincount(targets[:, 0], minlength=len(nodes))
    starts = counts.cumsum() - counts

    def total(rows: Array) -> Array:
        leaves, sums = reached_leaves(rows, nodes, thresholds, roots), np.zeros(len(rows) * size)
        for number in range(counts[leaves].max(initial=0)):
            row, tree = np.nonzero(counts[leaves] > number)
            entries = starts[leaves[row, tree]] + number
            sums += np.bincount(row * size + targets[entries, 1], amounts[entries], sums.size)
        return sums.reshape(len(rows), size)

    return np.vstack([total(rows) for rows in _in_parts(x, len(roots))])


def _squared_distances(x: Array, vectors: Array) -> Array:
    return np.vstack([np.square(rows[:, None] - vectors).sum(2) for rows in _in_parts(x, vectors.size)])


@evaluates("kernel_values")
def kernel_values(x: Array, vectors: Array, kernel: str, gamma: float, c: float, degree: int) -> Array:
    if kernel == "rbf":
        return np.asarray(np.exp(-gamma * _squared_distances(x, vectors)))
    products = gamma * (x @ vectors.T) + c
    return np.asarray(np.tanh(products) if kernel == "sigmoid" else products**degree)


@evaluates("couple_pairs")
def couple_pairs(x: Array, size: int) -> Array:
    """The second method of Wu, Lin and Weng (2004): it minimises p'Qp, one class at a time, where p sums to 1."""
    wins = np.zeros((len(x), size, size))
    for pair, (first, second) in enumerate(itertools.combinations(range(size), 2)):
        wins[:, first, second] = x[:, pair].clip(_LEAST_PAIRWISE, 1 - _LEAST_PAIRWISE)
        wins[:, second, first] = 1 - wins[:, first, second]
    q = -wins * wins.swapaxes(1, 2)
    q[:, range(size), range(size)] = np.square(wins).sum(1)

    def slopes(rows: Array) -> Array:
        qp = np.einsum("rij,rj->ri", q[rows], p[rows])
        return np.asarray(qp - (p[rows] * qp).sum(1, keepdims=True))

    p, rows = np.full((len(x), size), 1 / size), np.arange(len(x))
    for _ in range(max(100, size)):
        rows = rows[np.abs(slopes(rows)).max(1) >= 0.005 / size]
        for one in range(size if rows.size else 0):
            p[rows, one] -= slopes(rows)[:, one] / q[rows, one, one]
            p[rows] /= p[rows].sum(1, keepdims=True)
    return np.where(np.isnan(x).any(1, keepdims=True), np.nan, p)


@evaluates("neighbour_votes")
def neighbour_votes(x: Array, samples: Array, classes: Array, count: int, size: int, by_distance: bool) -> Array:
    all_distances = _squared_distances(x, samples)
    nearest = np.argsort(all_distances, axis=1, kind="stable")[:, :count]
    distances = np.take_along_axis(all_distances, nearest, 1)
    votes = np.where(distances[:, :1] == 0, distances == 0, 1 / distances) if by_distance else np.ones(nearest.shape)
    return spread(classes[nearest], votes, size)


@evaluates("transform_scores")
def transform_scores(x: Array, transform: str) -> Array:
    match transform:
        case "sigmoid":
            return np.asarray(np.exp(-np.logaddexp(0, -x)))
        case "softmax":
            return transform_scores(np.exp(x - x.max(1, keepdims=True)), "share")
        case "share":
            return np.asarray(x / x.sum(1, keepdims=True))
        case "complement":
            return np.hstack([1 - x, x])
        case "zero_first":
            return np.hstack([np.zeros((len(x), 1)), x])
    return x > 0
