"""How an op's parameters are described, and how a statement's arguments are bound to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

from ..errors import InvalidModelError
from .program import Block, Op, Value
from .types import IOS15, IOS26

REQUIRED: Final = object()


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Any = REQUIRED
    is_setting: bool = False
    is_variadic: bool = False
    # Outside these opsets the parameter cannot be given, and has its default (or None).
    since: int = IOS15
    until: int = IOS26


@dataclass(frozen=True)
class Schema:
    kind: str
    family: str
    parameters: dict[str, Parameter]
    since: int = IOS15


def const(name: str, default: Any = REQUIRED, *, since: int = IOS15, until: int = IOS26) -> Parameter:
    """A setting: known at conversion time, and handed to both engines as a plain Python value."""
    return Parameter(name, default, is_setting=True, since=since, until=until)


def optional(name: str, *, since: int = IOS15, until: int = IOS26) -> Parameter:
    """An operand that may be left out. Both engines then get None."""
    return Parameter(name, None, since=since, until=until)


def variadic(name: str) -> Parameter:
    return Parameter(name, is_variadic=True)


def bind(
    schema: Schema,
    arguments: Mapping[str, tuple[Value, ...]],
    outputs: list[Value],
    opset: int,
    blocks: list[Block],
    where: str,
) -> Op:
    """Sort a statement's arguments into operands and settings, and fill in the defaults."""

    def refuse(problem: str) -> InvalidModelError:
        return InvalidModelError(
            f"{schema.kind} {problem}", where=where, hint=f"its parameters are {', '.join(schema.parameters)}"
        )

    for name in arguments:
        if name not in schema.parameters:
            raise refuse(f"has no parameter '{name}'")
    inputs: dict[str, Value | tuple[Value, ...]] = {}
    settings: dict[str, Any] = {}
    for name, parameter in schema.parameters.items():
        given = arguments.get(name)
        available = parameter.since <= opset <= parameter.until
        if not given:
            if parameter.default is REQUIRED and available:
                raise refuse(f"needs the argument '{name}'")
            if parameter.is_setting:
                settings[name] = None if parameter.default is REQUIRED else parameter.default
        elif not available:
            raise refuse(f"has no parameter '{name}' in opset ios{opset}")
        elif parameter.is_variadic:
            inputs[name] = given
        elif len(given) != 1:
            raise refuse(f"takes one value for '{name}', not {len(given)}")
        elif not parameter.is_setting:
            inputs[name] = given[0]
        elif given[0].constant is None:
            raise refuse(f"needs a constant for '{name}', but '{given[0].name}' is computed")
        else:
            values = given[0].constant.array()
            settings[name] = tuple(values.ravel().tolist()) if values.ndim else values.item()
    return Op(schema.kind, inputs, settings, outputs, opset, blocks, where)
