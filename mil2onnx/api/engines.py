"""The two ways to run a model, behind one interface."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from ..mil.ir import Function
from ..mil.types import Array
from ..runtime.providers import CPU
from ..runtime.record import Record
from ..runtime.session import Placement, Session, as_array


class Engine(Protocol):
    """A state that goes in or comes out is an array, or one of ONNX Runtime's own buffers."""

    def run(self, feeds: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
        """From inputs and states by name, the outputs and the next states."""

    def placement(self, feeds: Mapping[str, Array]) -> Placement | None:
        """Where the nodes run. None if they all run on the CPU."""


def _as_arrays(feeds: Mapping[str, Any]) -> dict[str, Array]:
    return {name: as_array(value) for name, value in feeds.items()}


@dataclass(frozen=True)
class ReferenceEngine:
    function: Function

    def run(self, feeds: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
        from .. import reference

        return reference.run(self.function, _as_arrays(feeds))

    def placement(self, feeds: Mapping[str, Array]) -> None:
        return None


class RuntimeEngine:
    def __init__(self, session: Session, record: Record) -> None:
        signature = record.signature
        self._session, self._states = session, signature.states
        self._in_place = record.overwritten(session.provider.name)
        self._keeps_buffers = bool(signature.states) and record.can_bind_buffers

    def run(self, feeds: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
        if self._keeps_buffers:
            outputs = self._session.step(feeds, [port.result for port in self._states], self._in_place)
        else:
            outputs = self._session.run(_as_arrays(feeds))
        states = {port.name: outputs.pop(port.result) for port in self._states}
        return outputs, states

    def placement(self, feeds: Mapping[str, Array]) -> Placement | None:
        if self._session.provider.name == CPU:
            return None
        profiled = Session(self._session.path, self._session.provider, profile=True)
        profiled.run(feeds)
        return profiled.placement()
