"""One prediction: its inputs, and what the reference computes from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..mil.ir import Function, Value
from ..mil.types import Array


@dataclass(frozen=True)
class Trial:
    label: str
    inputs: dict[str, Array]  # and states
    seed: int
    is_users: bool = False  # the user gave the inputs
    is_extreme: bool = False  # they are unlike anything that the model was made for
    omitted: frozenset[str] = frozenset()  # optional inputs, which the model must fill in itself

    # From the reference:
    outputs: dict[str, Array] = field(default_factory=dict)  # not rounded to their declared types
    inner: dict[Value, Array] = field(default_factory=dict)  # a sample of the values before them
    draws: dict[Value, Array] = field(default_factory=dict)  # of the random ops, for both engines to use
    work: int = 0
    growing_work: int = 0  # the part that grows with the inputs, as weights and fixed caches do not

    def inputs_of(self, part: Function, known: Mapping[Value, Array]) -> dict[str, Array]:
        """The inputs of a slice, each of which is a known value or an input of the whole."""
        return {value.name: known[value] if value in known else self.inputs[value.name] for value in part.body.inputs}
