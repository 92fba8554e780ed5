"""Which inputs are sequences, and of what lengths. Under the rank-5 mapping an input declares one step of them."""

import bisect
import enum
from collections.abc import Callable, Sequence
from typing import Any

from ...errors import Error
from .problems import TooManyElements
from .registry import kind_of

_RECURRENT = ("simpleRecurrent", "gru", "uniDirectionalLSTM", "biDirectionalLSTM")
_LONGEST_TRIED = 1 << 14


class _Fit(enum.IntEnum):
    TOO_SHORT = 0
    FITS = 1
    TOO_LONG = 2


def read_as_sequences(layers: Sequence[Any]) -> set[str]:
    """The blobs whose steps reach a layer that does more than treat each step alike."""
    names: set[str] = set()
    for layer in reversed(layers):
        kind = kind_of(layer)
        if kind in _RECURRENT:
            names.update(layer.input[:1])  # the others are states
        elif _mixes_steps(layer) or (kind != "sequenceRepeat" and not names.isdisjoint(layer.output)):
            names.update(layer.input)
    return names


def _mixes_steps(layer: Any) -> bool:
    return bool(any(layer.permute.axis[:1]) or len(layer.reshape.targetShape) == 4 or layer.concat.sequenceConcat)


def sequence_lengths(translate: Callable[[int], object]) -> tuple[int, int | None]:
    """The shortest and the longest sequence for which `translate` succeeds. None is no limit.

    The format does not record them: a convolution along the sequence needs a whole window, and a product after it an
    exact count. If no length fits, the answer is the declared single step.
    """

    def fit(length: int) -> _Fit:
        try:
            translate(length)
        except TooManyElements:
            return _Fit.TOO_LONG
        except Error:
            return _Fit.TOO_SHORT
        return _Fit.FITS

    lengths = range(1, _LONGEST_TRIED + 1)
    shortest = 1 if fit(1) is not _Fit.TOO_SHORT else 1 + bisect.bisect_left(lengths, _Fit.FITS, key=fit)
    if fit(shortest) is not _Fit.FITS:
        return 1, 1
    if fit(shortest + 1) is not _Fit.FITS:
        return shortest, shortest
    if fit(_LONGEST_TRIED) is _Fit.FITS:
        return shortest, None
    return shortest, bisect.bisect_left(lengths, True, shortest, key=lambda length: fit(length) is not _Fit.FITS)
