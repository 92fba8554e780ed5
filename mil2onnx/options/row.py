"""What is declared of an option."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any, Literal, TypeAlias

from .destinations import Destination
from .modes import TargetRuntime, WeightMode

# How the command line reads a value. `cli/values.py` has each reader.
Syntax: TypeAlias = Literal["text", "texts", "integer", "count", "number", "size", "batch", "shapes", "pairs", "arrays"]


class Group(Enum):
    """A heading of the help."""

    FIRST = "what most people need"
    SOURCE = "reading the source"
    FORM = "size, speed and runtime"
    PORTS = "the model's inputs and outputs"
    FILES = "the model's files"
    DATA = "data to run on"
    TEXT = "language models"
    DEVICE = "where it runs"
    CHECK = "verification"
    RESULTS = "results"


@dataclass(frozen=True)
class Option:
    default: Any  # a switch has True or False
    group: Group
    commands: Sequence[str]
    help: str  # of a switch, what its flag does
    value: str = ""  # stands for the value in the help, where there are no choices
    syntax: Syntax = "text"
    choices: Sequence[str] = ()
    meanings: Mapping[Any, WeightMode | TargetRuntime | Destination] = field(default_factory=dict)  # of the choices
    flag: str = ""  # its name on the command line, where that is not its keyword
    leads: bool = False  # it stands first in the help of `convert`
    page: str = ""  # where the manual explains it


def option(default: Any, group: Group, commands: Sequence[str], help: str, **details: Any) -> Any:
    """A field of a dataclass that is also an `Option`."""
    return field(default=default, metadata={"option": Option(default, group, commands, help, **details)})


def options_of(owner: type) -> dict[str, Option]:
    return {entry.name: entry.metadata["option"] for entry in fields(owner) if entry.metadata}
