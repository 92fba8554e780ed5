"""Lets a caller give a state's input and output one buffer, so that a step writes only its new positions.

ONNX Runtime's ScatterND copies nothing when its result is its operand's buffer. That is safe once nothing is left to
read the old state, so each such write is made to wait for everything else.
"""

import collections
from functools import reduce

from ...options import Options
from ..graph import Graph, Node, Tensor
from ..helpers.ordering import zero_after
from ..nodes import Lowered, reads

# The result of any other op might be the state's own buffer under another name.
_COPYING = ("Slice", "Gather", "Split", "Shape")


def run(lowered: Lowered, options: Options) -> None:
    if not options.optimize:
        return
    # Identity copies nothing either, when its result is its operand's buffer.
    copies = {(node.inputs[0], lowered.results.get(node.outputs[0])) for node in lowered.nodes if _is_copy(node)}
    lowered.in_place = [state for state, next_value in lowered.states.items() if (state, next_value) in copies]
    writes = _final_writes(lowered)
    if not writes:
        return
    written = {node.outputs[0] for node in writes.values()}
    others = [node for node in lowered.nodes if node.outputs[0] not in written]
    g = Graph(lowered.model)
    g.nodes = others
    ends = [name for name in lowered.results if name not in written]
    ends += [name for node in writes.values() for name in node.inputs[1:]]
    zeros = [zero_after(g, name) for name in _last_readers(others, set(writes), ends)]
    g.model.scope = "write"
    zero = reduce(g.Add, zeros) if zeros else None
    for node in writes.values():
        if zero is not None:
            node.inputs[1] = g.Add(Tensor(node.inputs[1], "int64"), zero).name
        g.nodes.append(node)
    lowered.nodes, lowered.in_place = g.nodes, [*lowered.in_place, *writes]
    lowered.initializers = lowered.model.initializers | lowered.initializers
    lowered.prune()


def _final_writes(lowered: Lowered) -> dict[str, Node]:
    """For each state whose next value is one ScatterND of it that nothing reads: that node."""
    readers = collections.defaultdict(list)
    for node in lowered.nodes:
        for name in reads(node):
            readers[name].append(node)
    writes = {}
    for state, next_value in lowered.states.items():
        others = [node for node in readers[state] if node.op_type not in _COPYING]
        if len(others) == 1 and _is_write(write := others[0], state):
            (result,) = write.outputs
            if lowered.results.get(result) == next_value and not readers[result]:
                writes[state] = write
    return writes


def _is_copy(node: Node) -> bool:
    return node.op_type == "Identity"


def _is_write(node: Node, state: str) -> bool:
    return node.op_type == "ScatterND" and node.inputs[0] == state and "reduction" not in node.attributes


def _last_readers(nodes: list[Node], states: set[str], ends: list[str]) -> list[str]:
    """The fewest of `ends` that can be computed only after every node that depends on a state."""
    dependent, sources = set(states), collections.defaultdict[str, list[str]](list)
    for node in nodes:
        # What takes only a shape may be folded, and then waits for nothing.
        names = [] if node.op_type in ("Shape", "Size") else reads(node)
        sources.update(dict.fromkeys(node.outputs, names))
        if not dependent.isdisjoint(names):
            dependent.update(node.outputs)
    order = {name: index for index, name in enumerate(sources)}
    last, awaited = [], set[str]()
    for end in sorted(dependent.intersection(ends) - states, key=order.__getitem__, reverse=True):
        pending = [] if end in awaited else [end]
        last += pending
        while pending:
            name = pending.pop()
            if name not in awaited:
                awaited.add(name)
                pending += sources[name]
    return last
