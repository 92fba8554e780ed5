"""The table of reference implementations.

An implementation takes the op's parameters by name: settings as Python values, operands as arrays (a tuple when
variadic, None when left out). Floats arrive as float32, and no operand may be written to. One that also names `op`
gets the `Op`, and one that names `machine` gets the running `Machine`. It returns an array for each result, which
the interpreter casts to the declared type and checks against the declared shape.
"""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InvalidModelError

Function = TypeVar("Function", bound=Callable[..., Any])
Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Evaluator:
    function: Callable[..., Any]
    parameters: tuple[str, ...]


_EVALUATORS: dict[str, Evaluator] = {}


def evaluates(*kinds: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for kind in kinds:
            _EVALUATORS[kind] = Evaluator(function, tuple(inspect.signature(function).parameters))
        return function

    return register


@functools.cache
def evaluators() -> dict[str, Evaluator]:
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("ops"))]):
        importlib.import_module(f"{__package__}.ops.{module.name}")
    return _EVALUATORS


def choose(setting: str, value: str, choices: Mapping[str, Choice]) -> Choice:
    """What a string setting selects, in either case."""
    for name, choice in choices.items():
        if name.lower() == value.lower():
            return choice
    raise InvalidModelError(f"has an unknown {setting} '{value}'", hint=f"it can be {', '.join(choices)}")


def one_of(setting: str, value: str, *names: str) -> str:
    return choose(setting, value, {name: name for name in names})
