"""Writes a function as MIL text, with its constants inline."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from .ir import Block, Function, Op, Value
from .types import Array, TensorType

_SHAPES = "dict<string, tensor<int32, [?]>>"
_SETTING_TYPES = {"b": "bool", "i": "int32", "f": "fp32", "U": "string"}


def to_text(function: Function) -> str:
    """Text that reads back to the same arithmetic. Of our own ops, only `classify` can be read back."""
    return _Printer().program(function)


def _element(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_element, value))}]"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\r", "\\r") + '"'
    if isinstance(value, float) and math.isfinite(value):
        return re.sub(r"\.?0*p", "p", value.hex())
    return str(value).lower()


def _literal(type: TensorType, values: Array) -> str:
    return f"{type}({_element(values.tolist())})"


def _setting(value: Any) -> str:
    values = np.array(value) if value != () else np.zeros(0, np.int32)
    dtype = _SETTING_TYPES[values.dtype.kind]
    if dtype == "int32" and values.size and (values != values.astype(np.int32)).any():
        dtype = "int64"
    return _literal(TensorType(dtype, values.shape), values)


def _dictionary(pairs: Iterable[tuple[str, str]]) -> str:
    return "{" + ", ".join(f"{{{_element(key)}, {value}}}" for key, value in pairs) + "}"


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[Value, str] = {}
        self.taken: dict[str, int] = {}

    def program(self, function: Function) -> str:
        body = function.body
        inputs = self._declare(body.inputs)
        results, aliases = [], []
        for name, value in zip(function.output_names, body.outputs, strict=True):
            if value not in self.names:
                results.append(self._name(value, name))
            elif self.names[value] == name:
                results.append(name)
            else:
                results.append(self._name(Value(name, value.type)))
                aliases.append(f"{value.type} {results[-1]} = identity(x = {self.names[value]});")
        for value in function.constants():
            assert value.constant is not None
            literal = _literal(value.tensor, value.constant.array())
            self.lines.append(f"        {value.type} {self._name(value)} = const()[val = {literal}];")
        for op in body.ops:
            self._op(op, "        ")
        header = f"    func {_identifier(function.name)}<ios{function.opset}>({inputs}) {self._attributes(function)}{{"
        footer = [*(f"        {alias}" for alias in aliases), f"    }} -> ({', '.join(results)});", "}", ""]
        return "\n".join(["program(1.3)", "{", header, *self.lines, *footer])

    def _name(self, value: Value, wanted: str | None = None) -> str:
        if value not in self.names:
            name = base = _identifier(wanted or value.name)
            while name in self.taken:
                self.taken[base] += 1
                name = f"{base}_{self.taken[base]}"
            self.taken[name] = 0
            self.names[value] = name
        return self.names[value]

    def _declare(self, values: list[Value]) -> str:
        return ", ".join(f"{value.type} {self._name(value)}" for value in values)

    def _op(self, op: Op, indent: str) -> None:
        arguments = {}
        for parameter, given in op.inputs.items():
            listed = ", ".join(self._name(value) for value in op.many(parameter))
            arguments[parameter] = f"({listed})" if isinstance(given, tuple) else listed
        parameters = op.schema.parameters if op.is_known else {}
        for parameter, value in op.settings.items():
            if value is not None and not (parameter in parameters and _same(value, parameters[parameter].default)):
                arguments[parameter] = _setting(value)
        results = f"{self._declare(op.outputs)} = " if op.outputs else ""
        listed = ", ".join(f"{parameter} = {given}" for parameter, given in sorted(arguments.items()))
        self.lines.append(f"{indent}{results}{op.kind}({listed})")
        for block in op.blocks:
            self._block(block, indent + "    ")
        self.lines[-1] += ";"

    def _block(self, block: Block, indent: str) -> None:
        self.lines.append(f"{indent}({self._declare(block.inputs)}) {{" if block.inputs else f"{indent}{{")
        for op in block.ops:
            self._op(op, indent + "    ")
        self.lines.append(f"{indent}}} -> ({', '.join(self._name(value) for value in block.outputs)})")

    def _attributes(self, function: Function) -> str:
        given = function.input_features
        features = {self.names[value]: given[value.name] for value in function.body.inputs if value.name in given}
        attributes, parts = [], []
        if defaults := [(name, str(f.default_value)) for name, f in features.items() if f.default_value is not None]:
            attributes.append(f"CoreML_InputDefaultValues = dict<string, fp32>({_dictionary(defaults)})")
        if shapes := [(name, _element(f.default_shape)) for name, f in features.items() if f.default_shape]:
            parts.append(("DefaultShapes", _SHAPES, shapes))
        bounds = {name: [(a, -1 if b is None else b) for a, b in f.ranges] for name, f in features.items() if f.ranges}
        if bounds:
            ranges = [(name, _element(axes)) for name, axes in bounds.items()]
            parts.append(("RangeDims", "dict<string, list<tensor<int32, [2]>, ?>>", ranges))
        if listed := {name: f.enumerated for name, f in features.items() if f.enumerated}:
            rows = zip(*listed.values(), strict=False)
            joint = [(str(i), _dictionary(zip(listed, map(_element, row), strict=True))) for i, row in enumerate(rows)]
            parts.append(("EnumeratedShapes", f"dict<string, {_SHAPES}>", joint))
        if parts:
            types = ", ".join(f"tuple<string, {type}>" for _, type, _ in parts)
            values = ", ".join(f'("{key}", {_dictionary(pairs)})' for key, _, pairs in parts)
            attributes.append(f"FlexibleShapeInformation = tuple<{types}>(({values}))")
        return f"[{', '.join(attributes)}] " if attributes else ""


def _identifier(name: str) -> str:
    return re.sub(r"[^\w@.]", "_", name) or "value"


def _same(value: Any, default: Any) -> bool:
    return type(value) is type(default) and bool(value == default)
