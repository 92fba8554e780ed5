"""Finds the tensors of a converted model that hold the source's values."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ...mil.ir import Function, Value
from ...mil.sizes import Outline
from ...mil.traits import Trait
from ...mil.types import NUMPY, Array, TensorType
from ...runtime.providers import CPU, Provider
from ...runtime.record import open_model
from ...runtime.session import Session
from .trial import Trial

if TYPE_CHECKING:
    import onnx


@dataclass(frozen=True)
class Probe:
    """Where a model holds a value."""

    tensor: str
    order: tuple[int, ...] | None = None  # the tensor is this transpose of the value
    # It then goes from the first shape to the second. Each has at most one unknown size.
    reshape: tuple[Outline, Outline] | None = None


class ProbedModel:
    """A converted model, and where it holds the values of a function that came from `with_output_ops`."""

    def __init__(self, function: Function, path: Path) -> None:
        self.path = path
        self._sessions: dict[str, Session] = {}  # copies of this object share it
        self.proto, self.record = open_model(path)
        nodes = self.proto.graph.node
        # Nodes are known by their position in the graph.
        self.producers = {tensor: position for position, node in enumerate(nodes) for tensor in node.output if tensor}
        self.node_reads = [list(_reads(node)) for node in nodes]
        self.outputs = dict(zip(function.output_names, function.body.outputs, strict=True))
        # Names in a model from another tool promise nothing. Split activations are past the limit for one op.
        self.is_ours = self.record.function is not None and not self.record.splits_activations
        self.inner = self._find_inner(function) if self.is_ours else {}
        self.probes = self.inner | {value: Probe(name) for name, value in self.outputs.items()}
        signature = self.record.signature
        self._input_types = {port.name: NUMPY[port.type.dtype] for port in signature.inputs + signature.states}

    def _find_inner(self, function: Function) -> dict[Value, Probe]:
        """In the order of the source."""
        body = function.body
        computed = [value for op in body.ops if not op.has(Trait.DECOMPRESSES) for value in op.outputs]
        everything = body.inputs + [value for op in body.walk() for value in op.outputs]
        added = set(body.outputs)  # by `with_output_ops`, so no tensor is named after them
        name_counts = collections.Counter(value.name for value in everything if value not in added)
        by_name = {value.name: value for value in computed if name_counts[value.name] == 1 and value.origin is None}
        origins = self.record.source_values(self.producers, by_name)
        graph_outputs = {output.name: output for output in self.proto.graph.output}

        probes: dict[Value, Probe] = {}
        for tensor in self.producers:
            if tensor in graph_outputs:
                if value := self._returned_unrounded(graph_outputs[tensor]):
                    probes.setdefault(value, Probe(tensor))
            elif origin := origins.get(tensor):
                probes.setdefault(by_name[origin.name], Probe(tensor, origin.order, self.record.reshaped.get(tensor)))
        return {value: probes[value] for value in computed if value in probes and isinstance(value.type, TensorType)}

    def _returned_unrounded(self, output: onnx.ValueInfoProto) -> Value | None:
        """The inner value that an output is. An output of a narrow type is a copy, which later nodes do not read."""
        from onnx import TensorProto

        carried = (TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.STRING, TensorProto.BOOL)
        if output.name not in self.outputs or output.type.tensor_type.elem_type not in carried:
            return None
        return _returned(self.outputs[output.name])

    def session(self, provider: Provider) -> Session:
        """The file itself, as a user would load it. It stays loaded until `unload`."""
        if provider.name not in self._sessions:
            self.unload()
            self._sessions[provider.name] = Session(self.path, provider)
        return self._sessions[provider.name]

    def unload(self) -> None:
        """Makes room for another session, which may be as large."""
        self._sessions.clear()

    def feeds(self, trial: Trial) -> dict[str, Array]:
        """In the types that the model takes, and without the optional inputs that it is to fill in itself."""
        omitted = trial.omitted if self.is_ours and self.record.options.place.stores_defaults else ()
        return self.typed({name: trial.inputs[name] for name in trial.inputs if name not in omitted})

    def typed(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return {name: array.astype(self._input_types[name], copy=False) for name, array in inputs.items()}

    def apart_from(self, value: Value, known: Mapping[Value, Array]) -> dict[Value, Array]:
        """The known values that the model may be given when it is to compute `value`: those in other tensors."""
        tensor = self.probes[value].tensor
        return {other: array for other, array in known.items() if self.inner[other].tensor != tensor}

    def repeats_inner(self, value: Value, among: Collection[Value]) -> bool:
        """Whether `value` is an output in the same tensor as one of these inner values."""
        returned = None if value in self.inner else _returned(value)
        return returned is not None and returned in among and self.inner.get(returned) == self.probes[value]

    def by_output_name(self, arrays: Mapping[Value, Array]) -> dict[str, Array]:
        return {name: arrays[value] for name, value in self.outputs.items()}

    def needs_rounding(self, provider: Provider) -> bool:
        """Whether it has fp16 nodes that the provider would compute in fp32."""
        return self.record.options.precision == "fp16" and provider.name == CPU

    def first_value_after(self, node_name: str) -> Value | None:
        """The first of the source's values that a node goes into."""
        reached: set[str] = set()
        by_tensor = {probe.tensor: value for value, probe in reversed(self.probes.items())}
        for node, reads in zip(self.proto.graph.node, self.node_reads, strict=True):
            if node.name == node_name or not reached.isdisjoint(reads):
                reached.update(node.output)
                for tensor in node.output:
                    if tensor in by_tensor:
                        return by_tensor[tensor]
        return None


def _returned(output: Value) -> Value | None:
    """The value that an output's op passes on. None for a state."""
    return output.op.get("x") if output.op else None


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from (output.name for output in attribute.g.output)
            for inner in attribute.g.node:
                yield from _reads(inner)
