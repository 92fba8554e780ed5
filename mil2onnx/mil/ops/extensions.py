"""Ops of our own, which passes add. A source that names one is refused like any unknown op."""

from ..schema import Family, choice, integer, number, operand, optional
from ..traits import ELEMENTWISE, EXACT, JUMPS, MOVES, NORMALIZES, ROUNDED, Role
from ..types import NARROW_FLOATS

op = Family("extensions", is_extension=True)

# x / sqrt(mean(x * x) + epsilon) * gamma, along one axis.
op("rms_norm", ["x", optional("gamma"), integer("axis"), number("epsilon")], NORMALIZES, ROUNDED)
# Rows of a large constant matrix: a gather along its first axis.
op("embedding", ["x", operand("indices", Role.INDEX)], MOVES, EXACT)
# The nearest value of a narrow float type, where rounding decides a result.
op("round_to", ["x", choice("dtype", " ".join(NARROW_FLOATS))], ELEMENTWISE | JUMPS, EXACT)
