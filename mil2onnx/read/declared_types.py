"""Holds the types that a file declares to the limits."""

import math

from ..errors import InvalidModelError, UnsupportedError
from ..mil import limits
from ..mil.sizes import Outline
from ..mil.types import BITS, DOUBLE, TensorType

_DECLARABLE = [dtype for dtype in BITS if dtype != DOUBLE]
_PROBABLY_DAMAGED = "no real model comes near this; the file is probably damaged"


def checked_tensor_type(dtype: str, shape: Outline) -> TensorType:
    if dtype not in _DECLARABLE:
        raise InvalidModelError(
            f"'{dtype[:40]}' is not an element type", hint=f"the types are {', '.join(_DECLARABLE)}"
        )
    if len(shape) > limits.MAX_RANK:
        problem = f"a tensor has rank {len(shape):,}, over the limit of {limits.MAX_RANK}"
        raise UnsupportedError(problem, hint=_PROBABLY_DAMAGED)
    type = TensorType.of(dtype, shape)
    sizes = [size for size in shape if size]
    if max(sizes, default=0) > limits.MAX_DIMENSION or math.prod(sizes) > limits.MAX_ELEMENTS:
        bounds = f"{limits.MAX_ELEMENTS:,} elements, {limits.MAX_DIMENSION:,} along one axis"
        raise UnsupportedError(f"{type} is too large: the limit is {bounds}", hint=_PROBABLY_DAMAGED)
    return type
