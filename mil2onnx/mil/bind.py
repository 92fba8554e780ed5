"""Sorts an op's arguments into operands and settings, fills in the defaults, and checks each setting's type."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from .infer.rules import Misfit
from .ir import Value
from .schema import REQUIRED, Form, Parameter, Schema

Inputs: TypeAlias = dict[str, Value | tuple[Value, ...]]

_ENTRY_TYPES: dict[Form, tuple[type, ...]] = {
    Form.INTEGER: (int,),
    Form.FLAG: (int,),
    Form.NUMBER: (int, float),
    Form.TEXT: (str,),
    Form.INTEGERS: (int,),
    Form.FLAGS: (int,),
    Form.LABELS: (int, str),
}
_LISTS = (Form.INTEGERS, Form.FLAGS, Form.LABELS)


def bind(schema: Schema, arguments: Mapping[str, Any], opset: int | None) -> tuple[Inputs, dict[str, Any]]:
    """The operands and the settings. An argument is a tuple of values, or for a setting also a Python value.

    With an `opset`, only the parameters of that opset may be given.
    """
    for name in arguments:
        if name not in schema.parameters:
            raise Misfit(f"has no parameter '{name}'")
    inputs: Inputs = {}
    settings: dict[str, Any] = {}
    for name, parameter in schema.parameters.items():
        argument = arguments.get(name)
        if argument is None:
            is_required = parameter.default is REQUIRED
            if is_required and _is_needed(parameter, opset):
                raise Misfit(f"needs the argument '{name}'")
            if parameter.is_setting:
                settings[name] = None if is_required else parameter.default
        elif opset is not None and not parameter.since <= opset <= parameter.until:
            raise Misfit(f"has no parameter '{name}' in opset ios{opset}")
        elif parameter.is_setting:
            settings[name] = _setting(parameter, argument)
        elif parameter.is_variadic:
            inputs[name] = argument
        else:
            inputs[name] = _single(parameter, argument)
    return inputs, settings


def _is_needed(parameter: Parameter, opset: int | None) -> bool:
    if opset is None:
        return (parameter.since, parameter.until) == (Parameter.since, Parameter.until)
    return parameter.since <= opset <= parameter.until


def _single(parameter: Parameter, values: tuple[Value, ...]) -> Value:
    if len(values) != 1:
        raise Misfit(f"takes one value for '{parameter.name}', not {len(values)}")
    return values[0]


def _entries(parameter: Parameter, argument: Any) -> tuple[Any, ...]:
    if isinstance(argument, tuple) and argument and isinstance(argument[0], Value):
        value = _single(parameter, argument)
        if value.constant is None:
            raise Misfit(f"needs a constant for '{parameter.name}', but '{value.name}' is computed")
        argument = value.constant.array()
    if isinstance(argument, str | int | float) and not isinstance(argument, np.generic):
        return (argument,)
    return tuple(np.ravel(argument).tolist())


def _setting(parameter: Parameter, argument: Any) -> Any:
    """Writers differ on a scalar and a tensor of one element, so either will do."""
    assert parameter.form is not None
    entries = _entries(parameter, argument)
    is_list = parameter.form in _LISTS
    has_type = not entries or isinstance(entries[0], _ENTRY_TYPES[parameter.form])
    if not has_type or (len(entries) != 1 and not is_list):
        shown = entries[0] if len(entries) == 1 else entries
        raise Misfit(f"needs {parameter.form.value} for '{parameter.name}', not {repr(shown)[:60]}")
    if is_list:
        return entries
    return _chosen(parameter, entries[0]) if parameter.choices else entries[0]


def _chosen(parameter: Parameter, spelling: str) -> str:
    """Case does not matter, as Apple's front ends spell some modes both ways."""
    for choice in parameter.choices:
        if choice.lower() == spelling.lower():
            return choice
    raise Misfit(f"has the unknown {parameter.name} '{spelling[:60]}', which can be {', '.join(parameter.choices)}")
