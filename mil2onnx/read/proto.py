"""The ML Program inside a protobuf, to syntax."""

import functools
from typing import Any

import numpy as np

from .. import blob
from ..errors import Error, InvalidModelError, UnsupportedError
from ..mil.constants import Immediate
from ..mil.types import ListType, StateType, TensorType, Type, is_float, is_integer
from .literals import immediate
from .messages import decode
from .syntax import (
    Argument,
    BlobReference,
    Body,
    Declaration,
    Definition,
    Literal,
    Statement,
    takes_attribute,
    tensor_type,
)

DATA_TYPES = {
    **{1: "bool", 2: "string", 10: "fp16", 11: "fp32", 12: "fp64", 13: "bf16", 21: "int8", 22: "int16", 23: "int32"},
    **{24: "int64", 25: "int4", 31: "uint8", 32: "uint16", 33: "uint32", 34: "uint64", 35: "uint4", 36: "uint2"},
    **{37: "uint1", 38: "uint6", 39: "uint3", 40: "fp8e4m3fn", 41: "fp8e5m2"},
}
_DAMAGED = "the model is damaged; copy or export it again"


def read_program(program: Any, prefix: str) -> list[Definition]:
    reader = _Reader()
    try:
        return [reader.function(entry.key, entry.value) for entry in sorted(program.functions, key=lambda e: e.key)]
    except Error as error:
        error.where = f"{prefix}{reader.count}"
        raise


class _Reader:
    def __init__(self) -> None:
        self.count = 0

    def function(self, name: str, function: Any) -> Definition:
        for entry in function.blocks:
            if entry.key == function.opset:
                inputs = _declarations(function.inputs)
                return Definition(name, function.opset, self._body(entry.value)._replace(inputs=inputs), {})
        raise InvalidModelError(f"function '{name}' has no block for its opset '{function.opset}'", hint=_DAMAGED)

    def _body(self, block: Any) -> Body:
        first = self.count
        statements = [self._statement(operation) for operation in block.operations]
        return Body(first, _declarations(block.inputs), statements, list(block.outputs), self.count)

    def _statement(self, operation: Any) -> Statement:
        self.count += 1
        place, kind = self.count, operation.type
        arguments: dict[str, tuple[Argument, ...]] = {
            entry.key: tuple(_literal(given.value) if given.HasField("value") else given.name for given in bindings)
            for entry in operation.inputs
            if (bindings := entry.value.bindings)
        }
        for entry in operation.attributes:
            if takes_attribute(kind, entry.key):
                arguments[entry.key] = (_literal(entry.value),)
        results = _declarations(operation.outputs)
        return Statement(place, kind, results, arguments, [self._body(block) for block in operation.blocks])


def _declarations(declared: Any) -> list[Declaration]:
    if not all(entry.name for entry in declared):
        raise InvalidModelError("a value has no name", hint=_DAMAGED)
    return [(entry.name, _type(entry.type)) for entry in declared]


@functools.lru_cache(maxsize=4096)
def _type(data: bytes) -> Type | None:
    type = decode("Type", data)
    if type.HasField("tensor"):
        return _tensor_type(type.tensor)
    if type.list.element.HasField("tensor"):
        length = type.list.length.constant.size if type.list.length.HasField("constant") else None
        return ListType(_tensor_type(type.list.element.tensor), length)
    if type.state.element.HasField("tensor"):
        return StateType(_tensor_type(type.state.element.tensor))
    return None


def _tensor_type(tensor: Any) -> TensorType:
    if tensor.rank < 0 or any(size.unknown.variadic for size in tensor.dimensions):
        raise UnsupportedError("a tensor has an unknown rank", hint="export the model with inputs of fixed rank")
    shape = tuple(size.constant.size if size.HasField("constant") else None for size in tensor.dimensions)
    return tensor_type(DATA_TYPES.get(tensor.dataType, f"data type {tensor.dataType}"), shape)


def _literal(value: Any) -> Literal:
    type = _type(value.type)
    if isinstance(type, ListType) and not type.element.rank:
        dtype = type.element.dtype
        items = [item for entry in value.immediate.list.values for item in _listed(entry.immediate.tensor, dtype)]
        return immediate(TensorType(dtype, (len(items),)), items)
    if not isinstance(type, TensorType) or not type.is_static:
        raise InvalidModelError(f"a constant cannot be {type or 'without a tensor type'}", hint=_DAMAGED)
    if value.HasField("blob"):
        return BlobReference(type, value.blob.fileName, value.blob.offset)
    tensor = value.immediate.tensor
    if not tensor.HasField("bytes") or type.dtype == "string":
        return immediate(type, _listed(tensor, type.dtype))
    data = np.frombuffer(tensor.bytes.values, np.uint8)
    if data.size != type.nbytes:
        raise InvalidModelError(f"{type} needs {type.nbytes:,} bytes, but has {data.size:,}", hint=_DAMAGED)
    values = data != 0 if type.dtype == "bool" else blob.decode(data, type.dtype, type.size)
    return Immediate(values.reshape(type.dims), type.dtype)


def _listed(tensor: Any, dtype: str) -> list[Any]:
    """The values, from the fields that can hold this element type."""
    if is_float(dtype):
        return list(tensor.floats.values or tensor.doubles.values)
    if is_integer(dtype):
        return list(tensor.ints.values or tensor.longs.values)
    return list(tensor.bools.values if dtype == "bool" else tensor.strings.values)
