"""One prediction: its inputs, and what the reference computes from them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...inputs.patterns import NamedArrays
from ...mil.ir import Function, Value
from ...mil.types import Array, holds_nan


@dataclass(frozen=True)
class Trial:
    label: str = ""
    inputs: NamedArrays = field(default_factory=NamedArrays)  # and states
    seed: int = 0
    is_users: bool = False  # the user gave the inputs
    is_extreme: bool = False  # they are unlike anything that the model was made for
    is_far: bool = False  # they are at the far end of a size or an integer. Only the outputs are compared.
    own_tokens: int = 0  # they are from a text, of which the model wrote this many tokens
    has_default_shapes: bool = False  # as the source's author chose them
    omitted: frozenset[str] = frozenset()  # optional inputs, which the model must fill in itself

    # From the reference:
    outputs: NamedArrays = field(default_factory=NamedArrays)  # not rounded to their declared types
    inner: dict[Value, Array] = field(default_factory=dict)  # a sample of the values before them
    before_decisions: dict[Value, Array] = field(default_factory=dict)  # those of `Decisions.frontier` that fit
    # For both engines to use in place of their own: the results of random ops, and stand-ins.
    draws: dict[Value, Array] = field(default_factory=dict)
    work: int = 0
    growing_work: int = 0  # the part that grows with the inputs, as weights and fixed caches do not
    # Of the largest values that grow with the length of the inputs, and with its square, under the keys 1 and 2.
    growing_bytes: dict[int, int] = field(default_factory=dict)

    @property
    def has_nan(self) -> bool:
        """In an output."""
        return any(holds_nan(self.outputs.elements(name)) for name in self.outputs)

    def inputs_of(self, part: Function, known: Mapping[Value, Array]) -> dict[str, Array]:
        """The inputs of a slice, each of which is a known value or an input of the whole."""
        return {value.name: known[value] if value in known else self.inputs[value.name] for value in part.body.inputs}
