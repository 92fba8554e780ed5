"""Settings that name one of several behaviours."""

from collections.abc import Mapping
from typing import TypeVar

from ...errors import InvalidModelError

Choice = TypeVar("Choice")


def choose(parameter: str, given: str, choices: Mapping[str, Choice]) -> Choice:
    """Case does not matter, as Apple's front ends spell some modes both ways."""
    for name, choice in choices.items():
        if name.lower() == given.lower():
            return choice
    raise InvalidModelError(f"{parameter} cannot be '{given}'", hint=f"it is one of {', '.join(choices)}")


def one_of(parameter: str, given: str, *names: str) -> str:
    return choose(parameter, given, dict(zip(names, names, strict=True)))
