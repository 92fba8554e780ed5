"""Gives a caller's numbers the declared type. Floats may be rounded; any other change is refused or reported."""

import warnings

import numpy as np

from ..errors import UsageError
from ..mil.types import NUMPY, Array, is_float

# Callers write a mask with -1e9 or the lowest float, and mean minus infinity. Core ML takes it so too.
_MASKED = -1e9


def cast_input(array: Array, dtype: str, name: str) -> Array:
    with np.errstate(all="ignore"):
        cast = np.asarray(array.astype(NUMPY[dtype], copy=False), order="C")
    if dtype == "string" or cast.dtype == array.dtype:
        return cast
    if is_float(dtype):
        _check_floats(array, cast, dtype, name)
    elif (changed := array[cast != array]).size:
        raise _cannot_hold(changed[0], dtype, name, "give whole numbers in its range; round them first if need be")
    return cast


def _check_floats(array: Array, cast: Array, dtype: str, name: str) -> None:
    is_infinite = np.isinf(cast)
    overflowed = array[is_infinite & np.isfinite(array)]
    if (too_large := overflowed[overflowed.astype(np.float64) > _MASKED]).size:
        hint = f"its largest is {np.finfo(cast.dtype).max:g}: scale the values, or write an infinity where you mean one"
        raise _cannot_hold(too_large[0], dtype, name, hint)
    if overflowed.size:
        _warn(f"the input '{name}' has {overflowed[0]}, which becomes minus infinity in {dtype}")
    if array.dtype.kind in "iu" and (rounded := array[(cast != array) & ~is_infinite]).size:
        _warn(f"the input '{name}' has whole numbers that {dtype} rounds, such as {rounded[0]}")


def _cannot_hold(number: np.generic, dtype: str, name: str, hint: str) -> UsageError:
    return UsageError(f"the input '{name}' has values that {dtype} cannot hold, such as {number}", hint=hint)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
