"""Seeded values in place of missing weights, scaled by how the program uses each one.

A converted model records only that its weights are random, and verifying it draws them again. So a change to any rule
here that changes the bytes makes earlier models of that sort fail verification.
"""

from ..mil.constants import Constant
from ..mil.ir import Program
from .distribution import Distribution, default_distribution
from .draws import RandomConstant
from .parts import distributions_of_parts
from .scaling import Scaler


def fill_missing_weights(program: Program) -> None:
    """Replace each of `program.missing_weights`, in place. A program that has all its weights is left alone."""
    if not program.missing_weights:
        return
    distributions = _choose_distributions(program)
    replacements: dict[Constant, Constant] = {}
    for seed, missing in enumerate(program.missing_weights):
        distribution = distributions.get(missing, default_distribution(missing.type.dtype))
        replacements[missing] = RandomConstant(missing.type, seed, distribution)
    for function in program.functions.values():
        for value in function.constants():
            if value.constant in replacements:
                value.constant = replacements[value.constant]
    program.missing_weights, program.random_weights = [], True


def _choose_distributions(program: Program) -> dict[Constant, Distribution]:
    distributions: dict[Constant, Distribution] = {}
    for function in program.functions.values():
        scaler = Scaler(function, set(program.missing_weights))
        for value, distribution in distributions_of_parts(function, scaler.missing, scaler.distributions).items():
            if value.constant is not None:
                distributions[value.constant] = distribution.reconciled(distributions.get(value.constant))
    return distributions
