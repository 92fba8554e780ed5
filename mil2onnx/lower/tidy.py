"""Last steps on the node list: drop what nothing uses, and give results their MIL names."""

from collections.abc import Iterator

from ..mil.ir import Origin
from .graph import Model, Node, Subgraph, Tensor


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


def name_after_source(nodes: list[Node], model: Model, outputs: dict[str, str], taken: set[str]) -> dict[str, Origin]:
    """Name the tensor and the node of each source value after it. Returns the tensors that hold one transposed.

    The graph's `outputs` get the names that they are mapped to.
    """
    renamed = dict(outputs)
    transposed: dict[str, Origin] = {}
    node_names: set[str] = set()
    for node in walk(nodes):
        values = {name: model.results[name] for name in node.outputs if name in model.results}
        for name, value in values.items():
            if name in renamed or value.is_step:
                continue
            if value.origin is not None:
                renamed[name] = model.fresh(f"{value.origin.name}/transposed")
                transposed[renamed[name]] = value.origin
            elif value.name not in taken:
                renamed[name] = value.name
                taken.add(value.name)
        first = next(iter(values.values()), None)
        is_named = first is not None and not first.is_step and first.source_name not in node_names
        node.name = first.source_name if first and is_named else node.outputs[0]
        node_names.add(node.name)
    _rename(nodes, renamed)
    return transposed


def _rename(nodes: list[Node], renamed: dict[str, str]) -> None:
    for node in walk(nodes):
        node.inputs = [renamed.get(name, name) for name in node.inputs]
        node.outputs = [renamed.get(name, name) for name in node.outputs]
        for subgraph in subgraphs(node):
            subgraph.outputs = [
                Tensor(renamed.get(t.name, t.name), t.dtype, t.shape, is_sequence=t.is_sequence)
                for t in subgraph.outputs
            ]
