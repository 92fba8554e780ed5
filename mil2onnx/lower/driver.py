"""Walks a function's ops and calls their lowerings."""

from collections.abc import Sequence
from typing import Any

from ..errors import Error, UnsupportedError
from ..mil.constants import Constant
from ..mil.ir import Block, Op, Value
from ..mil.traits import Trait
from ..mil.types import BITS, ListType, is_integer
from .graph import Graph, Tensor, carrier
from .registry import lowerings
from .weights.encodings import encode
from .weights.plan import Form


class Driver:
    def __init__(self) -> None:
        self._constants: dict[Constant, Tensor] = {}

    def constant(self, g: Graph, constant: Constant, name: str) -> Tensor:
        if constant not in self._constants:

            def make() -> str:
                outer, g.model.scope = g.model.scope, name
                with g.model.expanding_on_each_run(g.model.plan.form(constant) is Form.ON_EACH_RUN):
                    tensor_name = encode(g.root, g.model.plan.stored(constant), name).name
                g.model.scope = outer
                return tensor_name

            self._constants[constant] = Tensor(make, carrier(constant.type.dtype), constant.type.outline, constant)
        return self._constants[constant]

    def block(self, g: Graph, block: Block, inputs: Sequence[Tensor]) -> list[Tensor]:
        for value, tensor in zip(block.inputs, inputs, strict=True):
            g.values[value] = self._declared(value, tensor)
        outer = g.model.scope
        for op in block.ops:
            g.model.scope = op.name
            try:
                self._lower(g, op)
            except Error as error:
                error.where = error.where or f"{op.where}: {op!r}"
                raise
        g.model.scope = outer
        return [self._operand(g, value) for value in block.outputs]

    def _operand(self, g: Graph, value: Value) -> Tensor:
        return g.values[value] if value.constant is None else self.constant(g, value.constant, value.name)

    def _lower(self, g: Graph, op: Op) -> None:
        lowering = lowerings().get(op.kind)
        if lowering is None:
            raise UnsupportedError(f"there is no lowering for {op.kind}")
        arguments: dict[str, Any] = dict.fromkeys(op.schema.parameters)
        arguments.update(op.settings)
        for name in op.inputs:
            operands = tuple(self._operand(g, value) for value in op.many(name))
            arguments[name] = operands if op.schema.parameters[name].is_variadic else operands[0]
        if lowering.wants_op:
            arguments["op"] = op
        first = len(g.nodes)
        returned = lowering.function(g, **arguments)
        for node in g.nodes[first:]:
            node.source = op
        results = [returned] if isinstance(returned, Tensor) else list(returned or ())
        for value, result in zip(op.outputs, results, strict=True):
            if not isinstance(value.type, ListType):
                result = g.cast(result, carrier(value.dtype))
                if op.has(Trait.WRAPS):
                    result = _wrap(g, result, value.dtype)
            g.values[value] = self._declared(value, result)
            if len(g.nodes) > first and result.constant is None:
                g.model.values.setdefault(result.name, value)

    @staticmethod
    def _declared(value: Value, tensor: Tensor) -> Tensor:
        return tensor if isinstance(value.type, ListType) else tensor.shaped(value.outline)


def _wrap(g: Graph, x: Tensor, dtype: str) -> Tensor:
    """Bring an integer back into the range of its MIL type, as two's complement does."""
    if not is_integer(dtype) or BITS[dtype] >= BITS[x.dtype]:
        return x
    # Arithmetic rather than a narrowing Cast, which some providers saturate.
    span = 1 << BITS[dtype]
    if dtype.startswith("u"):
        return g.Mod(x, g.like(x, span))
    half = g.like(x, span // 2)
    return g.Sub(g.Mod(g.Add(x, half), g.like(x, span)), half)
