"""The ML Program inside a protobuf, to syntax."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import blob
from ...errors import Error, InvalidModelError, UnsupportedError
from ...mil.constants import Immediate
from ...mil.types import ListType, StateType, TensorType, Type, is_float, is_integer
from .. import messages
from ..containers.weight_files import BlobReference
from ..declared_types import checked_tensor_type
from .literals import immediate
from .syntax import Argument, Body, Declaration, Definition, Literal, Statement, is_argument

_DATA_TYPES = {
    1: "bool",
    2: "string",
    10: "fp16",
    11: "fp32",
    12: "fp64",
    13: "bf16",
    21: "int8",
    22: "int16",
    23: "int32",
    24: "int64",
    25: "int4",
    31: "uint8",
    32: "uint16",
    33: "uint32",
    34: "uint64",
    35: "uint4",
    36: "uint2",
    37: "uint1",
    38: "uint6",
    39: "uint3",
    40: "fp8e4m3fn",
    41: "fp8e5m2",
}
_DAMAGED = "the model is damaged; copy or export it again"


def read_protobuf(program: Any, locate: Callable[[int], str]) -> list[Definition]:
    """`locate` turns the number of an op into the text that an error shows for it."""
    reader = _Reader()
    entries = sorted(program.functions, key=lambda entry: entry.key)
    try:
        return [reader.function(entry.key, entry.value) for entry in entries]
    except Error as error:
        error.where = locate(reader.op_count)
        raise


class _Reader:
    def __init__(self) -> None:
        self.op_count = 0
        self._types: dict[bytes, Type | None] = {}

    def function(self, name: str, function: Any) -> Definition:
        for entry in function.blocks:
            if entry.key == function.opset:
                inputs = self._declarations(function.inputs)
                return Definition(name, function.opset, self._body(entry.value)._replace(inputs=inputs), {})
        raise InvalidModelError(f"function '{name}' has no block for its opset '{function.opset}'", hint=_DAMAGED)

    def _body(self, block: Any) -> Body:
        place = self.op_count
        statements = [self._statement(operation) for operation in block.operations]
        return Body(place, self._declarations(block.inputs), statements, list(block.outputs), self.op_count)

    def _statement(self, operation: Any) -> Statement:
        self.op_count += 1
        place, kind = self.op_count, operation.type
        arguments = {
            entry.key: tuple(self._argument(binding) for binding in bindings)
            for entry in operation.inputs
            if (bindings := entry.value.bindings)
        }
        for entry in operation.attributes:
            if is_argument(kind, entry.key):
                arguments[entry.key] = (self._literal(entry.value),)
        results = self._declarations(operation.outputs)
        return Statement(place, kind, results, arguments, [self._body(block) for block in operation.blocks])

    def _argument(self, binding: Any) -> Argument:
        return self._literal(binding.value) if binding.HasField("value") else str(binding.name)

    def _declarations(self, entries: Any) -> list[Declaration]:
        if not all(entry.name for entry in entries):
            raise InvalidModelError("a value has no name", hint=_DAMAGED)
        return [Declaration(entry.name, self._type(entry.type)) for entry in entries]

    def _type(self, serialized: bytes) -> Type | None:
        if serialized not in self._types:
            self._types[serialized] = _read_type(messages.decode("Type", serialized))
        return self._types[serialized]

    def _literal(self, value: Any) -> Literal:
        type = self._type(value.type)
        if isinstance(type, ListType) and type.element.rank == 0:
            return _list_of_scalars(value.immediate.list, type.element.dtype)
        if not isinstance(type, TensorType) or not type.is_static:
            raise InvalidModelError(f"a constant cannot be {type or 'without a tensor type'}", hint=_DAMAGED)
        if value.HasField("blob"):
            return BlobReference(type, value.blob.fileName, value.blob.offset)
        return _tensor(value.immediate.tensor, type)


def _read_type(message: Any) -> Type | None:
    if message.HasField("tensor"):
        return _tensor_type(message.tensor)
    if message.list.element.HasField("tensor"):
        return ListType(_tensor_type(message.list.element.tensor), _size(message.list.length))
    if message.state.element.HasField("tensor"):
        return StateType(_tensor_type(message.state.element.tensor))
    return None


def _tensor_type(message: Any) -> TensorType:
    if message.rank < 0 or any(dimension.unknown.variadic for dimension in message.dimensions):
        raise UnsupportedError("a tensor has an unknown rank", hint="export the model with inputs of fixed rank")
    dtype = _DATA_TYPES.get(message.dataType, f"data type {message.dataType}")
    return checked_tensor_type(dtype, tuple(_size(dimension) for dimension in message.dimensions))


def _size(dimension: Any) -> int | None:
    return int(dimension.constant.size) if dimension.HasField("constant") else None


def _list_of_scalars(message: Any, dtype: str) -> Immediate:
    items = [item for value in message.values for item in _elements(value.immediate.tensor, dtype)]
    return immediate(TensorType(dtype, (len(items),)), items)


def _tensor(message: Any, type: TensorType) -> Immediate:
    if not message.HasField("bytes") or type.dtype == "string":
        return immediate(type, _elements(message, type.dtype))
    data = np.frombuffer(message.bytes.values, np.uint8)
    if data.size != type.nbytes:
        raise InvalidModelError(f"{type} needs {type.nbytes:,} bytes, but has {data.size:,}", hint=_DAMAGED)
    values = data != 0 if type.dtype == "bool" else blob.decode(data, type.dtype, type.size)
    return Immediate(values.reshape(type.dims), type.dtype)


def _elements(tensor: Any, dtype: str) -> list[Any]:
    """From the fields that can hold this element type."""
    if is_float(dtype):
        return list(tensor.floats.values or tensor.doubles.values)
    if is_integer(dtype):
        return list(tensor.ints.values or tensor.longs.values)
    return list(tensor.bools.values if dtype == "bool" else tensor.strings.values)
