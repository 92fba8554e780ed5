"""Finds the source's ops that a mode of integer products really rounds. The others are held to the exact limits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...analysis.slices import Flow
from ...analysis.tasks import looked_up_table
from ...mil.ir import Op, Value
from ...mil.traits import Trait
from .model import ProbedModel
from .subgraphs import needed_nodes

if TYPE_CHECKING:
    import onnx

_INTEGER_NODES = ("MatMulNBits", "MatMulInteger", "DequantizeLinear")
_QUANTIZING_OPS = ("quantize", "dequantize")


def find_integer_ops(flow: Flow, model: ProbedModel) -> frozenset[Op]:
    body = flow.function.body
    candidates = {op for op in body.ops if _may_use_integers(op)}
    # A runtime fuses the source's own quantisation with the layers around it, and may round their weights too.
    if any(op.kind in _QUANTIZING_OPS for op in body.walk()):
        return frozenset(candidates)
    nodes = model.proto.graph.node
    probed = {probe.tensor for probe in model.inner.values()}
    rounded: set[Op] = set()
    for value, probe in model.probes.items():
        last = model.producers.get(probe.tensor)
        if last is None:
            continue
        earlier, _ = needed_nodes(model, model.node_reads[last], probed)
        if any(_uses_integers(nodes[position]) for position in (last, *earlier)):
            rounded.update(flow.cut(value, model.inner).body.ops)
    # A table that is tied to such a layer is stored once, as that layer needs it. It has as many elements.
    tables = {op: table for op in candidates if (table := looked_up_table(op))}
    multiplied = {weight.tensor.size for op in rounded if op not in tables and (weight := _weight(op))}
    rounded.update(op for op, table in tables.items() if table.tensor.size in multiplied)
    return frozenset(candidates & rounded)


def _weight(op: Op) -> Value | None:
    if not op.has(Trait.MULTIPLIES):
        return None
    weight = op.get("y" if op.kind == "matmul" else "weight")
    return weight if weight is not None and weight.tensor.is_static else None


def _may_use_integers(op: Op) -> bool:
    """Whether such a mode could round its weights or its operands."""
    reads_a_weight = any(value.op is not None and value.op.has(Trait.DECOMPRESSES) for value in op.operands())
    has_products = (
        op.has(Trait.MULTIPLIES | Trait.RECURRENT | Trait.BRANCHES) or op.kind == "scaled_dot_product_attention"
    )
    return has_products or reads_a_weight or looked_up_table(op) is not None or op.kind in _QUANTIZING_OPS


def _uses_integers(node: onnx.NodeProto) -> bool:
    nested = (inner for attribute in node.attribute for inner in attribute.g.node)
    return node.op_type in _INTEGER_NODES or any(map(_uses_integers, nested))
