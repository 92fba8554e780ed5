"""How much of an error is beyond what noise of the size of rounding did to the reference's own result."""

import contextlib
import math
from collections.abc import Sequence

import numpy as np

from ...errors import RunError
from ...mil.types import Array, holds_floats
from .. import budgets, limits
from ..compare.measure import difference, gaps, masked_places, norm, relative
from .noise import noise_pairs
from .op_result import OpResult


def beyond_rounding(result: OpResult) -> Array:
    """The reference's result if noise explains the error, and otherwise the model's."""
    got, want, tolerance = result.got, result.want, result.tolerance
    pairs = budgets.OP_NOISE_PAIRS if want.size > budgets.SMALL_RESULT else budgets.SMALL_RESULT_NOISE_PAIRS
    noisy_results = []
    for noise in noise_pairs(tolerance, pairs):
        with contextlib.suppress(RunError):
            noisy_results.append(result.run(noise))
    masked = masked_places(want) if got.shape == want.shape else None
    if masked is not None and difference(got, want).within(tolerance.op_limit):
        # The error is in the rest, so the rounding of what a mask made huge must not count as explained.
        got, want = got[~masked], want[~masked]
        noisy_results = [noisy[~masked] if noisy.shape == masked.shape else noisy for noisy in noisy_results]
    is_explained = unexplained_share(got, want, noisy_results, tolerance) <= limits.MOST_UNEXPLAINED
    return result.want if is_explained else result.got


def unexplained_share(got: Array, want: Array, noisy_results: Sequence[Array], tolerance: limits.Tolerance) -> float:
    """From 0 to 1."""
    shares = [1.0]
    if got.shape == want.shape:
        shares.append(_share_by_elements(got, want, [noisy for noisy in noisy_results if noisy.shape == want.shape]))
    if any(noisy.shape != want.shape for noisy in noisy_results):
        shares.append(_share_by_entries(got, want, noisy_results, _entry_limit(want, tolerance)))
    return min(shares)


def moves_as_with_noise(got: Array, want: Array, noisy_results: Sequence[Array], tolerance: limits.Tolerance) -> bool:
    """For an output after many near ties, of which a few noisy runs do not flip the same ones.

    A list whose length noise changes may come in another order, and lose or gain as many entries as with noise.
    """
    if unexplained_share(got, want, noisy_results, tolerance) <= limits.MOST_UNEXPLAINED:
        return True
    changed = _changed_entries([got, *noisy_results], want, _entry_limit(want, tolerance))
    if changed is None or all(noisy.shape == want.shape for noisy in noisy_results):
        return False
    return len(changed[0]) <= max(map(len, changed[1:]))


def _entry_limit(want: Array, tolerance: limits.Tolerance) -> float:
    return tolerance.op_limit if holds_floats(want) else 0


def _share_by_elements(got: Array, want: Array, noisy_results: Sequence[Array]) -> float:
    gap, noise_gap = gaps(got, want), np.zeros(want.shape)
    for noisy in noisy_results:
        noise_gap = np.maximum(noise_gap, gaps(noisy, want))
    with np.errstate(invalid="ignore"):
        unexplained = np.where(np.isinf(noise_gap), 0, np.maximum(gap - limits.NOISE_MARGIN * noise_gap, 0))
    return 1.0 if math.isinf(unexplained.sum()) else relative(norm(unexplained), norm(gap))


def _share_by_entries(got: Array, want: Array, noisy_results: Sequence[Array], limit: float) -> float:
    """For a list whose length a near tie decides, such as of boxes: of the entries that the model adds or drops."""
    changed = _changed_entries([got, *noisy_results], want, limit)
    if changed is None:
        alike = (noisy for noisy in noisy_results if noisy.shape == got.shape)
        return float(not any(difference(got, noisy).within(limit) for noisy in alike))
    changes, *by_noise = changed
    if not 0 < len(changes) <= limits.NOISE_MARGIN * max(map(len, by_noise)):  # none, if only the order differs
        return 1.0
    return float(np.mean(_Entries(np.concatenate(by_noise), 0, limit).counts(changes) == 0))


def _changed_entries(arrays: Sequence[Array], want: Array, limit: float) -> list[Array] | None:
    """Those that each array adds or drops. None unless all are lists of numbers, whose lengths differ on one axis."""
    if any(array.ndim != want.ndim or array.dtype.kind not in "biuf" for array in arrays):
        return None
    axes = {axis for array in arrays for axis in range(want.ndim) if array.shape[axis] != want.shape[axis]}
    if len(axes) != 1:
        return None
    (axis,) = axes
    wanted = _Entries(want, axis, limit)
    return [wanted.changes(_Entries(array, axis, limit)) for array in arrays]


class _Entries:
    """The parts of an array along an axis, as rows. Two count as the same within a relative error of `limit`."""

    def __init__(self, array: Array, axis: int, limit: float) -> None:
        moved = np.moveaxis(array, axis, 0).astype(np.float64)
        rows, repeats = np.unique(moved.reshape(len(moved), math.prod(moved.shape[1:])), axis=0, return_counts=True)
        order = np.argsort(rows.sum(axis=1))
        self._rows, self._repeats, self._limit = rows[order], repeats[order], limit

    def counts(self, rows: Array) -> Array:
        """How often each of these is among the entries."""
        own_sums, sums, allowed = self._rows.sum(axis=1), rows.sum(axis=1), self._limit * np.abs(rows).sum(axis=1)
        firsts, stops = np.searchsorted(own_sums, sums - allowed), np.searchsorted(own_sums, sums + allowed, "right")
        counts = np.zeros(len(rows), int)
        for number, near in enumerate(map(slice, firsts, stops)):
            is_same = np.abs(self._rows[near] - rows[number]).sum(axis=1) <= allowed[number]
            counts[number] = self._repeats[near][is_same].sum()
        return counts

    def changes(self, other: "_Entries") -> Array:
        """The rows that one has more often than the other, each as many times more."""
        return np.concatenate([self._surplus(other), other._surplus(self)])

    def _surplus(self, other: "_Entries") -> Array:
        more = np.clip(self.counts(self._rows) - other.counts(self._rows), 0, self._repeats)
        return np.repeat(self._rows, more, axis=0)
