"""Gathers and scatters."""

from ..schema import Family, choice, flag, integer, operand
from ..traits import EXACT, GATHERS, MOVES, ROUNDED, SCATTERS, WRAPS, Role
from ..types import IOS16, IOS17

op = Family("gather")

_INDICES, _AXIS = operand("indices", Role.INDEX), integer("axis", 0)
_BATCH_DIMS = integer("batch_dims", 0, since=IOS16)
_VALIDATE = flag("validate_indices", False, since=IOS17)
_MODE = choice("mode", "update add sub mul div max min", "add")

op("gather", ["x", _INDICES, _AXIS, _BATCH_DIMS, _VALIDATE], GATHERS | MOVES, EXACT)
op("gather_along_axis", ["x", _INDICES, _AXIS, _VALIDATE], GATHERS | MOVES, EXACT)
op("gather_nd", ["x", _INDICES, _BATCH_DIMS, _VALIDATE], GATHERS | MOVES, EXACT)
op("scatter scatter_along_axis", ["data", _INDICES, "updates", _AXIS, _MODE, _VALIDATE], SCATTERS | WRAPS, ROUNDED)
op("scatter_nd", ["data", _INDICES, "updates", _MODE, _VALIDATE], SCATTERS | WRAPS, ROUNDED)
