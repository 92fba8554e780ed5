"""Keeps marked weights from being folded at load, and makes each just before the node that needs it.

`Graph.on_each_run` marks a Reshape. Its shape gets a zero added that is computed from that node's own input.
"""

from ...options import Options
from ..graph import Graph, Node, Tensor
from ..nodes import Lowered, reads


def run(lowered: Lowered, options: Options) -> None:
    if not any(node.is_deferred for node in lowered.nodes):
        return
    g, types = Graph(lowered.model), lowered.model.types
    fixed = set(lowered.initializers)
    waiting: dict[str, Node] = {}  # by result: the constant nodes that follow from a marked one, not yet placed

    def place(names: list[str], zero_from: str | None) -> None:
        for name in names:
            if (node := waiting.get(name)) is not None:
                for output in node.outputs:
                    del waiting[output]
                place(node.inputs, zero_from)
                if node.is_deferred and zero_from is not None:
                    node.inputs[1] = g.Add(Tensor(node.inputs[1], "int64"), zero_after(g, zero_from)).name
                g.nodes.append(node)

    for node in lowered.nodes:
        names = reads(node)
        if fixed.issuperset(names) and not node.op_type.startswith("Random"):
            fixed.update(node.outputs)
            if node.is_deferred or any(name in waiting for name in names):
                waiting.update(dict.fromkeys(node.outputs, node))
                continue
        else:
            computed = (name for name in node.inputs if name and name not in fixed and types[name] != "string")
            place(names, next(computed, None))
        g.nodes.append(node)
    place(list(waiting), None)  # a weight that is itself an output
    lowered.nodes = g.nodes
    lowered.initializers = lowered.model.initializers | lowered.initializers
    lowered.prune()


def zero_after(g: Graph, name: str) -> Tensor:
    """[0], in int64, which cannot be computed before the tensor is."""

    def make() -> Tensor:
        g.model.scope = name
        first = g.Slice(g.Reshape(Tensor(name, g.model.types[name]), [-1]), [0], [1])
        # Padded, since the tensor may be empty. Through bool, since its element may be NaN.
        padded = g.Concat(g.cast(g.cast(first, "bool"), "int64"), [0], axis=0)
        return g.Slice(padded, [-1], [2])

    return g.once((name, "zero"), make)
