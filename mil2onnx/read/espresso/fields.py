"""An object of Espresso's JSON. It remembers which fields were read, so that none can be overlooked."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from ...errors import InvalidModelError, UnsupportedError
from ...mil import limits
from ..containers.files import COPY_AGAIN

Meaning = TypeVar("Meaning")

FROM_THE_SOURCE = "convert the .mlmodel that it was compiled from, if you can get it"
_LARGEST_FLOAT = 3.5e38
_LONGEST_SHOWN = 60


class Fields:
    """A field that has no default must be there."""

    def __init__(self, values: Any, where: str) -> None:
        self.where = where
        if not isinstance(values, dict):
            raise self.damaged(f"an object is expected, and there is {_shown(values)}")
        self._values: dict[str, Any] = values
        self._read: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def names(self) -> list[str]:
        return list(self._values)

    def integer(self, name: str, default: int | None = None, *, least: int = 0) -> int:
        value = self._take(name, default)
        if not isinstance(value, int) or not least <= value <= limits.MAX_DIMENSION:
            raise self._mistyped(name, f"a whole number from {least:,} to {limits.MAX_DIMENSION:,}")
        return int(value)

    def signed(self, name: str, default: int | None = None) -> int:
        return self.integer(name, default, least=-limits.MAX_DIMENSION - 1)

    def number(self, name: str, default: float | None = None) -> float:
        value = self._take(name, default)
        if not isinstance(value, int | float) or not abs(value) <= _LARGEST_FLOAT:
            raise self._mistyped(name, "a finite number")
        return float(value)

    def flag(self, name: str, default: bool = False) -> bool:
        return self.code(name, {0: False, 1: True}, int(default))

    def code(self, name: str, meanings: Mapping[int, Meaning], default: int | None = None) -> Meaning:
        number = self.signed(name, default)
        if number not in meanings:
            raise self.unknown(f"'{name}' is {number}")
        return meanings[number]

    def text(self, name: str, default: str | None = None) -> str:
        value = self._take(name, default)
        if not isinstance(value, str):
            raise self._mistyped(name, "text")
        return value.encode(errors="replace").decode()  # JSON can spell half a character

    def object(self, name: str) -> "Fields":
        return Fields(self._take(name, {}), self.where)

    def items(self, name: str) -> list[Any]:
        value = self._take(name, None)
        if not isinstance(value, list):
            raise self._mistyped(name, "a list")
        return value

    def usual(self, **values: Any) -> None:
        """These fields are understood only when they are absent, or have these values."""
        for name, value in values.items():
            if self._take(name, value) != value:
                raise self.unknown(f"'{name}' is {_shown(self._values[name])}")

    def ignore(self, *names: str) -> None:
        self._read.update(names)

    def refuse_unread(self) -> None:
        for name in self._values:
            # A hint tells the device how to run a layer, and not what it computes.
            if name not in self._read and not name.startswith("hint_"):
                raise self.unknown(f"it has the field {_shown(name)}")

    def unknown(self, what: str) -> UnsupportedError:
        problem = f"{what}, whose meaning in Apple's undocumented compiled format is not known"
        return UnsupportedError(problem, where=self.where, hint=FROM_THE_SOURCE)

    def damaged(self, problem: str) -> InvalidModelError:
        return InvalidModelError(problem, where=self.where, hint=COPY_AGAIN)

    def _take(self, name: str, default: Any) -> Any:
        if name not in self._values and default is None:
            raise self.damaged(f"the field '{name}' is missing")
        self._read.add(name)
        return self._values.get(name, default)

    def _mistyped(self, name: str, wanted: str) -> InvalidModelError:
        return self.damaged(f"'{name}' must be {wanted}, and is {_shown(self._values.get(name))}")


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return (repr(value) if isinstance(value, str) else json.dumps(value))[:_LONGEST_SHOWN]
