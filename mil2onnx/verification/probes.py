"""Looks inside a converted model: finds the source's values in it, and runs the part between some of them."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..mil.ir import Function, Value
from ..mil.types import NUMPY, Array, TensorType
from ..runtime.provenance import source_values
from ..runtime.providers import Provider
from ..runtime.record import open_model
from ..runtime.session import Session
from .trials import Trial

if TYPE_CHECKING:
    import onnx


@dataclass(frozen=True)
class Probe:
    tensor: str
    order: tuple[int, ...] | None = None  # the tensor is this transpose of the value


class Opened:
    """A converted model, and where it holds the values of an `exposed` function."""

    def __init__(self, function: Function, path: Path) -> None:
        self.path = path
        self.model, self.record = open_model(path)
        graph = self.model.graph
        self._makers = {name: number for number, node in enumerate(graph.node) for name in node.output if name}
        self._reads = [list(_reads(node)) for node in graph.node]
        self.outputs = dict(zip(function.output_names, function.body.outputs, strict=True))
        # Names in a model from another tool promise nothing.
        self.is_ours = self.record.function is not None
        self.inner = self._find(function) if self.is_ours else {}
        self.probes = {**self.inner, **{value: Probe(name) for name, value in self.outputs.items()}}
        signature = self.record.signature
        self._input_types = {port.name: NUMPY[port.type.dtype] for port in (*signature.inputs, *signature.states)}

    def _find(self, function: Function) -> dict[Value, Probe]:
        body = function.body
        everything = body.inputs + [value for op in body.walk() for value in op.outputs]
        counts = collections.Counter(value.name for value in everything)
        values = [v for op in body.ops if not op.kind.startswith("constexpr_") for v in op.outputs]
        named = {v.name: v for v in values if counts[v.name] == 1 and v.origin is None}
        leaving = {output.name: output.type.tensor_type.elem_type for output in self.model.graph.output}
        origins = source_values(self._makers, self.record, named)
        found: dict[Value, Probe] = {}
        for tensor in self._makers:
            value, order = None, None
            if tensor in leaving:
                end = self.outputs.get(tensor)
                value = end.op.get("x") if end and end.op and leaving[tensor] in _UNROUNDED else None
            elif tensor in origins:
                value, order = named[origins[tensor].name], origins[tensor].order
            if value is not None and value.op is not None and isinstance(value.type, TensorType):
                found.setdefault(value, Probe(tensor, order))
        return {value: found[value] for value in values if value in found}

    def feeds(self, trial: Trial) -> dict[str, Array]:
        """In the types that the model takes, and without the optional inputs that it is to fill in itself."""
        left_out = trial.omitted if self.is_ours else ()
        given = {name: array for name, array in trial.inputs.items() if name not in left_out}
        return {name: array.astype(self._input_types[name], copy=False) for name, array in given.items()}

    def without(self, value: Value, known: Mapping[Value, Array]) -> dict[Value, Array]:
        """What may be given to a view that is to compute `value`."""
        tensor = self.probes[value].tensor
        return {other: array for other, array in known.items() if self.inner[other].tensor != tensor}

    def is_repeat(self, value: Value, among: Collection[Value]) -> bool:
        """Whether an output is the same tensor as an inner value, and so is judged already."""
        source = value.op.get("x") if value.op and value not in self.inner else None
        return source is not None and source in among and self.inner.get(source) == self.probes[value]

    def is_half(self, value: Value, held: Array) -> bool:
        """Whether the model computes a value in fp16, though it may then widen it."""
        node = self.model.graph.node[self._makers[self.inner[value].tensor]]
        is_widened = node.op_type == "Cast" and value.op is not None and value.op.kind != "cast"
        return held.dtype == np.float16 or (is_widened and node.input[0] in self._halves)

    @functools.cached_property
    def _halves(self) -> set[str]:
        """The tensors that follow a cast to fp16 with no other cast between."""
        found: set[str] = set()
        for node in self.model.graph.node:
            to = next((a.i for a in node.attribute if a.name == "to"), None) if node.op_type == "Cast" else None
            if to == _FP16 or (to is None and not found.isdisjoint(node.input)):
                found.update(node.output)
        return found

    def named(self, values: Mapping[Value, Array]) -> dict[str, Array]:
        """The outputs among them."""
        return {name: values[value] for name, value in self.outputs.items()}

    def view(
        self, wanted: Collection[Value], known: Mapping[Value, Array], provider: Provider, optimize: bool = True
    ) -> View:
        """A session that computes the wanted values from the inputs and from values like the known ones."""
        from onnx import ModelProto, helper

        graph = self.model.graph
        results = list(dict.fromkeys(self.probes[value].tensor for value in wanted))
        given = {self.inner[value].tensor: value for value in known if value in self.inner}
        used, numbers, waiting = set(results), set(), list(results)
        while waiting:
            name = waiting.pop()
            if name in self._makers and name not in given and self._makers[name] not in numbers:
                numbers.add(self._makers[name])
                waiting += [read for read in self._reads[self._makers[name]] if read not in used]
                used.update(self._reads[self._makers[name]])
        part = ModelProto(ir_version=self.model.ir_version, opset_import=self.model.opset_import)
        part.functions.extend(self.model.functions)
        part.graph.name = "part"
        part.graph.node.extend(graph.node[number] for number in sorted(numbers))
        for node in part.graph.node:
            node.output[:] = [f"{name}/again" if name in given else name for name in node.output]
        part.graph.initializer.extend(tensor for tensor in graph.initializer if tensor.name in used)
        part.graph.input.extend(info for info in graph.input if info.name in used)
        inputs = [info.name for info in part.graph.input]
        given = {name: value for name, value in given.items() if name in used}
        for name, value in given.items():
            shape = [value.shape[axis] for axis in self.inner[value].order or range(value.rank)]
            element = helper.np_dtype_to_tensor_dtype(known[value].dtype)
            part.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        declared = {info.name: info for info in (*graph.output, *part.graph.input)}
        part.graph.output.extend(declared.get(name) or helper.make_empty_tensor_value_info(name) for name in results)
        session = Session(self.path, provider, graph=part.SerializeToString(), optimize=optimize)
        return View(self, session, list(wanted), inputs, given)

    def owner(self, node_name: str) -> Value | None:
        """The first of the source's values that a node goes into."""
        reached: set[str] = set()
        by_tensor = {probe.tensor: value for value, probe in reversed(self.probes.items())}
        for node, reads in zip(self.model.graph.node, self._reads, strict=True):
            if node.name == node_name or not reached.isdisjoint(reads):
                reached.update(node.output)
                for name in node.output:
                    if name in by_tensor:
                        return by_tensor[name]
        return None


@dataclass
class View:
    model: Opened
    session: Session
    wanted: list[Value]
    inputs: list[str]
    given: dict[str, Value]

    def read(self, trial: Trial, known: Mapping[Value, Array]) -> dict[Value, Array]:
        fed = {name: array for name, array in self.model.feeds(trial).items() if name in self.inputs}
        for name, value in self.given.items():
            fed[name] = np.asarray(
                known[value].transpose(self.model.inner[value].order or range(value.rank)), order="C"
            )
        tensors = self.session.run(fed)
        values = {}
        for value in self.wanted:
            probe = self.model.probes[value]
            array = np.asarray(tensors[probe.tensor])
            if probe.order and array.ndim == len(probe.order):
                array = array.transpose(np.argsort(probe.order))
            values[value] = array
        return values


# TensorProto's FLOAT, INT32, INT64, STRING and BOOL. Later ops do not read an output of a narrower type.
_UNROUNDED = (1, 6, 7, 8, 9)
_FP16 = 10


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from (output.name for output in attribute.g.output)
            for inner in attribute.g.node:
                yield from _reads(inner)
