"""Programs, functions, blocks, ops and values.

A `const` statement and an inline literal both become a `Value` with a `constant`, and no op.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .constants import Constant
from .description import Classifier, Feature, Metadata
from .types import Shape, TensorType, Type


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """Compared by identity. Names are for people: nested blocks and pipeline stages may repeat them."""

    name: str
    type: Type
    constant: Constant | None = None
    op: Op | None = None  # None for a constant and for the input of a block

    @property
    def tensor(self) -> TensorType:
        """The type of a tensor, or of the tensor in a list or a state."""
        return self.type if isinstance(self.type, TensorType) else self.type.element

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def dtype(self) -> str:
        return self.tensor.dtype

    @property
    def rank(self) -> int:
        return len(self.tensor.shape)

    def __repr__(self) -> str:
        return f"{self.type} {self.name}"


@dataclass(eq=False, slots=True, repr=False)
class Op:
    """One statement, bound to its schema.

    `inputs` has the operands that were given; a variadic one is a tuple. `settings` has every parameter that
    must be known at conversion time, defaults included, as a bool, int, float, str, tuple of those, or None.
    """

    kind: str
    inputs: dict[str, Value | tuple[Value, ...]]
    settings: dict[str, Any]
    outputs: list[Value]
    opset: int
    blocks: list[Block] = field(default_factory=list)
    where: str = ""  # 'model.mil:412', or 'model.mlmodel: op 17' for a protobuf

    def __post_init__(self) -> None:
        for output in self.outputs:
            output.op = self

    def __getitem__(self, parameter: str) -> Value:
        value = self.inputs[parameter]
        assert isinstance(value, Value), parameter
        return value

    def get(self, parameter: str) -> Value | None:
        return self[parameter] if parameter in self.inputs else None

    def many(self, parameter: str) -> tuple[Value, ...]:
        given = self.inputs.get(parameter, ())
        return given if isinstance(given, tuple) else (given,)

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def name(self) -> str:
        return self.outputs[0].name if self.outputs else self.kind

    def operands(self) -> list[Value]:
        """The direct operands, without what nested blocks read."""
        found: list[Value] = []
        for given in self.inputs.values():
            if isinstance(given, tuple):
                found.extend(given)
            else:
                found.append(given)
        return found

    def reads(self) -> list[Value]:
        """The operands, and every value that a nested block reads or returns."""
        found = self.operands()
        for block in self.blocks:
            found.extend(block.outputs)
            for op in block.ops:
                found.extend(op.reads())
        return found

    def substitute(self, replacements: dict[Value, Value]) -> None:
        """Swap direct operands."""
        for parameter, given in self.inputs.items():
            if isinstance(given, tuple):
                self.inputs[parameter] = tuple(replacements.get(value, value) for value in given)
            elif given in replacements:
                self.inputs[parameter] = replacements[given]

    def __repr__(self) -> str:
        return f"{self.kind} '{self.name}'"


@dataclass(eq=False, slots=True)
class Block:
    inputs: list[Value]
    ops: list[Op]
    outputs: list[Value]

    def walk(self) -> Iterator[Op]:
        """Every op in program order, nested ones after the op that holds them."""
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()

    def copy(self, copies: dict[Value, Value] | None = None) -> Block:
        """A block that shares only constants with this one. `copies` gains each old value's new one."""
        copies = {} if copies is None else copies

        def fresh(values: list[Value]) -> list[Value]:
            copies.update((value, Value(value.name, value.type)) for value in values)
            return [copies[value] for value in values]

        inputs = fresh(self.inputs)
        ops = []
        for op in self.ops:
            blocks = [block.copy(copies) for block in op.blocks]
            ops.append(Op(op.kind, dict(op.inputs), dict(op.settings), fresh(op.outputs), op.opset, blocks, op.where))
            ops[-1].substitute(copies)
        return Block(inputs, ops, [copies.get(value, value) for value in self.outputs])


@dataclass(eq=False)
class Function:
    """`body.inputs` are in the author's order, states last. `output_names` go with `body.outputs`."""

    name: str
    opset: int
    body: Block
    output_names: list[str]
    input_features: dict[str, Feature] = field(default_factory=dict)  # only for those that have something to say
    output_features: dict[str, Feature] = field(default_factory=dict)
    classifier: Classifier | None = None

    def copy(self) -> Function:
        return replace(self, body=self.body.copy())

    def constants(self) -> list[Value]:
        """Each constant that the function uses, once."""
        used = [value for op in self.body.ops for value in op.reads()] + self.body.outputs
        return [value for value in dict.fromkeys(used) if value.constant is not None]


@dataclass(eq=False)
class Program:
    """One model. A pipeline is a program too: its stages are joined into one function."""

    name: str
    functions: dict[str, Function]
    default_function: str
    metadata: Metadata = field(default_factory=Metadata)
    random_weights: bool = False  # seeded values stand in for missing weights
    files: list[Path] = field(default_factory=list)  # everything it was read from, weight files too
