"""For genai, makes one kernel of a residual sum and the RMS norm after it. ONNX Runtime fuses only the norm itself."""

import collections

from ...mil.ir import Op
from ...mil.trace import producer
from ...options import Options
from ..graph import Node
from ..nodes import Lowered, reads

_NODES_OF_A_NORM = ["Pow", "ReduceMean", "Add", "Sqrt", "Div", "Mul"]


def run(lowered: Lowered, options: Options) -> None:
    if not options.keeps_own_cache or options.precision != "fp32":
        return
    makers = {node.outputs[0]: node for node in lowered.nodes}
    first_readers = {name: node for node in reversed(lowered.nodes) for name in reads(node)}
    by_norm = collections.defaultdict(list)
    for node in lowered.nodes:
        if node.source is not None and node.op_type in _NODES_OF_A_NORM and _follows_a_sum(node.source):
            by_norm[node.source].append(node)

    fused: dict[int, Node | None] = {}
    for norm, nodes in by_norm.items():
        square, scaling = nodes[0], nodes[-1]
        total = makers.get(square.inputs[0])
        is_whole = [node.op_type for node in nodes] == _NODES_OF_A_NORM and total and total.op_type == "Add"
        if total and is_whole and first_readers[total.outputs[0]] is square:
            fused.update(dict.fromkeys(map(id, [total, *nodes])))
            fused[id(scaling)] = Node(
                "SkipSimplifiedLayerNormalization",
                [*total.inputs, scaling.inputs[1]],
                [scaling.outputs[0], "", "", total.outputs[0]],
                {"epsilon": norm.settings["epsilon"]},
                domain="com.microsoft",
            )
    lowered.nodes = list(filter(None, (fused.get(id(node), node) for node in lowered.nodes)))
    lowered.prune()


def _follows_a_sum(op: Op) -> bool:
    """Whether it is a norm of the last axis, after a sum that broadcasts nothing."""
    total = producer(op["x"], "add") if op.kind == "rms_norm" and "gamma" in op.inputs else None
    if total is None or op.output.rank not in (2, 3) or op.settings["axis"] != op.output.rank - 1:
        return False
    return total["x"].shape == total["y"].shape and op["gamma"].shape == op.output.shape[-1:]
