"""Unary and binary ops, with NumPy's broadcasting."""

from ..schema import BOOLEANS, Family, data, named_by, number, operand, text
from ..traits import (
    APPROXIMATED,
    ARITHMETIC,
    COMMUTES,
    COMPARES,
    DIVIDES,
    ELEMENTWISE,
    EXACT,
    EXPONENTIAL,
    JUMPS,
    KEEPS_RANGE,
    MOVES,
    PICKS,
    ROUNDED,
    WRAPS,
    Domain,
    Role,
)

op = Family("elementwise")

_POSITIVE, _UNIT, _DIVISOR = data("x", Domain.POSITIVE), data("x", Domain.UNIT), data("y", Domain.NONZERO)

op("abs", ["x"], ELEMENTWISE | KEEPS_RANGE | WRAPS, EXACT)
op("ceil floor round", ["x"], ELEMENTWISE | KEEPS_RANGE | JUMPS, EXACT)
op("sign", ["x"], ELEMENTWISE | JUMPS, EXACT)
op("atan cosh sinh tan", ["x"], ELEMENTWISE, ROUNDED)
op("exp exp2", ["x"], ELEMENTWISE, EXPONENTIAL)
op("cos erf sin tanh", ["x"], ELEMENTWISE, APPROXIMATED)
op("acos asin", [_UNIT], ELEMENTWISE, ROUNDED)
op("atanh", [_UNIT], ELEMENTWISE, APPROXIMATED)
op("square", ["x"], ELEMENTWISE | WRAPS, ROUNDED)
op("sqrt", [_POSITIVE], ELEMENTWISE, ROUNDED)
op("inverse", [_POSITIVE, number("epsilon", 1e-4)], ELEMENTWISE, ROUNDED)
op("log", [_POSITIVE, number("epsilon", 1e-45)], ELEMENTWISE, APPROXIMATED)
op("rsqrt", [_POSITIVE, number("epsilon", 1e-12)], ELEMENTWISE, ROUNDED)
op("clip", ["x", number("alpha"), number("beta")], ELEMENTWISE | PICKS | KEEPS_RANGE, EXACT)
op("threshold", ["x", number("alpha")], ELEMENTWISE | PICKS, EXACT)
op("logical_not", ["x"], ELEMENTWISE, EXACT, results=[BOOLEANS])
# Whether a cast moves its elements or jumps depends on the two types.
op("cast", ["x", text("dtype")], ELEMENTWISE | KEEPS_RANGE | WRAPS, EXACT, results=[named_by("dtype")])

op("add mul", ["x", "y"], ELEMENTWISE | ARITHMETIC | COMMUTES | WRAPS, ROUNDED)
op("sub", ["x", "y"], ELEMENTWISE | ARITHMETIC | WRAPS, ROUNDED)
op("real_div", ["x", _DIVISOR], ELEMENTWISE | ARITHMETIC | DIVIDES | WRAPS, ROUNDED)
op("floor_div", ["x", _DIVISOR], ELEMENTWISE | DIVIDES | JUMPS | WRAPS, ROUNDED)
op("mod", ["x", _DIVISOR], ELEMENTWISE | DIVIDES | JUMPS, ROUNDED)
op("pow", ["x", "y"], ELEMENTWISE | WRAPS, ROUNDED)
op("maximum minimum", ["x", "y"], ELEMENTWISE | PICKS | KEEPS_RANGE | COMMUTES, EXACT)
op("equal not_equal", ["x", "y"], ELEMENTWISE | COMPARES | COMMUTES | JUMPS, EXACT, results=[BOOLEANS])
op("greater greater_equal less less_equal", ["x", "y"], ELEMENTWISE | COMPARES | JUMPS, EXACT, results=[BOOLEANS])
op("logical_and logical_or logical_xor", ["x", "y"], ELEMENTWISE | COMMUTES, EXACT, results=[BOOLEANS])
op("select", [operand("cond", Role.CONDITION), "a", "b"], ELEMENTWISE | MOVES, EXACT)
