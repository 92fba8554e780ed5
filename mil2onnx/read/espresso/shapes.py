"""Holds the shapes that the translation infers to those that Apple's compiler recorded."""

from dataclasses import replace
from typing import Any

from ...errors import Error, UnsupportedError
from ..context import Context
from ..metadata.description import ModelDescription
from ..neural_network import declared_inputs, translate_layers
from ..neural_network.inputs import Input
from .fields import FROM_THE_SOURCE
from .graph import AXES, Graph


def hold_to_shape_file(network: Any, description: ModelDescription, context: Context, graph: Graph) -> bool:
    """False if the file is not valid. The compiler records a sequence as one step, even where that is too short."""
    inputs = [_as_recorded(port, graph) for port in declared_inputs(network, description, context)]
    try:
        scope, _ = translate_layers(network, description, context, inputs)
    except Error:
        return False
    for layer in network.layers:
        for name in layer.output:
            if name in graph.stale or name not in graph.shapes:
                continue
            recorded, inferred = graph.shapes[name], scope.blob(name).outline
            padded = (1,) * (len(AXES) - len(inferred)) + inferred
            if padded != recorded.sizes or recorded.rank not in (None, len(inferred)):
                problem = (
                    f"'{name}' comes out as {list(inferred)}, but the shape file has "
                    f"{list(recorded.sizes[-graph.rank(name) :])}: the layer is not understood, or the model is damaged"
                )
                raise UnsupportedError(problem, where=f"{graph.where}: layer '{layer.name}'", hint=FROM_THE_SOURCE)
    return all(name in graph.shapes for name in description.main.inputs)


def _as_recorded(port: Input, graph: Graph) -> Input:
    """The file has one size of a flexible input."""
    if port.name not in graph.shapes or min(graph.shapes[port.name].sizes) < 1:
        return port
    sizes = graph.shapes[port.name].sizes
    if port.feature.declared_rank in (1, 2):  # a vector runs along the channels
        sizes = sizes[:-2]
    return replace(port, shape=sizes[-len(port.shape) :])
