"""Runs a converted model on its inputs and states, which stay in ONNX Runtime's buffers between calls."""

from collections.abc import Mapping
from typing import Any

from ..mil.types import Array
from .providers import CPU
from .record import Record
from .session import Placement, Session, as_array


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
            outputs = self._session.run({name: as_array(value) for name, value in feeds.items()})
        states = {port.name: outputs.pop(port.result) for port in self._states}
        return outputs, states

    def placement(self, feeds: Mapping[str, Array]) -> Placement | None:
        if self._session.provider.name == CPU:
            return None
        profiled = Session(self._session.path, self._session.provider, profile=True)
        profiled.run(feeds)
        return profiled.placement()
