"""Rows that follow the path to a tree's branch, and then lie on or beside its threshold, or lack the value."""

import enum

import numpy as np

from ...mil.ops.classical import Test
from ...mil.types import Array

# A value that need only be on one side keeps this share of its size from the threshold. So it is still there after a
# scaler has been undone, or as fp32.
_MARGIN = 1e-3


class Probe(enum.IntEnum):
    ON, JUST_BELOW, JUST_ABOVE, MISSING, BELOW, ABOVE = range(6)


def all_probes(nodes: Array) -> Array:
    """Pairs of a branch and a Probe. The last two kinds are there to reach each leaf."""
    branches = np.flatnonzero(nodes[:, 0] != Test.LEAF)
    last = branches[(nodes[nodes[branches, 2:4], 0] == Test.LEAF).any(1)]
    chosen = [(branches if probe <= Probe.MISSING else last, probe) for probe in Probe]
    return np.vstack([np.stack([some, np.full(len(some), probe)], 1) for some, probe in chosen])


def probing_rows(nodes: Array, thresholds: Array, probes: Array, start: Array, is_whole: Array) -> Array:
    """`start` has an ordinary row for each probe. `is_whole` marks the columns that hold only whole numbers."""
    branches, kinds = probes.T
    low, high, unequal = _bounds(nodes, thresholds, branches, start.shape)
    row, column, threshold = np.arange(len(probes)), nodes[branches, 1], thresholds[branches]
    below, above = np.nextafter(threshold, -np.inf), np.nextafter(threshold, np.inf)
    high[row, column] = np.where(kinds == Probe.BELOW, np.minimum(high[row, column], below), high[row, column])
    low[row, column] = np.where(kinds == Probe.ABOVE, np.maximum(low[row, column], above), low[row, column])

    rows = _within(start, np.where(is_whole, np.ceil(low), low), np.where(is_whole, np.floor(high), high), is_whole)
    for some, columns, numbers in unequal:
        rows[some, columns] = np.where(rows[some, columns] == numbers, np.abs(numbers - 1), rows[some, columns])
    below, above = np.where(is_whole[column], [np.floor(below), np.ceil(above)], [below, above])
    rows[row, column] = np.choose(kinds, [threshold, below, above, np.nan, rows[row, column], rows[row, column]])
    return rows


def _bounds(
    nodes: Array, thresholds: Array, branches: Array, shape: tuple[int, ...]
) -> tuple[Array, Array, list[tuple[Array, Array, Array]]]:
    """What the path to each branch allows in each column, and the numbers that it rules out."""
    parents, splits = np.full(len(nodes), -1), np.flatnonzero(nodes[:, 0] != Test.LEAF)
    parents[nodes[splits, 2]] = parents[nodes[splits, 3]] = splits
    low, high, unequal = np.full(shape, -np.inf), np.full(shape, np.inf), []
    row, at = np.arange(len(branches)), branches
    while (has_parent := parents[at] >= 0).any():
        row, child = row[has_parent], at[has_parent]
        at = parents[child]
        test, column, if_true = nodes[at, :3].T
        test, threshold = np.where(child == if_true, test, _OPPOSITES[test]), thresholds[at]
        for bound, tighter, open_test, closed_test, inwards in (
            (low, np.maximum, Test.ABOVE, Test.AT_LEAST, np.inf),
            (high, np.minimum, Test.BELOW, Test.AT_MOST, -np.inf),
        ):
            closed = np.where((test == closed_test) | (test == Test.EQUAL), threshold, -inwards)
            bound[row, column] = tighter(
                bound[row, column], np.where(test == open_test, np.nextafter(threshold, inwards), closed)
            )
        if (is_unequal := test == Test.UNEQUAL).any():
            unequal.append((row[is_unequal], column[is_unequal], threshold[is_unequal]))
    return low, high, unequal


_OPPOSITES = np.array([Test.ABOVE, Test.AT_LEAST, Test.BELOW, Test.AT_MOST, Test.UNEQUAL, Test.EQUAL])


def _within(start: Array, low: Array, high: Array, is_whole: Array) -> Array:
    """Where no number will do, only a missing value takes that path."""
    nearest = start.clip(low, high)
    margin = np.minimum(_MARGIN * (np.abs(nearest) + _MARGIN), (high - low) / 2) * ~is_whole
    moved = nearest + np.sign(nearest - start) * np.nan_to_num(margin)
    return np.where(low > high, np.nan, moved)
