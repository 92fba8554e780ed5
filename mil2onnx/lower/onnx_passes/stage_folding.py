"""Makes ONNX Runtime expand a large model's weights in stages, which cuts the memory that loading takes.

It keeps every intermediate tensor of constant folding until the round is over, and repeats rounds up to ten times. A
Dropout is never folded, but is removed at the start of a round once nothing reads its mask. So a chain of them, each
with a mask whose Shape becomes known only after the one before is gone, releases a constant 0 in each round. A stage's
weights are reshaped by a shape plus that zero. To any other tool, all of this is constant.
"""

import itertools

from ...mil.types import is_float
from ...options import Options
from ...weights.shared_indices import SharedIndices
from ..graph import Graph, Node, Tensor
from ..nodes import Lowered, reads

_LEAST_STAGED = 1 << 25  # stored bytes in a model; below that the intermediates are a small part of any process
_LEAST_WEIGHT = 1 << 15  # bytes
# Each stage's share of the weights. Later ones are smaller, as less room is left for their intermediates.
_SHARES = (0.3, 0.22, 0.16, 0.12, 0.09, 0.06, 0.035, 0.015)
LARGEST_SHARE = _SHARES[0]


def is_staged(stored_bytes: int) -> bool:
    return stored_bytes >= _LEAST_STAGED


def run(lowered: Lowered, options: Options) -> None:
    expansions = _expansions(lowered)
    total = sum(size for _, size in expansions)
    if not options.optimize or not is_staged(total):
        return
    g = Graph(lowered.model)
    g.model.scope = "stage"
    zeros, bounds = _released_zeros(g, len(_SHARES) - 1), list(itertools.accumulate(_SHARES))
    waits_for: dict[str, Tensor] = {}
    done = 0
    for node, size in sorted(expansions, key=lambda expansion: _urgency(lowered, expansion[0])):
        stage = sum((done + size / 2) / total > bound for bound in bounds[:-1])
        done += size
        if stage:
            waits_for[node.outputs[0]] = zeros[stage - 1]
    for node in lowered.nodes:
        if (zero := waits_for.get(node.outputs[0])) is not None:
            _delay(g, node, lowered, zero)
        g.nodes.append(node)
    lowered.nodes = g.nodes
    lowered.initializers = lowered.model.initializers | lowered.initializers
    lowered.prune()


def _expansions(lowered: Lowered) -> list[tuple[Node, int]]:
    """The Casts with which large weights start to expand, if more steps follow, and the size of each."""
    fixed = set(lowered.initializers)
    read_by_constants: set[str] = set()
    casts = []
    for node in lowered.nodes:
        names = reads(node)
        if node.is_deferred or node.op_type == "DequantizeLinear" or not fixed.issuperset(names):
            continue
        fixed.update(node.outputs)
        read_by_constants.update(names)
        stored = lowered.initializers.get(names[0]) if node.op_type == "Cast" else None
        if stored is not None and stored.type.nbytes >= _LEAST_WEIGHT:
            casts.append((node, stored.type.nbytes))
    return [(node, size) for node, size in casts if node.outputs[0] in read_by_constants]


def _urgency(lowered: Lowered, cast: Node) -> tuple[bool, bool, int]:
    """Floats go first: a weight that waited for its scales would keep its intermediates meanwhile.

    Shared indices have the smallest intermediates, so they go last. Small weights fit the holes that large ones leave.
    """
    stored = lowered.initializers[cast.inputs[0]]
    return not is_float(stored.type.dtype), isinstance(stored, SharedIndices), -stored.type.size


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
