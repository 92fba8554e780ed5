"""Lowers a whole function: its inputs, body, outputs and states."""

import numpy as np

from ..mil.constants import Immediate
from ..mil.ir import Function
from ..mil.signature import Port, Signature
from ..mil.traits import Trait
from ..mil.types import NUMPY
from ..options import Options
from . import workarounds
from .driver import Driver
from .graph import Graph, Model, Tensor, carrier
from .magnified import magnified_values
from .nodes import Lowered
from .onnx_passes import run_onnx_passes
from .weights.plan import Plan


def computed_names(function: Function) -> set[str]:
    """The names of the values that a source computes. A tensor may have one only if it holds that value."""
    computing = (op for op in function.body.walk() if not op.has(Trait.DECOMPRESSES))
    return {value.name for op in computing for value in op.outputs if value.origin is None}


def lower(function: Function, signature: Signature, options: Options, source_names: set[str], plan: Plan) -> Lowered:
    g = Graph(Model(options, Driver(), plan, magnified=magnified_values(function.body)))
    inputs = [*signature.inputs, *signature.states]
    outputs = [*signature.outputs, *(Port(state.result, state.type) for state in signature.states)]
    g.model.taken.update(dict.fromkeys(source_names | {port.name for port in inputs + outputs}, 0))

    by_name = {value.name: value for value in function.body.inputs}
    arguments = {port.name: _argument(g, port, by_name[port.name].dtype) for port in inputs}
    returned = g.block(function.body, [arguments[value.name] for value in function.body.inputs])
    by_output = dict(zip(function.output_names, returned, strict=True))
    for state in signature.states:
        last = g.values[by_name[state.name]]
        # One that is only read goes back as it came, with no cast there and back.
        is_unchanged = last.name == arguments[state.name].name
        by_output[state.result] = Tensor(state.name, state.type.dtype, state.type.shape) if is_unchanged else last

    results: dict[str, str] = {}
    for port in outputs:
        if port.name in arguments:  # an input that is passed straight through
            continue
        g.model.scope = port.name
        result = g.cast(by_output[port.name], port.type.dtype)
        if result.name in results or result.name in arguments or result.name in g.model.initializers:
            result = g.Identity(result)
        results[result.name] = port.name

    states = {state.name: state.result for state in signature.states}
    lowered = Lowered(g.model, g.nodes, g.model.initializers, inputs, outputs, results, states)
    workarounds.put_unused_inputs_last(lowered.inputs, used=lowered.prune())
    run_onnx_passes(lowered, options)
    for port in signature.inputs:
        # An initializer with an input's name is that input's default.
        if port.feature.default_value is not None and options.place.stores_defaults:
            default = np.full(port.default_shape, port.feature.default_value, NUMPY[port.type.dtype])
            lowered.initializers[port.name] = Immediate(default, port.type.dtype)
    return lowered


def _argument(g: Graph, port: Port, dtype: str) -> Tensor:
    g.model.scope = port.name
    g.model.types[port.name] = port.type.dtype
    return g.cast(Tensor(port.name, port.type.dtype, port.type.shape), carrier(dtype))
