"""How far one array is from another, and how far it may be."""

import math
from dataclasses import dataclass

import numpy as np

from ..mil.types import Array
from ..options import Options
from ..runtime.providers import CPU, Provider

FP32_ROUNDING = 1e-6  # a few units in the last place, as a sum or a library function is off by
FP16_MAX = 65504
_EXACT_LIMIT = 2e-3
_CHUNK = 1 << 18
_SUBNORMAL = 1e-36  # runtimes may flush smaller numbers to zero


@dataclass(frozen=True)
class Tolerance:
    """Relative L2 errors."""

    limit: float  # the stated one, for outputs
    local: float  # for one op, given the operands that the model itself computed
    rounding: float  # the relative size of the noise that stands in for the mode's rounding
    is_lossy: bool

    @property
    def trace(self) -> float:
        """What is left of a local fault some ops later, where it has mixed with values that are right."""
        return self.local / 5

    @staticmethod
    def of(options: Options, provider: Provider) -> "Tolerance":
        if not options.mode.is_exact:
            return Tolerance(3e-2, 0.2, 1e-2, True)
        if options.precision == "fp16":
            return Tolerance(2e-2, 2e-2, 1e-3, True)
        if provider.name != CPU:  # by default, CUDA multiplies fp32 matrices with a 10-bit mantissa
            return Tolerance(_EXACT_LIMIT, _EXACT_LIMIT, 1e-4, False)
        return Tolerance(_EXACT_LIMIT, 5e-5, FP32_ROUNDING, False)


@dataclass(frozen=True)
class Difference:
    error: float  # relative L2 for floats, and otherwise the share of elements that differ
    worst: str  # the element that differs most
    is_exact: bool  # no error is allowed

    def within(self, limit: float) -> bool:
        return self.error <= (0 if self.is_exact else limit)


def gaps(got: Array, want: Array) -> Array:
    """The distance at each element, less the half unit that rounding to fp16 costs.

    Where the reference has NaN there is nothing to compare: MIL does not say how one spreads.
    """
    if want.dtype.kind != "f" or got.dtype.kind not in "biuf":
        return np.asarray(got != want, np.float64)
    with np.errstate(all="ignore"):
        gap = np.abs(np.subtract(got, want, dtype=np.float64))
        if got.dtype == np.float16:
            exponents = np.maximum(np.frexp(want)[1], -13)
            gap = np.maximum(gap - np.ldexp(np.float32(1), exponents - 12), 0)
        if not np.isfinite(gap.sum()):
            same = np.isnan(want) | (got == want.astype(got.dtype if got.dtype.kind == "f" else want.dtype))
            gap = np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))
    return np.asarray(gap)


def norm(array: Array) -> float:
    """The L2 norm of the finite elements."""
    flat = array.astype(np.float64).ravel()
    total = float(flat @ flat)
    return math.sqrt(total) if math.isfinite(total) else float(np.linalg.norm(flat[np.isfinite(flat)]))


def ratio(error: float, size: float) -> float:
    return 0.0 if error == 0 else error / size if size else math.inf


def difference(got: Array, want: Array, slack: float = 0.0) -> Difference:
    """`slack` is an absolute error that each float is allowed."""
    exact = want.dtype.kind != "f"
    if got.shape != want.shape:
        return Difference(math.inf, f"shape {list(got.shape)}, not {list(want.shape)}", exact)
    left, right = got.ravel(), want.ravel()
    squares = size = largest = 0.0
    place = 0
    for start in range(0, right.size, _CHUNK):
        part = right[start : start + _CHUNK]
        gap = gaps(left[start : start + _CHUNK], part)
        if slack and not exact:
            gap = np.maximum(gap - slack, 0)
        squares += float(gap @ gap)
        size += part.size if exact else norm(part) ** 2
        if gap.max() > largest:
            largest, place = float(gap.max()), start + int(gap.argmax())
    if not largest:
        return Difference(0.0, "", exact)
    index = [int(i) for i in np.unravel_index(place, want.shape)]
    shown = "{}" if exact or got.dtype.kind != "f" else "{:.7g}"
    worst = f"{index}: {shown.format(left[place])}, not {shown.format(right[place])}"
    return Difference(squares / size if exact else ratio(math.sqrt(squares), math.sqrt(size)), worst, exact)


def unmasked(got: Array, want: Array) -> tuple[Array, Array]:
    """Both without the huge numbers that a mask has put in, beside which no error in the rest would show."""
    if want.dtype.kind != "f" or got.shape != want.shape or not want.size or not want.min() <= -4096:
        return got, want
    with np.errstate(all="ignore"):
        masked = want <= -4096
        if masked.all() or np.abs(want[~masked]).max() > 512:
            return got, want
        agreed = masked & (np.abs(got - want) <= want * np.float32(-1e-6))
    return np.where(agreed, 0, got).astype(got.dtype), np.where(agreed, 0, want).astype(want.dtype)


def inner_difference(got: Array, want: Array) -> Difference:
    return difference(*unmasked(got, want), _SUBNORMAL)
