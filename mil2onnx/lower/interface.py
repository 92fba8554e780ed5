"""Lowers a whole function: its inputs, body, outputs and states."""

from dataclasses import dataclass

import numpy as np

from ..mil.constants import Constant, Immediate
from ..mil.ir import Function, Origin
from ..mil.signature import Port, Signature
from ..mil.traits import Trait
from ..mil.types import NUMPY
from ..options import Options
from ..weights import algebra
from ..weights.bundles import bundle
from .driver import Driver
from .graph import Graph, Model, Node, Tensor, carrier
from .narrow import keep_narrow
from .tidy import name_after_source, prune


@dataclass
class Lowered:
    nodes: list[Node]
    initializers: dict[str, Constant]
    inputs: list[Port]
    outputs: list[Port]
    transposed: dict[str, Origin]  # the tensors that hold a value of the source with its axes in another order


def computed_names(function: Function) -> set[str]:
    """The names of the values that a source computes. A tensor may have one only if it holds that value."""
    computing = (op for op in function.body.walk() if not op.has(Trait.DECOMPRESSES))
    return {value.name for op in computing for value in op.outputs if value.origin is None}


def lower(
    function: Function, signature: Signature, options: Options, source_names: set[str], *, shares_data: bool = False
) -> Lowered:
    """With `shares_data`, weights are stored as the source has them, so that other functions find the same bytes."""
    g = Graph(Model(options, Driver()))
    if options.mode.keeps_encoding and not options.mode.multiplies_integers and not shares_data:
        picked = {op["x"] for op in function.body.walk() if op.kind == "embedding"}
        expanded = (value.constant for value in function.constants() if value.constant and value not in picked)
        g.model.bundles = bundle(expanded, algebra.used_once(function.body))
    inputs = [*signature.inputs, *signature.states]
    outputs = [*signature.outputs, *(Port(state.result, state.type) for state in signature.states)]
    reserved = {port.name for port in inputs + outputs}
    g.model.taken.update(dict.fromkeys(reserved | source_names, 0))

    given = {}
    for port in inputs:
        g.model.scope = port.name
        g.model.types[port.name] = port.type.dtype
        given[port.name] = g.cast(Tensor(port.name, port.type.dtype, port.type.shape), carrier(port.type.dtype))
    returned = g.block(function.body, [given[value.name] for value in function.body.inputs])
    results = dict(zip(function.output_names, returned, strict=True))
    by_name = {value.name: value for value in function.body.inputs}
    results.update({state.result: g.values[by_name[state.name]] for state in signature.states})

    renamed: dict[str, str] = {}
    for port in outputs:
        if port.name in given:  # an input that is passed straight through
            continue
        g.model.scope = port.name
        result = g.cast(results[port.name], port.type.dtype)
        if result.name in renamed or result.name in given or result.name in g.model.initializers:
            result = g.Identity(result)
        renamed[result.name] = port.name

    nodes, used = prune(g.nodes, set(renamed))
    # OpenVINO drops unused inputs and then binds the rest by position, so the unused ones go last.
    inputs.sort(key=lambda port: port.name not in used)
    initializers = {name: constant for name, constant in g.model.initializers.items() if name in used}
    if options.optimize and options.precision == "fp32":
        nodes = keep_narrow(nodes, g.model, set(renamed))
    if options.precision == "fp16":
        from .half import to_half

        nodes = to_half(nodes, initializers, g.model, set(renamed))
    transposed = name_after_source(nodes, g.model, renamed, reserved | set(initializers))
    for port in signature.inputs:
        # An initializer with an input's name is that input's default.
        if port.feature.default_value is not None:
            default = np.full(port.default_shape, port.feature.default_value, NUMPY[port.type.dtype])
            initializers[port.name] = Immediate(default, port.type.dtype)
    return Lowered(nodes, initializers, inputs, outputs, transposed)
