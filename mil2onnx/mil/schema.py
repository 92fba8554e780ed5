"""The words in which `ops/` describes an op: its operands, settings, results and traits."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final

from .traits import Accuracy, Domain, Role, Trait
from .types import IOS15, IOS26, ListType, StateType, TensorType

REQUIRED: Final = object()
NO_OPSET: Final = IOS26 + 1  # `since`, for a parameter of our own that no source may give


class Form(enum.Enum):
    """The Python type in which both engines get a setting. The value is how an error names it."""

    INTEGER = "an integer"
    FLAG = "a boolean"
    NUMBER = "a number"
    TEXT = "a string"
    INTEGERS = "a list of integers"
    FLAGS = "a list of booleans"
    LABELS = "a list of strings or of integers"


@dataclass(frozen=True)
class Parameter:
    """An operand, or a setting: a parameter that is known at conversion time."""

    name: str
    default: Any = REQUIRED
    # Outside these opsets a source cannot give the parameter, which then has its default (or None).
    since: int = IOS15
    until: int = IOS26
    # Of a setting:
    form: Form | None = None
    choices: tuple[str, ...] = ()
    # Of an operand:
    role: Role | None = None
    domain: Domain = Domain.ANY
    container: type = TensorType
    is_variadic: bool = False

    @property
    def is_setting(self) -> bool:
        return self.form is not None


class TypeSource(enum.Enum):
    """Where a result gets its element type."""

    DATA = enum.auto()  # a data operand
    OPERAND = enum.auto()  # one named operand
    FIXED = enum.auto()
    SETTING_NAMES_IT = enum.auto()
    SETTING_HAS_IT = enum.auto()
    CALLER = enum.auto()  # whoever builds the op must say


@dataclass(frozen=True)
class Result:
    source: TypeSource
    name: str = ""  # of the operand, the setting or the element type
    container: type | None = TensorType  # None is any


LIKE_DATA = Result(TypeSource.DATA)
BOOLEANS = Result(TypeSource.FIXED, "bool")
INTEGERS = Result(TypeSource.FIXED, "int32")
ANY_RESULT = Result(TypeSource.CALLER, container=None)


def like(operand: str, container: type = TensorType) -> Result:
    return Result(TypeSource.OPERAND, operand, container)


def named_by(setting: str, container: type = TensorType) -> Result:
    return Result(TypeSource.SETTING_NAMES_IT, setting, container)


def typed_as(setting: str) -> Result:
    return Result(TypeSource.SETTING_HAS_IT, setting)


@dataclass(frozen=True)
class Schema:
    kind: str
    family: str
    parameters: dict[str, Parameter]
    results: tuple[Result, ...]  # the last one stands for any further results
    traits: Trait
    accuracy: Accuracy
    since: int
    is_extension: bool  # an op of our own, which no source may name

    def result(self, index: int) -> Result:
        return self.results[min(index, len(self.results) - 1)]


SCHEMAS: dict[str, Schema] = {}


@dataclass(frozen=True)
class Family:
    """Call it to declare ops. `reference/ops`, `lower/ops` and `tests/ops` each have a module of the same name."""

    name: str
    is_extension: bool = False

    def __call__(
        self,
        kinds: str,
        parameters: Sequence[str | Parameter],
        traits: Trait,
        accuracy: Accuracy,
        *,
        results: Sequence[Result] = (LIKE_DATA,),
        since: int = IOS15,
    ) -> None:
        """`kinds` has the names of ops that share all the rest. A bare parameter name is a required data operand."""
        listed = [data(parameter) if isinstance(parameter, str) else parameter for parameter in parameters]
        by_name = {parameter.name: parameter for parameter in listed}
        for kind in kinds.split():
            SCHEMAS[kind] = Schema(kind, self.name, by_name, tuple(results), traits, accuracy, since, self.is_extension)


# Operands. One whose default is None may be left out, and both engines then get None.


def data(name: str, domain: Domain = Domain.ANY) -> Parameter:
    return Parameter(name, role=Role.DATA, domain=domain)


def operand(name: str, role: Role = Role.PARAMETER, domain: Domain = Domain.ANY, **opsets: int) -> Parameter:
    return _parameter(name, REQUIRED, opsets, role=role, domain=domain)


def optional(name: str, role: Role = Role.PARAMETER, **opsets: int) -> Parameter:
    return _parameter(name, None, opsets, role=role)


def variadic(name: str, role: Role = Role.DATA, default: Any = REQUIRED) -> Parameter:
    return Parameter(name, default, role=role, is_variadic=True)


def tensor_list(name: str) -> Parameter:
    return Parameter(name, role=Role.DATA, container=ListType)


def state(name: str) -> Parameter:
    return Parameter(name, role=Role.DATA, container=StateType)


# Settings. A default of None is either absent, or depends on the rank of an operand (all strides 1, no padding, every
# axis), which each engine works out.


def integer(name: str, default: Any = REQUIRED, **opsets: int) -> Parameter:
    return _parameter(name, default, opsets, form=Form.INTEGER)


def flag(name: str, default: Any = REQUIRED, **opsets: int) -> Parameter:
    return _parameter(name, default, opsets, form=Form.FLAG)


def number(name: str, default: Any = REQUIRED, **opsets: int) -> Parameter:
    return _parameter(name, default, opsets, form=Form.NUMBER)


def integers(name: str, default: Any = REQUIRED) -> Parameter:
    return Parameter(name, default, form=Form.INTEGERS)


def flags(name: str, default: Any = REQUIRED) -> Parameter:
    return Parameter(name, default, form=Form.FLAGS)


def text(name: str, default: Any = REQUIRED, **opsets: int) -> Parameter:
    return _parameter(name, default, opsets, form=Form.TEXT)


def choice(name: str, choices: str, default: Any = REQUIRED) -> Parameter:
    """A string that is one of `choices`. A source may write it in either case; the engines get it as spelled here."""
    return Parameter(name, default, form=Form.TEXT, choices=tuple(choices.split()))


def _parameter(name: str, default: Any, opsets: dict[str, int], **fields: Any) -> Parameter:
    """`opsets` may have `since` and `until`."""
    return Parameter(name, default, opsets.get("since", IOS15), opsets.get("until", IOS26), **fields)
