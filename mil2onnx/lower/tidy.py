"""Last steps on the node list: drop what nothing uses, and give results their MIL names."""

from collections.abc import Iterator

from ..mil.program import Value
from .graph import Node, Subgraph, Tensor


def subgraphs(node: Node) -> list[Subgraph]:
    return [value for value in node.attributes.values() if isinstance(value, Subgraph)]


def walk(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for subgraph in subgraphs(node):
            yield from walk(subgraph.nodes)


def prune(nodes: list[Node], needed: set[str]) -> tuple[list[Node], set[str]]:
    """The nodes that `needed` depends on, and every name that they read."""
    kept = []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(node.inputs)
            for subgraph in subgraphs(node):
                needed.update(output.name for output in subgraph.outputs)
                subgraph.nodes, _ = prune(subgraph.nodes, needed)
    return kept[::-1], needed


def name_after_source(nodes: list[Node], results: dict[str, Value], outputs: dict[str, str], taken: set[str]) -> None:
    """Name each MIL value's tensor and node after it. The graph's `outputs` get the names that they are mapped to."""
    renamed = dict(outputs)
    node_names: set[str] = set()
    for node in walk(nodes):
        values = [(name, results[name].name) for name in node.outputs if name in results]
        for name, wanted in values:
            if name not in renamed and wanted not in taken and "/" not in wanted:
                renamed[name] = wanted
                taken.add(wanted)
        # A value that is stored in another axis order is called `x@0321`. Its node is still `x`.
        wanted = values[0][1].partition("@")[0] if values else node.outputs[0]
        node.name = wanted if wanted not in node_names and "/" not in wanted else node.outputs[0]
        node_names.add(node.name)
    for node in walk(nodes):
        node.inputs = [renamed.get(name, name) for name in node.inputs]
        node.outputs = [renamed.get(name, name) for name in node.outputs]
        for subgraph in subgraphs(node):
            subgraph.outputs = [
                Tensor(renamed.get(t.name, t.name), t.dtype, t.shape, is_sequence=t.is_sequence)
                for t in subgraph.outputs
            ]
