"""Random draws. Only their distribution is defined."""

from ..schema import Family, Result, TypeSource, choice, integer, number, operand, typed_as
from ..traits import RANDOM, ROUNDED, Role

op = Family("random")

_SHAPE, _SEED = operand("shape", Role.SIZE), integer("seed", -1)

op("random_bernoulli", [_SHAPE, number("prob", 0.5), _SEED], RANDOM, ROUNDED, results=[typed_as("prob")])
op(
    "random_normal",
    [_SHAPE, number("mean", 0.0), number("stddev", 1.0), _SEED],
    RANDOM,
    ROUNDED,
    results=[typed_as("mean")],
)
op(
    "random_uniform",
    [_SHAPE, number("low", 0.0), number("high", 1.0), _SEED],
    RANDOM,
    ROUNDED,
    results=[typed_as("low")],
)
op(
    "random_categorical",
    ["x", choice("mode", "logits probs", "logits"), integer("size", 1), _SEED],
    RANDOM,
    ROUNDED,
    results=[Result(TypeSource.CALLER)],
)
