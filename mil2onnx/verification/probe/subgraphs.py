"""Runs the part of a converted model that lies between some of the source's values."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...mil.ir import Value
from ...mil.sizes import Outline
from ...mil.types import Array
from ...runtime.providers import Provider
from ...runtime.session import Session
from .fp16 import round_every_result
from .model import ProbedModel
from .trial import Trial

if TYPE_CHECKING:
    import onnx


class Subgraph:
    """A session that computes the wanted values from the model's inputs, and from arrays like the known ones."""

    def __init__(
        self,
        model: ProbedModel,
        wanted: Collection[Value],
        known: Mapping[Value, Array],
        provider: Provider,
        *,
        optimize: bool = True,
    ) -> None:
        self._model, self._wanted = model, list(wanted)
        results = list(dict.fromkeys(model.probes[value].tensor for value in wanted))
        known_tensors = {model.inner[value].tensor: value for value in known if value in model.inner}
        positions, used = needed_nodes(model, results, known_tensors)
        self._inputs = {info.name for info in model.proto.graph.input if info.name in used}
        self._fed = {tensor: value for tensor, value in known_tensors.items() if tensor in used}

        proto = _extracted(model, positions, used, known_tensors)
        for value in self._fed.values():
            proto.graph.input.append(_as_input(model, value, known[value]))
        _declare_outputs(proto.graph, model.proto.graph, results)
        if model.needs_rounding(provider):
            round_every_result(proto)
        model.unload()
        self._session = Session(model.path, provider, graph=proto.SerializeToString(), optimize=optimize)

    def read(self, trial: Trial, known: Mapping[Value, Array]) -> dict[Value, Array]:
        """Arrays go in and come out with their axes in the source's order."""
        feeds = {name: array for name, array in self._model.feeds(trial).items() if name in self._inputs}
        for tensor, value in self._fed.items():
            array = np.asarray(known[value].transpose(_stored_order(self._model, value)), order="C")
            if reshape := self._model.inner[value].reshape:
                _, stored_shape = reshape
                array = _reshaped(array, stored_shape)
            feeds[tensor] = array
        tensors = self._session.run(feeds)
        arrays = {}
        for value in self._wanted:
            probe = self._model.probes[value]
            array = np.asarray(tensors[probe.tensor])
            if probe.reshape:
                own_shape, _ = probe.reshape
                array = _reshaped(array, own_shape)
            if probe.order and array.ndim == len(probe.order):
                array = array.transpose(np.argsort(probe.order))
            arrays[value] = array
        return arrays


def _stored_order(model: ProbedModel, value: Value) -> Sequence[int]:
    return model.inner[value].order or range(value.rank)


def _reshaped(array: Array, shape: Outline) -> Array:
    """An array that does not fit stays as it is, for the comparison to report."""
    try:
        return array.reshape([-1 if size is None else size for size in shape])
    except ValueError:
        return array


def needed_nodes(model: ProbedModel, results: list[str], known: Container[str]) -> tuple[list[int], set[str]]:
    """The positions of the nodes that compute the results from the known tensors, and every tensor that is used."""
    positions: set[int] = set()
    used, waiting = set(results), list(results)
    while waiting:
        tensor = waiting.pop()
        position = model.producers.get(tensor)
        if position is not None and tensor not in known and position not in positions:
            positions.add(position)
            waiting += [read for read in model.node_reads[position] if read not in used]
            used.update(model.node_reads[position])
    return sorted(positions), used


def _extracted(model: ProbedModel, positions: list[int], used: set[str], known: Container[str]) -> onnx.ModelProto:
    from onnx import ModelProto

    whole = model.proto
    proto = ModelProto(ir_version=whole.ir_version, opset_import=whole.opset_import, functions=whole.functions)
    proto.functions.extend(whole.functions)
    proto.graph.name = "part"
    proto.graph.node.extend(whole.graph.node[position] for position in positions)
    # A node that is needed for one of its results must not define another, known one a second time.
    for node in proto.graph.node:
        node.output[:] = [_unused_name(model, tensor, used) if tensor in known else tensor for tensor in node.output]
    proto.graph.initializer.extend(tensor for tensor in whole.graph.initializer if tensor.name in used)
    proto.graph.input.extend(info for info in whole.graph.input if info.name in used)
    return proto


def _unused_name(model: ProbedModel, tensor: str, used: set[str]) -> str:
    while tensor in model.producers or tensor in used:
        tensor += "/again"
    return tensor


def _as_input(model: ProbedModel, value: Value, example: Array) -> onnx.ValueInfoProto:
    from onnx import helper

    shape = tuple(value.outline[axis] for axis in _stored_order(model, value))
    if reshape := model.inner[value].reshape:
        _, shape = reshape
    element_type = helper.np_dtype_to_tensor_dtype(example.dtype)
    return helper.make_tensor_value_info(model.inner[value].tensor, element_type, shape)


def _declare_outputs(graph: onnx.GraphProto, whole: onnx.GraphProto, results: list[str]) -> None:
    from onnx import helper

    declared = {info.name: info for info in (*whole.output, *graph.input)}
    graph.output.extend(declared.get(tensor) or helper.make_empty_tensor_value_info(tensor) for tensor in results)
