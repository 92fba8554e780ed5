"""The two ways to run a model, behind one interface."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from ..mil.ir import Function
from ..mil.types import Array
from ..runtime.session import Placement, as_array


class Engine(Protocol):
    """A state that goes in or comes out is an array, or one of ONNX Runtime's own buffers."""

    def run(self, feeds: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
        """From inputs and states by name, the outputs and the next states."""

    def placement(self, feeds: Mapping[str, Array]) -> Placement | None:
        """Where the nodes run. None if they all run on the CPU."""


@dataclass(frozen=True)
class ReferenceEngine:
    function: Function

    def run(self, feeds: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
        from .. import reference

        return reference.run(self.function, {name: as_array(value) for name, value in feeds.items()})

    def placement(self, feeds: Mapping[str, Array]) -> None:
        return None
