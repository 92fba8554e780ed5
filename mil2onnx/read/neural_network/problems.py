"""Refusals of a layer. The translator adds which layer it is."""

from collections.abc import Sequence
from typing import TypeVar

from ...errors import InvalidModelError
from ...mil.sizes import Dim

Option = TypeVar("Option")

DAMAGED = "the network is damaged or was edited; export it again"


class TooManyElements(InvalidModelError):
    """A layer is given more elements than it takes. A shorter sequence may fit."""


def need(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidModelError(problem, hint=DAMAGED)


def need_count(count: Dim | None, wanted: int, what: str) -> None:
    """A count that is unknown until run time passes."""
    if isinstance(count, int) and count != wanted:
        error = TooManyElements if count > wanted else InvalidModelError
        raise error(f"{what} needs {wanted:,} elements, but gets {count:,}", hint=DAMAGED)


def chosen(number: int, options: Sequence[Option], field: str) -> Option:
    """What the number in an enum field stands for."""
    need(0 <= number < len(options), f"the {field} {number} is unknown")
    return options[number]


def height_and_width(numbers: Sequence[Option], default: Option, field: str) -> tuple[Option, Option]:
    need(len(numbers) in (0, 2), f"the {field} needs a height and a width, not {len(numbers)} numbers")
    height, width = numbers or (default, default)
    return height, width
