"""Which elements of a result a NaN or an overflow leaves open. Only the reference is asked, never the model."""

import contextlib
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from ...errors import RunError
from ...mil.ir import Op
from ...mil.traits import Trait
from ...mil.types import Array, holds_floats, holds_nan
from ...reference import Tap
from .. import limits
from .op_result import OpResult

Runner: TypeAlias = Callable[[Tap], Mapping[str, Array]]

SUMS = Trait.MULTIPLIES | Trait.REDUCES | Trait.POOLS


class _InPlaceOfNan:
    """A `Tap` that puts a number wherever there is a NaN."""

    def __init__(self, number: float) -> None:
        self._number = number
        self.has_replaced = False

    def operand(self, op: Op, parameter: str, array: Array) -> Array:
        if not holds_nan(array):
            return array
        self.has_replaced = True
        return np.where(np.isnan(array), array.dtype.type(self._number), array)

    def result(self, op: Op, array: Array) -> Array:
        return array


def without_nans_reach(run: Runner, got: Mapping[str, Array], want: Mapping[str, Array]) -> dict[str, Array]:
    """`got`, made right at the elements that depend on what stands in a NaN's place. MIL does not say how one spreads.

    A result whose shape depends on that is left as it is.
    """
    mended = dict(got)
    for number in limits.NAN_STAND_INS:
        tap = _InPlaceOfNan(number)
        with contextlib.suppress(RunError):
            for name, other in run(tap).items():
                if name in got and got[name].shape == want[name].shape == other.shape:
                    mended[name] = _mended(mended[name], want[name], other != want[name])
        if not tap.has_replaced:
            break
    return mended


def beyond_nan_operand(result: OpResult) -> Array:
    if not any(map(holds_nan, result.operands.values())):
        return result.got
    return without_nans_reach(lambda tap: {"": result.run(tap)}, {"": result.got}, {"": result.want})[""]


class _Magnitudes:
    """A `Tap` under which no sum cancels. One that then overflows, as some order of its terms would, becomes NaN."""

    def __init__(self) -> None:
        self.has_overflowed = False

    def operand(self, op: Op, parameter: str, array: Array) -> Array:
        if not op.has(SUMS) or not holds_floats(array):
            return array
        return np.where(np.isinf(array), array.dtype.type(0), np.abs(array))

    def result(self, op: Op, array: Array) -> Array:
        if not op.has(SUMS) or not holds_floats(array) or not np.isinf(array).any():
            return array
        self.has_overflowed |= bool(np.isposinf(array).any())
        return np.where(np.isposinf(array), array.dtype.type(np.nan), array)


def beyond_overflow(result: OpResult) -> Array:
    """Makes right the sums that overflow in one engine, and whose terms are large enough for that."""
    got, want = result.got, result.want
    if got.shape != want.shape or not holds_floats(want):
        return got
    is_not_finite = ~(np.isfinite(got) & np.isfinite(want))
    if is_not_finite.any():
        with contextlib.suppress(RunError):
            bound = result.run(tap := _Magnitudes())
            if tap.has_overflowed and bound.shape == want.shape:
                return _mended(got, want, is_not_finite & np.isnan(bound))
    return got


def _mended(got: Array, want: Array, places: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.where(places, want.astype(got.dtype), got)
