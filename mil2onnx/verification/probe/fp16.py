"""Makes the CPU provider round as a GPU does.

It computes most fp16 nodes in fp32, and drops the casts between them. So it never overflows, and its errors are a
fraction of the real ones. A sequence can only hold a tensor of its declared type, so each result goes through one.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import onnx

# Their results need no rounding, and may be whole caches.
_MOVING = frozenset(
    """Concat Expand Flatten Gather GatherElements GatherND Identity Reshape ScatterND Slice Split Squeeze Tile
    Transpose Unsqueeze Where""".split()
)


def round_every_result(model: onnx.ModelProto) -> None:
    """In place. Tensors keep their names. Weights are left alone, so that they take no more memory than before."""
    from onnx import TensorProto, helper

    graph = model.graph
    halves = {tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT16}
    weights = {tensor.name for tensor in graph.initializer} - {info.name for info in graph.input}
    prefix = _unused_prefix(graph)
    graph.initializer.append(helper.make_tensor(f"{prefix}first", TensorProto.INT64, [], [0]))
    _round(graph, halves, weights, prefix)


def _round(graph: onnx.GraphProto, outer_halves: set[str], outer_weights: set[str], prefix: str) -> None:
    from onnx import NodeProto, TensorProto, helper

    halves, weights = set(outer_halves), set(outer_weights)
    halves.update(info.name for info in graph.input if info.type.tensor_type.elem_type == TensorProto.FLOAT16)
    nodes = []
    for original in graph.node:
        node = NodeProto()
        node.CopyFrom(original)
        nodes.append(node)
        bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        for body in bodies:
            _round(body, halves, weights, prefix)
        results = _half_results(node, halves, bodies)
        halves.update(results)
        if not bodies and node.input and weights.issuperset(filter(None, node.input)):
            weights.update(node.output)
        elif not bodies and node.op_type not in _MOVING:
            for name in results:
                unrounded, sequence = f"{prefix}unrounded/{name}", f"{prefix}sequence/{name}"
                node.output[list(node.output).index(name)] = unrounded
                nodes.append(helper.make_node("SequenceConstruct", [unrounded], [sequence]))
                nodes.append(helper.make_node("SequenceAt", [sequence, f"{prefix}first"], [name]))
    del graph.node[:]
    graph.node.extend(nodes)


def _half_results(node: onnx.NodeProto, halves: set[str], bodies: list[onnx.GraphProto]) -> list[str]:
    from onnx import TensorProto, defs

    if bodies:
        returned = zip(reversed(node.output), reversed(bodies[0].output), strict=False)
        return [name for name, info in returned if info.type.tensor_type.elem_type == TensorProto.FLOAT16]
    if node.op_type == "Cast":
        is_half = any(setting.name == "to" and setting.i == TensorProto.FLOAT16 for setting in node.attribute)
        return list(node.output) if is_half else []
    if node.domain:  # ONNX Runtime's own kernels give floats of the type that they take
        return [] if halves.isdisjoint(node.input) else list(filter(None, node.output))
    schema = defs.get_schema(node.op_type)
    half_types = {kind for name, kind in _typed(node.input, schema.inputs) if name in halves}
    if node.op_type == "DequantizeLinear" and node.input[1] in halves:  # later opsets give its result a type of its own
        return list(node.output)
    return [name for name, kind in _typed(node.output, schema.outputs) if kind in half_types]


def _typed(names: Iterable[str], parameters: Sequence[onnx.defs.OpSchema.FormalParameter]) -> list[tuple[str, str]]:
    """Each tensor with its type variable. The last parameter may take several."""
    last = len(parameters) - 1
    return [(name, parameters[min(place, last)].type_str) for place, name in enumerate(names) if name]


def _unused_prefix(graph: onnx.GraphProto) -> str:
    names = [name for node in graph.node for name in (*node.input, *node.output)]
    prefix = "fp16/"
    while any(name.startswith(prefix) for name in names):
        prefix += "fp16/"
    return prefix
