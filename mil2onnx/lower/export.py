"""Turns lowered nodes into an ONNX model."""

import functools
from typing import Any

import numpy as np
import onnx
from onnx import helper

from ..mil.constants import Constant
from ..mil.signature import Port
from ..mil.sizes import Outline
from ..mil.types import Array
from ..options import IR_VERSIONS
from ..version import VERSION
from ..weights.storage import chunks
from ..write.data import DataFiles
from . import workarounds
from .graph import ELEMENT_TYPES, ML, Node, Subgraph, Tensor
from .nesting import outline_deep_nodes
from .nodes import Lowered, subgraphs, walk

_DOMAIN_VERSIONS = {ML: 3}
_INLINE = 1 << 14  # bytes up to which a tensor stays in the model, where shape inference can read it


def export(lowered: Lowered, name: str, data: DataFiles | None) -> onnx.ModelProto:
    """Large tensors go into `data`, if there is one."""
    opset = lowered.model.options.opset
    model = onnx.ModelProto(ir_version=IR_VERSIONS[opset], producer_name="mil2onnx", producer_version=VERSION)
    model.opset_import.add(domain="", version=opset)
    for domain in sorted({node.domain for node in walk(lowered.nodes)} - {""}):
        model.opset_import.add(domain=domain, version=_DOMAIN_VERSIONS.get(domain, 1))
    graph = model.graph
    graph.name = name
    graph.input.extend(map(_port, lowered.inputs))
    graph.output.extend(map(_port, lowered.outputs))
    _add_nodes(graph, lowered.nodes)
    outline_deep_nodes(model)
    for initializer, constant in lowered.initializers.items():
        _fill(graph.initializer.add(name=initializer), constant, data)
    return model


def _fill(tensor: onnx.TensorProto, constant: Constant, data: DataFiles | None = None) -> onnx.TensorProto:
    tensor.data_type = ELEMENT_TYPES[constant.type.dtype]
    tensor.dims.extend(constant.type.dims)
    size = constant.type.nbytes
    if constant.type.dtype == "string":
        tensor.string_data.extend(str(text).encode() for text in constant.array().ravel())
    elif data is None or size <= _INLINE:
        tensor.raw_data = b"".join(chunk.data for chunk in chunks(constant))
    else:
        location, offset = data.store(functools.partial(chunks, constant), size)
        tensor.data_location = tensor.EXTERNAL
        for key, value in (("location", location), ("offset", offset), ("length", size)):
            tensor.external_data.add(key=key, value=str(value))
    return tensor


def _named_sizes(name: str, shape: Outline) -> list[int | str]:
    # Each unknown size has its own name: ONNX Runtime takes equal names as a promise of equal sizes.
    return [f"{name}_dim{axis}" if size is None else size for axis, size in enumerate(shape)]


def _port(port: Port) -> onnx.ValueInfoProto:
    shape = _named_sizes(port.name, port.type.shape)
    if port.takes_any_examples and port.feature.default_value is None:  # one that is left out has a single row
        shape[0] = "batch"
    return helper.make_tensor_value_info(port.name, ELEMENT_TYPES[port.type.dtype], shape, port.feature.description)


def _variable(tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, ELEMENT_TYPES[tensor.dtype], tensor.shape)


def _add_nodes(graph: onnx.GraphProto, nodes: list[Node]) -> None:
    ports = {port.name for port in graph.output}
    undeclared: set[str] = set()
    for node in nodes:
        if node.operand_shape is not None and (operand := node.inputs[0]) in undeclared:
            undeclared.remove(operand)
            shape = _named_sizes(operand, node.operand_shape)
            graph.value_info.append(helper.make_tensor_value_info(operand, ELEMENT_TYPES["fp32"], shape))
        if not subgraphs(node):
            undeclared.update(name for name in node.outputs if name not in ports)
        proto = graph.node.add(op_type=node.op_type, name=node.name, input=node.inputs, output=node.outputs)
        if node.domain:
            proto.domain = node.domain
        graph.value_info.extend(_variable(t) for t in workarounds.results_to_declare(node) if t.name not in ports)
        for key, value in node.attributes.items():
            if type(value) is int:  # by far the commonest, and the helper is slow
                proto.attribute.add(name=key, type=onnx.AttributeProto.INT, i=value)
            elif isinstance(value, np.ndarray):  # of a forest, with millions of entries
                proto.attribute.add(name=key, **_listed(value))
            else:
                proto.attribute.append(helper.make_attribute(key, _attribute(value, f"{node.name}/{key}")))


def _listed(values: Array) -> dict[str, Any]:
    if values.dtype == object:
        return {"type": onnx.AttributeProto.STRINGS, "strings": [text.encode() for text in values]}
    return {"type": onnx.AttributeProto.INTS, "ints": values.tolist()}


def _attribute(value: Any, name: str) -> Any:
    if isinstance(value, Subgraph):
        graph = onnx.GraphProto(name=name, input=map(_variable, value.inputs), output=map(_variable, value.outputs))
        _add_nodes(graph, value.nodes)
        return graph
    if isinstance(value, Constant):
        return _fill(onnx.TensorProto(), value)
    return value
