"""The table of lowerings.

A lowering takes the graph builder, then the op's parameters by name: settings as Python values, operands as
`Tensor`s (a tuple when variadic, None when left out). One that also names `op` gets the `Op`. It returns a
`Tensor` for each result. The driver casts each to the type that carries the declared one, and wraps narrow integers.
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
class Lowering:
    function: Callable[..., Any]
    wants_op: bool


_LOWERINGS: dict[str, Lowering] = {}


def lowers(*kinds: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for kind in kinds:
            _LOWERINGS[kind] = Lowering(function, "op" in inspect.signature(function).parameters)
        return function

    return register


@functools.cache
def lowerings() -> dict[str, Lowering]:
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("ops"))]):
        importlib.import_module(f"{__package__}.ops.{module.name}")
    return _LOWERINGS
