"""Keeps deeply nested branches and loops within what protobuf reads: 100 levels of messages, three to a graph."""

import onnx

from ..errors import UnsupportedError

_DEEPEST_GRAPH = 31  # its types take five levels more
_FUNCTIONS_SINCE = 15  # the first opset whose IR version lets a model have functions
_DOMAIN = "mil2onnx.nested"


def outline_deep_nodes(model: onnx.ModelProto) -> None:
    """Move each node whose graphs lie too deep into a function of the model, where the count starts again."""
    pending = [(node, 0) for node in model.graph.node if node.op_type in ("If", "Loop", "Scan")]
    while pending:
        node, depth = pending.pop()
        if depth == _DEEPEST_GRAPH and _graphs(node):
            node, depth = _outlined(node, model), 0
        pending += [(inner, depth + 1) for graph in _graphs(node) for inner in graph.node]
    if model.functions and model.opset_import[0].version < _FUNCTIONS_SINCE:
        problem = f"branches and loops that nest more than {_DEEPEST_GRAPH} deep need opset {_FUNCTIONS_SINCE}"
        raise UnsupportedError(problem, hint=f"use `opset={_FUNCTIONS_SINCE}`")
    if model.functions:
        model.opset_import.add(domain=_DOMAIN, version=1)
        for function in model.functions:
            function.opset_import.extend(model.opset_import)


def _outlined(node: onnx.NodeProto, model: onnx.ModelProto) -> onnx.NodeProto:
    """Makes the node a call, and returns its copy in the new function."""
    inputs, outputs = list(_reads(node)), list(node.output)
    function = model.functions.add(name=f"nested_{len(model.functions)}", domain=_DOMAIN, input=inputs, output=outputs)
    copy: onnx.NodeProto = function.node.add()
    copy.CopyFrom(node)
    node.CopyFrom(onnx.NodeProto(name=node.name, op_type=function.name, domain=_DOMAIN, input=inputs, output=outputs))
    return copy


def _graphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _reads(node: onnx.NodeProto) -> dict[str, None]:
    """Its inputs, and what its graphs read from outside, in order."""
    names = dict.fromkeys(name for name in node.input if name)
    for graph in _graphs(node):
        own = {info.name for info in graph.input} | {name for inner in graph.node for name in inner.output}
        names |= {name: None for inner in graph.node for name in _reads(inner) if name not in own}
    return names
