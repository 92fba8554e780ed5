"""The table from each kind of layer to its translation."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .problems import need

Function = TypeVar("Function", bound=Callable[..., Any])

_FIRST_KIND, _FIRST_KIND_OF_ANY_RANK = 100, 600  # field numbers in the `Layer` message


@dataclass(frozen=True)
class Translation:
    """`function(b, parameters, *inputs)` gives a value for each output. Its signature says how many inputs it takes.

    A layer that `controls` others is translated by `function(scope, layer)` instead.
    """

    function: Callable[..., Any]
    signature: inspect.Signature
    controls: bool

    def takes(self, input_count: int) -> bool:
        try:
            self.signature.bind(None, None, *[None] * input_count)
        except TypeError:
            return False
        return True


TRANSLATIONS: dict[str, Translation] = {}


def translates(*kinds: str, controls: bool = False) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        TRANSLATIONS.update(dict.fromkeys(kinds, Translation(function, inspect.signature(function), controls)))
        return function

    return register


def translates_each(ops: Mapping[str, str], function: Callable[..., Any]) -> None:
    """For kinds of layer that differ only in their MIL op, which `function` takes before its other arguments."""
    for kind, op_kind in ops.items():
        translates(kind)(functools.partial(function, op_kind))


def kind_of(layer: Any) -> str:
    kinds = [field.name for field, _ in layer.ListFields() if field.number >= _FIRST_KIND]
    need(len(kinds) == 1, f"the layer '{layer.name}' is of no known kind")
    return str(kinds[0])


def counts_from_the_end(layer: Any) -> bool:
    """True of the layers from before specification version 4. Leading axes of size 1 mean nothing to them."""
    return bool(layer.DESCRIPTOR.fields_by_name[kind_of(layer)].number < _FIRST_KIND_OF_ANY_RANK)


def walk(layers: Sequence[Any]) -> Iterator[Any]:
    """Every layer, nested ones after the layer that holds them."""
    for layer in layers:
        yield layer
        if layer.HasField("branch"):
            yield from walk([*layer.branch.ifBranch.layers, *layer.branch.elseBranch.layers])
        if layer.HasField("loop"):
            yield from walk([*layer.loop.conditionNetwork.layers, *layer.loop.bodyNetwork.layers])
