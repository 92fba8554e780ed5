"""How far one array is from another. `got` is the model's, and `want` is the one that it is held to."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from ...inputs.patterns import Patched, as_array
from ...mil.types import Array, holds_floats
from .. import limits

FP16_MAX = 65504
FP16_SMALLEST_NORMAL = 2.0**-14
_CHUNK = 1 << 18  # elements that are widened to float64 at a time


@dataclass(frozen=True)
class WrongElement:
    """The element that differs most."""

    index: tuple[int, ...]
    got: Any
    want: Any


@dataclass(frozen=True)
class WrongShape:
    got: tuple[int, ...]
    want: tuple[int, ...]


@dataclass(frozen=True)
class WrongDistribution:
    """Each is a mean and a standard deviation."""

    got: tuple[float, float]
    want: tuple[float, float]


@dataclass(frozen=True)
class Crash:
    message: str


Symptom: TypeAlias = WrongElement | WrongShape | WrongDistribution | Crash


@dataclass(frozen=True)
class Difference:
    error: float  # relative L2 for floats, and otherwise the share of elements that differ
    symptom: Symptom | None  # None if there is no error
    must_be_exact: bool = False

    def allowed(self, limit: float) -> float:
        return 0.0 if self.must_be_exact else limit

    def within(self, limit: float) -> bool:
        return self.error <= self.allowed(limit)


def is_all_nan(array: Array) -> bool:
    return holds_floats(array) and array.size > 0 and bool(np.isnan(array).all())


def gaps(got: Array, want: Array) -> Array:
    """The distance at each element, less the half unit that rounding to fp16 costs.

    Where the reference has NaN there is nothing to compare: MIL does not say how one spreads.
    """
    if not holds_floats(want) or got.dtype.kind not in "biuf":
        return np.asarray(got != want, np.float64)
    with np.errstate(all="ignore"):
        gap = np.abs(np.subtract(got, want, dtype=np.float64))
        if got.dtype == np.float16:
            gap = np.maximum(gap - _half_fp16_unit(want), 0)
        if not np.isfinite(gap.sum()):
            rounded_want = want.astype(got.dtype) if holds_floats(got) else want
            agrees = np.isnan(want) | (got == rounded_want)
            gap = np.where(np.isnan(gap), np.inf, gap)
            gap = np.where(agrees, 0, gap)
    return np.asarray(gap)


def _half_fp16_unit(values: Array) -> Array:
    """fp16 has 11 bits of precision, and no finer spacing than that of its smallest normal numbers."""
    _, exponents = np.frexp(values)
    return np.asarray(np.ldexp(np.float32(1), np.maximum(exponents, -13) - 12))


def norm(array: Array) -> float:
    """The L2 norm of the finite elements."""
    flat = array.astype(np.float64).ravel()
    total = float(flat @ flat)
    return math.sqrt(total) if math.isfinite(total) else float(np.linalg.norm(flat[np.isfinite(flat)]))


def relative(error: float, size: float) -> float:
    if error == 0:
        return 0.0
    return error / size if size else math.inf


def difference(got: Array, want: Array, slack: float = 0.0) -> Difference:
    """`slack` is an absolute error that each float is allowed."""
    must_be_exact = not holds_floats(want)
    if got.shape != want.shape:
        return Difference(math.inf, WrongShape(got.shape, want.shape), must_be_exact)
    flat_got, flat_want = got.ravel(), want.ravel()
    gap_squares = want_squares = largest_gap = 0.0
    worst_place = 0
    for start in range(0, want.size, _CHUNK):
        chunk = slice(start, start + _CHUNK)
        gap = gaps(flat_got[chunk], flat_want[chunk])
        if not must_be_exact:
            want_squares += norm(flat_want[chunk]) ** 2
            if slack:
                gap = np.maximum(gap - slack, 0)
        gap_squares += float(gap @ gap)
        if gap.max() > largest_gap:
            largest_gap, worst_place = float(gap.max()), start + int(gap.argmax())
    if not largest_gap:
        return Difference(0.0, None, must_be_exact)
    error = gap_squares / want.size if must_be_exact else relative(math.sqrt(gap_squares), math.sqrt(want_squares))
    index = tuple(map(int, np.unravel_index(worst_place, want.shape)))
    return Difference(error, WrongElement(index, flat_got[worst_place], flat_want[worst_place]), must_be_exact)


def masked_places(values: Array) -> Array | None:
    """Where a mask has put huge numbers: those that a wide gap parts from all the others. None if there are none."""
    if not holds_floats(values) or not values.size:
        return None
    if not (np.fmin.reduce(values, None) <= -limits.LEAST_MASK or np.fmax.reduce(values, None) >= limits.SURE_MASK):
        return None
    sizes = np.abs(values)
    # An element of exponent e is below 2 ** e, and at least half of that.
    exponents = np.unique(np.frexp(sizes[np.isfinite(sizes) & (sizes > 0)])[1]).tolist()
    largest = float(values.max(initial=0, where=np.isfinite(values)))
    for lower, upper in itertools.pairwise(exponents):
        border = 2.0 ** (upper - 1)
        least = limits.LEAST_MASK if largest < border else limits.SURE_MASK
        if 2 * border > least and border >= limits.MASK_GAP * 2.0**lower:
            return np.asarray(sizes >= border)
    return None


def unmasked_difference(got: Array, want: Array, slack: float = 0.0) -> Difference:
    """The larger of the whole's and that of the elements beside a mask's, whose size would hide any error in them."""
    whole = difference(got, want, slack)
    masked = masked_places(want) if 0 < whole.error < math.inf else None
    if masked is None:
        return whole
    rest = np.where(masked, 0, want).astype(want.dtype)
    beside = difference(np.where(masked, 0, got).astype(got.dtype), rest, slack)
    least_norm = limits.LEAST_UNMASKED * math.sqrt(masked.size - np.count_nonzero(masked))
    error = beside.error * min(1.0, norm(rest) / least_norm)
    return replace(beside, error=error) if error > whole.error else whole


def inner_difference(got: Array, want: Array) -> Difference:
    """For a value inside a model, where subnormal numbers are at home."""
    return unmasked_difference(got, want, limits.SUBNORMAL)


def stored_difference(got: Array | Patched, want: Array | Patched, slack: float = 0.0) -> Difference:
    """Two patched caches are compared where either has changed, so that the untouched positions hide nothing."""
    if isinstance(got, Patched) and isinstance(want, Patched) and got.pattern.equals(want.pattern):
        places = np.union1d(got.places, want.places)
        changed = unmasked_difference(got.at(places), want.at(places), slack)
        if not isinstance(changed.symptom, WrongElement):
            return changed
        index = tuple(map(int, np.unravel_index(places[changed.symptom.index], want.shape)))
        return replace(changed, symptom=replace(changed.symptom, index=index))
    return unmasked_difference(as_array(got), as_array(want), slack)
