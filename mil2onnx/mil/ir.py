"""Programs, functions, blocks, ops and values.

A `const` statement and an inline literal both become a `Value` with a `constant`, and no op.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .constants import Constant
from .description import Classifier, Detector, Feature, Metadata, Repair
from .ops import SCHEMAS
from .schema import Schema
from .sizes import Outline, Shape
from .traits import Role, Trait
from .types import StateType, TensorType, Type


@dataclass(frozen=True, slots=True)
class Origin:
    """How a value that the source does not declare leads back to one that it does."""

    name: str  # of the source's value
    # If set, this is the source's value, transposed to this order of axes. Otherwise it is a step towards it.
    order: tuple[int, ...] | None = None


@dataclass(eq=False, slots=True, repr=False)
class Value:
    """Compared by identity. Names are for people: nested blocks and pipeline stages may repeat them."""

    name: str
    type: Type
    constant: Constant | None = None
    op: Op | None = None  # None for a constant and for the input of a block
    origin: Origin | None = None  # None for the source's own values
    entries: Shape | None = None  # of a short vector of integers: ask `infer.entries`

    @property
    def source_name(self) -> str:
        return self.origin.name if self.origin else self.name

    @property
    def is_step(self) -> bool:
        """Whether it holds none of the source's values, in any order."""
        return self.origin is not None and self.origin.order is None

    @property
    def tensor(self) -> TensorType:
        """The type of a tensor, or of the tensor in a list or a state."""
        return self.type if isinstance(self.type, TensorType) else self.type.element

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def outline(self) -> Outline:
        return self.tensor.outline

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
    """One statement, bound to its schema. Make one with `build.Builder`.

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
        self.define(self.outputs)

    def copy(self, outputs: list[Value], blocks: Sequence[Block] = ()) -> Op:
        """The same statement, for other results."""
        return Op(self.kind, dict(self.inputs), dict(self.settings), outputs, self.opset, list(blocks), self.where)

    def define(self, outputs: Sequence[Value]) -> None:
        self.outputs = list(outputs)
        for output in outputs:
            output.op = self

    @property
    def is_known(self) -> bool:
        """False for an op that a source names and we lack. It has no schema, and is refused before conversion."""
        return self.kind in SCHEMAS

    @property
    def schema(self) -> Schema:
        return SCHEMAS[self.kind]

    def has(self, traits: Trait) -> bool:
        """Whether the op has any of these traits."""
        schema = SCHEMAS.get(self.kind)
        return schema is not None and bool(schema.traits.value & traits.value)

    def __getitem__(self, parameter: str) -> Value:
        value = self.inputs[parameter]
        assert isinstance(value, Value), parameter
        return value

    def get(self, parameter: str) -> Value | None:
        return self[parameter] if parameter in self.inputs else None

    def many(self, parameter: str) -> tuple[Value, ...]:
        argument = self.inputs.get(parameter, ())
        return argument if isinstance(argument, tuple) else (argument,)

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def name(self) -> str:
        return self.outputs[0].name if self.outputs else self.kind

    def operands(self, role: Role | None = None) -> list[Value]:
        """The direct operands, or those in one role. What nested blocks read is left out."""
        values: list[Value] = []
        for name, argument in self.inputs.items():
            if role is not None and self.schema.parameters[name].role is not role:
                continue
            if isinstance(argument, tuple):
                values.extend(argument)
            else:
                values.append(argument)
        return values

    def reads(self) -> list[Value]:
        """The operands, and every value that a nested block reads or returns."""
        values = self.operands()
        for block in self.blocks:
            values.extend(block.outputs)
            for op in block.ops:
                values.extend(op.reads())
        return values

    def substitute(self, replacements: dict[Value, Value]) -> None:
        """Swap direct operands."""
        for parameter, argument in self.inputs.items():
            if isinstance(argument, tuple):
                self.inputs[parameter] = tuple(replacements.get(value, value) for value in argument)
            elif argument in replacements:
                self.inputs[parameter] = replacements[argument]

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

    def blocks(self) -> list[Block]:
        """This block, and every one within it."""
        return [self, *(block for op in self.walk() for block in op.blocks)]

    def copy(self, copies: dict[Value, Value] | None = None) -> Block:
        """A block that shares only constants with this one. `copies` gains each old value's new one."""
        copies = {} if copies is None else copies

        def fresh(values: list[Value]) -> list[Value]:
            copies.update((value, replace(value, constant=None, op=None)) for value in values)
            return [copies[value] for value in values]

        inputs = fresh(self.inputs)
        ops = []
        for op in self.ops:
            blocks = [block.copy(copies) for block in op.blocks]
            ops.append(op.copy(fresh(op.outputs), blocks))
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
    detector: Detector | None = None
    repairs: tuple[Repair, ...] = ()
    unbatched: Function | None = None  # what this computes for each example, if the option `batch` made it

    @property
    def has_states(self) -> bool:
        return any(isinstance(value.type, StateType) for value in self.body.inputs)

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
    missing_weights: list[Constant] = field(default_factory=list)  # in the source's order; their file is absent
    random_weights: bool = False  # seeded values stand in for missing weights
    files: list[Path] = field(default_factory=list)  # everything it was read from, weight files too
    format: str = ""  # of a source that is no ML Program
    unproven: list[str] = field(default_factory=list)  # what its reader could only infer of an undocumented format
