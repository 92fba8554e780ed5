"""The only maker of ops: it binds the arguments, works out the results' types, and checks the whole."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InvalidModelError
from .bind import bind
from .check import check_op
from .constants import Constant, Immediate
from .infer import infer
from .infer.dtypes import result_dtype
from .infer.entries import note_entries
from .infer.redeclare import redeclare
from .infer.rules import Misfit
from .ir import Block, Op, Origin, Value
from .ops import SCHEMAS
from .schema import Schema
from .sizes import Dim, Shape, merged, with_symbols
from .types import TensorType, Type

_NARROWED = {"float64": np.float32, "int64": np.int32}


class Builder:
    """Appends ops to `ops`. They are placed at `where`, and their results count as steps towards `origin`.

    An operand is a `Value`, a `Constant` or numbers; a variadic one is a list of those. None leaves an argument out.
    """

    def __init__(self, opset: int, where: str = "", origin: str = "value") -> None:
        self.opset, self.where, self.origin = opset, where, origin
        self.ops: list[Op] = []
        self._redeclared: set[Value] = set()

    def value(self, type: Type, suffix: str, constant: Constant | None = None) -> Value:
        """A value that the source does not declare."""
        return Value(f"{self.origin}/{suffix}", type, constant, origin=Origin(self.origin))

    def const(self, values: Constant | Any, name: str = "") -> Value:
        """Python's and NumPy's 64-bit numbers become 32-bit ones."""
        if isinstance(values, Constant):
            constant = values
        else:
            array = np.asarray(values)
            constant = Immediate(array.astype(_NARROWED.get(array.dtype.name, array.dtype), copy=False))
        return Value(name, constant.type, constant) if name else self.value(constant.type, "const", constant)

    def op(
        self,
        kind: str,
        /,
        *,
        result_shape: Sequence[Dim | None] | None = None,
        result_dtype: str | None = None,
        **arguments: Any,
    ) -> Value:
        """An op with one result. Give `result_shape` or `result_dtype` where you know more than the operands show."""
        op = self._bound(SCHEMAS[kind], arguments)
        (inferred,) = infer(op)
        shape = _merged(op, inferred, result_shape)
        result = self.value(TensorType(result_dtype or _dtype(op, 0), shape), kind)
        return self._appended(op, [result]).output

    def results(self, kind: str, /, **arguments: Any) -> list[Value]:
        """An op with any number of results, whose ranks follow from its operands."""
        op = self._bound(SCHEMAS[kind], arguments)
        shapes = [_merged(op, shape, None) for shape in infer(op)]
        outputs = [self.value(TensorType(_dtype(op, index), shape), kind) for index, shape in enumerate(shapes)]
        return self._appended(op, outputs).outputs

    def define(self, kind: str, outputs: Sequence[Value], blocks: Sequence[Block] = (), /, **arguments: Any) -> Op:
        """An op that computes these values, whose names and types the caller has chosen."""
        op = self._bound(SCHEMAS[kind], arguments)
        op.blocks = list(blocks)
        return self._appended(op, outputs)

    def statement(
        self, kind: str, arguments: Mapping[str, tuple[Value, ...]], outputs: list[Value], blocks: list[Block]
    ) -> Op:
        """An op as a source writes it, held to its opset and to exact types. An unknown one is kept as it is."""
        schema = SCHEMAS.get(kind)
        if schema is None or schema.is_extension:
            inputs = {name: values[0] if len(values) == 1 else values for name, values in arguments.items()}
            # A source's op that is named like one of ours must not be taken for it.
            op = Op(kind if schema is None else f"custom.{kind}", inputs, {}, outputs, self.opset, blocks, self.where)
        else:
            op = self._op(schema, {name: values or None for name, values in arguments.items()}, self.opset, outputs)
            op.blocks = blocks
            op.define(outputs)
            redeclare(op, self._redeclared)
            check_op(op, as_written=True)
        self.ops.append(op)
        return op

    def _bound(self, schema: Schema, arguments: Mapping[str, Any]) -> Op:
        """Our own ops may use the parameters of any opset."""
        return self._op(schema, {name: self._argument(schema, name, arguments[name]) for name in arguments}, None)

    def _argument(self, schema: Schema, name: str, argument: Any) -> Any:
        parameter = schema.parameters.get(name)
        if argument is None or parameter is None:
            return argument
        if parameter.is_setting:
            return (argument,) if isinstance(argument, Value) else argument
        listed = argument if parameter.is_variadic else [argument]
        return tuple(operand if isinstance(operand, Value) else self.const(operand) for operand in listed)

    def _op(self, schema: Schema, arguments: Mapping[str, Any], opset: int | None, outputs: Sequence[Value] = ()) -> Op:
        try:
            inputs, settings = bind(schema, arguments, opset)
        except Misfit as misfit:
            hint = f"its parameters are {', '.join(schema.parameters)}"
            subject = f"{schema.kind} '{outputs[0].name}'" if outputs else schema.kind
            raise InvalidModelError(f"{subject} {misfit}", where=self.where or None, hint=hint) from None
        return Op(schema.kind, inputs, settings, [], self.opset, [], self.where)

    def _appended(self, op: Op, outputs: Sequence[Value]) -> Op:
        op.define(outputs)
        check_op(op)
        note_entries(op)
        self.ops.append(op)
        return op


def _dtype(op: Op, index: int) -> str:
    dtype = result_dtype(op, index)
    assert dtype is not None, f"{op.kind} needs result_dtype"
    return dtype


def _merged(op: Op, inferred: Shape | None, given: Sequence[Dim | None] | None) -> Shape:
    """Where they contradict each other, the check refuses the op."""
    if given is None:
        assert inferred is not None, f"{op.kind} needs result_shape"
        return inferred
    if inferred is None or len(inferred) != len(given):
        return with_symbols(given)
    return merged(given, inferred)
