"""A lowered model as plain data, which the ONNX passes rewrite and `export` writes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..mil.constants import Constant
from ..mil.ir import Origin
from ..mil.signature import Port
from ..mil.sizes import Outline
from .graph import Model, Node, Subgraph


@dataclass
class Lowered:
    model: Model
    nodes: list[Node]
    initializers: dict[str, Constant]
    inputs: list[Port]
    outputs: list[Port]
    # The tensor that holds each computed output, and the name that it must end up with.
    results: dict[str, str]
    # Each state's input, and the output that has its next value.
    states: dict[str, str]
    # The states whose input and output may share a buffer.
    in_place: list[str] = field(default_factory=list)
    # The tensors that hold a value of the source with its axes in another order.
    transposed: dict[str, Origin] = field(default_factory=dict)
    # Those of them that are then reshaped, with the shape before and after.
    reshaped: dict[str, tuple[Outline, Outline]] = field(default_factory=dict)

    def prune(self) -> set[str]:
        """Drop the nodes and initializers that no output needs. Returns every name that is read."""
        needed = set(self.results)
        self.nodes = _pruned(self.nodes, needed)
        self.initializers = {name: constant for name, constant in self.initializers.items() if name in needed}
        return needed


def subgraphs(node: Node) -> list[Subgraph]:
    return [value for value in node.attributes.values() if isinstance(value, Subgraph)]


def reads(node: Node) -> list[str]:
    """The names that a node takes from its own graph, or that its subgraphs do."""
    names = [name for name in node.inputs if name]
    for subgraph in subgraphs(node):
        own = {tensor.name for tensor in subgraph.inputs} | {name for inner in subgraph.nodes for name in inner.outputs}
        names += [name for inner in subgraph.nodes for name in reads(inner) if name not in own]
    return names


def walk(nodes: list[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for subgraph in subgraphs(node):
            yield from walk(subgraph.nodes)


def _pruned(nodes: list[Node], needed: set[str]) -> list[Node]:
    kept = []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(node.inputs)
            for subgraph in subgraphs(node):
                needed.update(output.name for output in subgraph.outputs)
                subgraph.nodes = _pruned(subgraph.nodes, needed)
    return kept[::-1]
