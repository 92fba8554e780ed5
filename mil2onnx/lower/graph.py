"""A small builder over ONNX graphs: `g.Add(x, y)` appends a node and returns its result."""

from __future__ import annotations

import contextlib
import functools
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from ..mil.constants import Constant, Immediate
from ..mil.ir import Block, Op, Value
from ..mil.sizes import Outline
from ..mil.types import DOUBLE, NUMPY, Array, is_float
from ..options import Options
from .weights.plan import Plan

Item = TypeVar("Item")

ML = "ai.onnx.ml"  # the domain of ONNX's ops for classical models

_RESULT_TYPES = {
    **dict.fromkeys(("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "IsInf", "IsNaN"), "bool"),
    **dict.fromkeys(("ArgMax", "ArgMin", "NonZero", "NonMaxSuppression", "Shape", "Size"), "int64"),
    **dict.fromkeys(("DequantizeLinear", "RandomNormal", "RandomUniform"), "fp32"),
    "MatMulInteger": "int32",
}


def carrier(dtype: str) -> str:
    """The element type that holds a MIL type inside the graph. ONNX Runtime has few kernels for the narrow ones."""
    if is_float(dtype):
        return "fp32"
    if dtype == DOUBLE:
        return "fp64"
    if dtype in ("bool", "string"):
        return dtype
    return "int64" if dtype in ("uint32", "int64", "uint64") else "int32"


class Tensor:
    """A value in the graph. `shape` is known for constants and for MIL's own values, and is None otherwise.

    A constant enters the graph only when a node uses it.
    """

    __slots__ = ("_make", "_name", "constant", "dtype", "shape")

    def __init__(
        self,
        name: str | Callable[[], str],
        dtype: str,
        shape: Outline | None = None,
        constant: Constant | None = None,
    ) -> None:
        self._name = name if isinstance(name, str) else ""
        self._make: Callable[[], str] | None = None if isinstance(name, str) else name
        self.dtype, self.shape, self.constant = dtype, shape, constant

    @property
    def name(self) -> str:
        if self._make is not None:
            self._name, self._make = self._make(), None
        return self._name

    @property
    def sizes(self) -> Outline:
        """The shape, for a caller that holds one of MIL's values."""
        assert self.shape is not None
        return self.shape

    @property
    def rank(self) -> int:
        return len(self.sizes)

    def values(self) -> Array | None:
        """The elements of a constant. For small ones: a weight should stay encoded."""
        return None if self.constant is None else self.constant.array().astype(NUMPY[self.dtype], copy=False)

    def shaped(self, shape: Outline | None) -> Tensor:
        """The same value, with a shape that the caller knows."""
        return Tensor(lambda: self.name, self.dtype, shape, self.constant)


Operand = Tensor | Array | Sequence[int] | int | None


@dataclass(slots=True)
class Node:
    op_type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    domain: str = ""
    name: str = ""
    is_deferred: bool = False  # see `Graph.on_each_run`
    keeps_fp32: bool = False  # whatever the precision that was asked for
    # Of a first operand in fp32. ONNX Runtime overwrites one, and spares a copy, only if all its sizes have names.
    operand_shape: Outline | None = None
    source: Op | None = None  # whose lowering made it


@dataclass
class Subgraph:
    """The body of an If or a Loop. Pass it as an attribute."""

    inputs: list[Tensor]
    nodes: list[Node]
    outputs: list[Tensor]


class Lowerer(Protocol):
    """What the builder needs from the driver."""

    def block(self, g: Graph, block: Block, inputs: Sequence[Tensor]) -> list[Tensor]: ...

    def constant(self, g: Graph, constant: Constant, name: str) -> Tensor: ...


@dataclass
class Model:
    """What a graph shares with its subgraphs."""

    options: Options
    lowerer: Lowerer
    plan: Plan
    initializers: dict[str, Constant] = field(default_factory=dict)
    types: dict[str, str] = field(default_factory=dict)
    shapes: dict[str, Outline] = field(default_factory=dict)  # of the operands of Reshape, where known
    taken: dict[str, int] = field(default_factory=dict)
    small: dict[tuple[str, Outline, bytes], Tensor] = field(default_factory=dict)
    memo: dict[Hashable, Any] = field(default_factory=dict)
    values: dict[str, Value] = field(default_factory=dict)  # the tensors that hold a MIL value
    reshaped: dict[Value, Outline] = field(default_factory=dict)  # the shape of a tensor in `values`, if another
    magnified: set[Value] = field(default_factory=set)  # MIL values whose smallest elements must be right
    expands_on_each_run: bool = False
    scope: str = "value"  # the MIL name that new nodes are named after

    @contextlib.contextmanager
    def expanding_on_each_run(self, is_wanted: bool = True) -> Iterator[None]:
        """The weights that are encoded meanwhile are not to be folded at load."""
        outer, self.expands_on_each_run = self.expands_on_each_run, is_wanted
        yield
        self.expands_on_each_run = outer

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            self.taken[wanted] += 1
            name = f"{wanted}_{self.taken[wanted]}"
        self.taken[name] = 0
        return name


class Graph:
    """Any capitalised method is an ONNX op. Operands are positional and attributes are keywords.

    An int or a list of ints as an operand is an int64 constant, and None is an operand left out. The result has the
    first operand's element type unless the op says otherwise; `dtype=` states it where that rule is wrong.
    """

    def __init__(self, model: Model, parent: Graph | None = None) -> None:
        self.model, self.options = model, model.options
        self.root: Graph = parent.root if parent else self
        self.nodes: list[Node] = []
        self._keeps_fp32 = False
        # What each MIL value is in this graph. A state maps to its current contents.
        self.values: ChainMap[Value, Tensor] = parent.values.new_child() if parent else ChainMap()

    def __getattr__(self, op_type: str) -> Callable[..., Tensor]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return functools.partial(self._single, op_type)

    def _single(self, op_type: str, *operands: Operand, dtype: str | None = None, **attributes: Any) -> Tensor:
        tensors = [self._tensor(operand) for operand in operands]
        is_sure = self is self.root  # what a branch declares holds only when it runs
        if op_type == "Reshape" and is_sure and (operand := tensors[0]) is not None and operand.shape is not None:
            self.model.shapes[operand.name] = operand.shape
        if dtype is None:
            dtype = _RESULT_TYPES.get(op_type)
        if dtype is None:
            source = tensors[1 if op_type == "Where" else 0]
            assert source is not None
            dtype = source.dtype
        return self.node(op_type, tensors, [dtype], **attributes)[0]

    def _tensor(self, operand: Operand) -> Tensor | None:
        if operand is None or isinstance(operand, Tensor):
            return operand
        return self.const(operand) if isinstance(operand, np.ndarray) else self.const(operand, "int64")

    def node(
        self, op_type: str, operands: Sequence[Operand], dtypes: Sequence[str], domain: str = "", **attributes: Any
    ) -> list[Tensor]:
        """A node with one result for each entry of `dtypes`. An attribute that is None is left out."""
        inputs = ["" if (tensor := self._tensor(operand)) is None else tensor.name for operand in operands]
        while inputs and not inputs[-1]:
            inputs.pop()
        results = [self.variable(dtype, suffix=op_type) for dtype in dtypes]
        present = {key: value for key, value in attributes.items() if value is not None}
        self.nodes.append(
            Node(op_type, inputs, [result.name for result in results], present, domain, keeps_fp32=self._keeps_fp32)
        )
        return results

    @contextlib.contextmanager
    def in_fp32(self) -> Iterator[None]:
        """For arithmetic that is right only with fp32's range and digits."""
        outer, self._keeps_fp32 = self._keeps_fp32, True
        yield
        self._keeps_fp32 = outer

    def variable(self, dtype: str, shape: Outline | None = None, suffix: str = "in") -> Tensor:
        """A new name, such as an input of a subgraph."""
        name = self.model.fresh(f"{self.model.scope}/{suffix}")
        self.model.types[name] = dtype
        return Tensor(name, dtype, shape)

    def initializer(self, constant: Constant, name: str) -> Tensor:
        """Store a constant exactly as it is typed."""

        def make() -> str:
            unique = self.model.fresh(name)
            self.model.initializers[unique] = constant
            self.model.types[unique] = constant.type.dtype
            return unique

        return Tensor(make, constant.type.dtype, constant.type.outline, constant)

    def const(self, values: Any, dtype: str | None = None) -> Tensor:
        """A small constant, stored once however often it is asked for."""
        constant = Immediate(np.asarray(values, NUMPY[dtype] if dtype else None), dtype)
        dtype = constant.type.dtype
        if dtype == "string":
            return self.initializer(constant, f"{self.model.scope}/const")
        key = (dtype, constant.type.outline, constant.values.tobytes())
        if key not in self.model.small:
            self.model.small[key] = self.initializer(constant, f"{self.model.scope}/const")
        return self.model.small[key]

    def like(self, tensor: Tensor, values: Any) -> Tensor:
        """A constant of the tensor's element type."""
        return self.const(values, tensor.dtype)

    def weight(self, constant: Constant) -> Tensor:
        """A constant of any size, in its carrier type, stored as `--weights` asks."""
        return self.model.lowerer.constant(self.root, constant, f"{self.model.scope}/weight")

    def on_each_run(self, constant: Tensor) -> Tensor:
        """The same tensor, but nothing that is computed from it is folded at load. `folding.py` sees to that."""
        result = self.Reshape(constant, [size or 0 for size in constant.sizes])
        self.nodes[-1].is_deferred = True
        return result.shaped(constant.shape)

    def rows_on_each_run(self, constant: Tensor, rows: range) -> Tensor:
        start = self.on_each_run(self.const([rows.start], "int64"))
        return self.Slice(constant, start, [rows.stop], [0]).shaped((len(rows), *constant.sizes[1:]))

    def once(self, key: Hashable, make: Callable[[], Item]) -> Item:
        """What `make` returned the first time that it was called for this key."""
        if key not in self.model.memo:
            self.model.memo[key] = make()
        return self.model.memo[key]  # type: ignore[no-any-return]

    def cast(self, tensor: Tensor, dtype: str) -> Tensor:
        if tensor.dtype == dtype:
            return tensor
        if isinstance(tensor.constant, Immediate) and dtype == "int64" and not is_float(tensor.dtype):
            return self.const(tensor.constant.values, dtype)
        return self.node("Cast", [tensor], [dtype], to=ELEMENT_TYPES[dtype])[0].shaped(tensor.shape)

    def subgraph(self, inputs: Sequence[Tensor], body: Callable[[Graph], Sequence[Tensor]]) -> Subgraph:
        """Build a nested graph. `inputs` come from `variable`, and `body` may use anything of this graph."""
        inner = Graph(self.model, self)
        # A subgraph's outputs must be its own nodes' results, each a different one.
        outputs = []
        for result in body(inner):
            outputs.append(inner.Identity(result))
            outputs[-1].shape = result.shape
        return Subgraph(list(inputs), inner.nodes, outputs)

    def block(self, block: Block, inputs: Sequence[Tensor] = ()) -> list[Tensor]:
        """Lower a MIL block into this graph, and return its outputs. A block may be lowered more than once."""
        return self.model.lowerer.block(self, block, inputs)


# TensorProto.DataType
ELEMENT_TYPES = {
    "fp32": 1,
    "uint8": 2,
    "int8": 3,
    "uint16": 4,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "string": 8,
    "bool": 9,
    "fp16": 10,
    "fp64": 11,
    "uint32": 12,
    "uint64": 13,
    "uint4": 21,
    "int4": 22,
}
