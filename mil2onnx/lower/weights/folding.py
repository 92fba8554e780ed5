"""Steers ONNX Runtime's constant folding: which weights it expands at load, and in what order.

This rests on three habits of its optimiser, which `tests/product/test_folding.py` checks:

- It folds a node only if all its operands are constant. So a weight whose shape waits for a tensor of the run is
  expanded on each run.
- It keeps every intermediate tensor until a round of folding is over, and repeats rounds up to ten times.
- It never folds a Dropout, but removes one at the start of a round once nothing reads its mask. So a chain of them
  releases a constant 0 in each round, for which a stage of the weights can wait. To other tools it is all constant.
"""

import itertools
from dataclasses import dataclass

from ...mil.constants import Constant
from ...options import Options
from ...weights.shared_indices import SharedIndices
from ..graph import Graph, Node, Tensor
from ..helpers.ordering import zero_after
from ..nodes import Lowered, reads
from . import intermediates
from .plan import Plan

_LEAST_STAGED = 128 << 20  # bytes of intermediates. Not every tool reads the stages' nodes, so a small model has none.
_LEAST_STORED = 1 << 13  # bytes of a tensor that is worth a stage
_STAGES = 8
_LEAST_RATIO = 3  # of intermediates to weights that the stages allow for. Smaller stages leave fewer holes in the heap.


def shares(plan: Plan) -> list[float]:
    """Of the weights, for each round of folding. A later one has less room left, so all rounds peak alike."""
    steps = intermediates.all_at_load(plan)
    if steps < _LEAST_STAGED or not plan.options.optimize:
        return [1.0]
    ratio = max(steps / intermediates.expanded_bytes(plan), _LEAST_RATIO)
    sizes = [(ratio / (1 + ratio)) ** stage for stage in range(_STAGES)]
    return [size / sum(sizes) for size in sizes]


def run(lowered: Lowered, options: Options) -> None:
    if len(stages := shares(lowered.model.plan)) > 1:
        _stage(lowered, stages)
    if any(node.is_deferred for node in lowered.nodes):
        _defer(lowered)
    lowered.initializers = lowered.model.initializers | lowered.initializers
    lowered.prune()


@dataclass
class _Expansion:
    """The Casts with which the steps towards one weight start."""

    casts: list[Node]
    stored: list[Constant]

    @property
    def size(self) -> int:
        return sum(constant.type.nbytes for constant in self.stored)


def _stage(lowered: Lowered, stages: list[float]) -> None:
    expansions = _expansions(lowered)
    total = sum(expansion.size for expansion in expansions)
    g = Graph(lowered.model)
    g.model.scope = "stage"
    zeros, bounds = _released_zeros(g, len(stages) - 1), list(itertools.accumulate(stages))
    waits_for: dict[str, Tensor] = {}
    done = 0
    for expansion in sorted(expansions, key=_urgency):
        stage = sum((done + expansion.size / 2) / total > bound for bound in bounds[:-1])
        done += expansion.size
        if stage:
            waits_for.update({cast.outputs[0]: zeros[stage - 1] for cast in expansion.casts})
    for node in lowered.nodes:
        if (zero := waits_for.get(node.outputs[0])) is not None:
            _delay(g, node, lowered, zero)
        g.nodes.append(node)
    lowered.nodes = g.nodes


def _expansions(lowered: Lowered) -> list[_Expansion]:
    """Those that take several steps. A weight whose parts had different stages would hold the first meanwhile."""
    fixed = set(lowered.initializers)
    casts: dict[str, Node] = {}
    starts: dict[str, set[str]] = {}  # for each constant tensor, the Casts that it follows from
    ends: dict[str, set[str]] = {}  # likewise, for those that no other constant node reads
    for node in lowered.nodes:
        names, result = reads(node), node.outputs[0]
        if node.is_deferred or node.op_type == "DequantizeLinear" or not fixed.issuperset(names):
            continue
        fixed.update(node.outputs)
        starts[result] = ends[result] = {cast for name in names for cast in starts.get(name, ())}
        for name in names:
            ends.pop(name, None)
        stored = lowered.initializers.get(names[0]) if node.op_type == "Cast" else None
        if stored is not None and stored.type.nbytes >= _LEAST_STORED:
            casts[result], starts[result] = node, {result}  # and no end, unless a step follows
    expansions = []
    for group in ends.values():
        # Weights that share their indices come with the first of them.
        if own := [casts.pop(name) for name in sorted(group) if name in casts]:
            expansions.append(_Expansion(own, [lowered.initializers[cast.inputs[0]] for cast in own]))
    return expansions


def _urgency(expansion: _Expansion) -> tuple[bool, int]:
    """Small weights fit the holes that large ones leave. Shared indices have the fewest intermediates, and go last."""
    largest = max(expansion.stored, key=lambda constant: constant.type.nbytes)
    return isinstance(largest, SharedIndices), -largest.type.size


def _released_zeros(g: Graph, count: int) -> list[Tensor]:
    zeros, shape = [], g.const([1], "int64")
    for _ in range(count):
        kept, mask = g.node("Dropout", [g.Reshape(g.const([1], "fp32"), shape)], ["fp32", "bool"])
        shape = g.cast(kept, "int64")
        zeros.append(g.Sub(shape, g.Shape(mask)))
    return zeros


def _delay(g: Graph, cast: Node, lowered: Lowered, zero: Tensor) -> None:
    stored = lowered.initializers[cast.inputs[0]]
    g.model.scope = cast.inputs[0]
    tensor = Tensor(cast.inputs[0], stored.type.dtype)
    cast.inputs = [g.Reshape(tensor, g.Add(g.const(stored.type.dims, "int64"), zero)).name]


def _defer(lowered: Lowered) -> None:
    """Each Reshape that `Graph.on_each_run` marked goes before the node that needs it, and waits for its input."""
    g, types = Graph(lowered.model), lowered.model.types
    fixed = set(lowered.model.initializers | lowered.initializers)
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
