"""The table of reference implementations.

An implementation takes the op's parameters by name: settings as Python values, operands as arrays (a tuple when
variadic, None when left out). Floats arrive as float32, or all as float64, and no operand may be written to unless
`Machine.writable` returns it. One that also names `op` gets the `Op`, and one that names `machine` gets the running
`Machine`. It returns an array for each result, which the interpreter casts to the declared type and checks against the
declared shape.
"""

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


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
