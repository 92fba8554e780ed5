"""Seeded values in place of missing weights, scaled by how the program uses each one."""

from ..mil.constants import Constant
from ..mil.ir import Program
from .decoding import wishes_for_parts
from .draws import Wish, draw
from .scaling import Scaler


def fill_missing_weights(program: Program) -> None:
    """Replace each of `program.missing_weights`, in place. A program that has all its weights is left alone."""
    if not program.missing_weights:
        return
    missing = set(program.missing_weights)
    wishes: dict[Constant, Wish] = {}
    for function in program.functions.values():
        scaler = Scaler(function, missing)
        for value, wish in wishes_for_parts(function, scaler.unknown, scaler.wishes).items():
            if value.constant is not None:
                wishes[value.constant] = wish.reconciled(wishes.get(value.constant))
    made: dict[Constant | None, Constant] = {
        record: draw(record.type, seed, wishes.get(record)) for seed, record in enumerate(program.missing_weights)
    }
    for function in program.functions.values():
        for value in function.constants():
            value.constant = made.get(value.constant, value.constant)
    program.missing_weights, program.random_weights = [], True
