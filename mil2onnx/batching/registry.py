"""The table of batching rules."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from ..mil.ir import Op
from ..mil.ops import kinds_with
from ..mil.traits import Trait

if TYPE_CHECKING:
    from .builder import BatchBuilder, Examples

# The examples of each result that varies. None declines, and the op is run for one example at a time.
Function: TypeAlias = Callable[["BatchBuilder", Op], "Examples | Sequence[Examples] | None"]


@dataclass(frozen=True)
class Rule:
    function: Function
    varying: frozenset[str] | None  # the operands that may differ from example to example. None is all.

    def allows(self, varying: Collection[str]) -> bool:
        return self.varying is None or self.varying.issuperset(varying)


RULES: dict[str, Rule] = {}


def batches(*kinds: str | Trait, varying: str | None = None) -> Callable[[Function], Function]:
    """Registers the rule for ops of these names or traits. `varying` names the operands that it takes examples of."""
    names = [name for kind in kinds for name in ([kind] if isinstance(kind, str) else kinds_with(kind))]

    def register(function: Function) -> Function:
        assert RULES.keys().isdisjoint(names), "an op has one rule"
        RULES.update(dict.fromkeys(names, Rule(function, None if varying is None else frozenset(varying.split()))))
        return function

    return register
