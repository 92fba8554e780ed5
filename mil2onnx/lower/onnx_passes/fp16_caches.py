"""Keeps large fp16 inputs, such as caches, in fp16 while they are only cut or updated. This changes no result."""

import collections
from dataclasses import replace

from ...options import Options
from ..graph import ELEMENT_TYPES, Model, Node
from ..nodes import Lowered, walk

_FP16, _FP32 = ELEMENT_TYPES["fp16"], ELEMENT_TYPES["fp32"]
_CUTTING = ("Slice", "Split", "Gather")


def run(lowered: Lowered, options: Options) -> None:
    if options.optimize and options.precision == "fp32":
        lowered.nodes = _narrowed(lowered.nodes, lowered.model, set(lowered.results))
        lowered.prune()


def _narrowed(nodes: list[Node], model: Model, outputs: set[str]) -> list[Node]:
    readers = collections.defaultdict(list)
    for node in walk(nodes):
        for name in node.inputs:
            readers[name].append(node)
    top = set(map(id, nodes))
    halves: dict[str, str] = {}  # fp32 names whose value is exactly that of an fp16 one
    rewritten: list[Node] = []

    def fresh(name: str) -> str:
        half = model.fresh(f"{name}/fp16")
        model.types[half] = "fp16"
        return half

    def rounded(name: str) -> str:
        if name not in halves:
            rewritten.append(Node("Cast", [name], [fresh(name)], {"to": _FP16}))
        return halves.get(name) or rewritten[-1].outputs[0]

    def is_only_stored(node: Node) -> bool:
        """Whether an update's result is rounded to fp16 and used for nothing else."""
        if (node.op_type != "ScatterND" or "reduction" in node.attributes) and node.op_type != "Concat":
            return False
        users = readers[node.outputs[0]]
        return node.outputs[0] not in outputs and all(_is_cast(user, _FP16) and id(user) in top for user in users)

    stored: dict[str, Node] = {}
    for node in nodes:
        first, result = node.inputs[0] if node.inputs else "", node.outputs[0]
        if _is_cast(node, _FP32) and model.types[first] == "fp16":
            if all(user.op_type in _CUTTING or is_only_stored(user) for user in readers[result]):
                halves[result] = first
        elif node.op_type in _CUTTING and first in halves:
            halves.update({name: fresh(name) for name in node.outputs})
            rewritten.append(
                replace(node, inputs=[halves[first], *node.inputs[1:]], outputs=[halves[n] for n in node.outputs])
            )
            rewritten += [Node("Cast", [halves[name]], [name], {"to": _FP32}) for name in node.outputs]
            continue
        elif not halves.keys().isdisjoint(node.inputs) and is_only_stored(node):
            inputs = [rounded(name) if model.types[name] == "fp32" else name for name in node.inputs]
            node = stored[result] = replace(node, inputs=inputs, outputs=[fresh(result)])
        elif first in stored and len(readers[first]) == 1:
            stored[first].outputs = node.outputs
            continue
        elif first in stored:
            node = Node("Identity", stored[first].outputs, node.outputs, {})
        rewritten.append(node)
    return rewritten


def _is_cast(node: Node, to: int) -> bool:
    return node.op_type == "Cast" and node.attributes["to"] == to
