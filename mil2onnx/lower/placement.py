"""Which nodes a destination's providers have no kernel for, by the lists in ONNX Runtime's documentation."""

import functools
from dataclasses import dataclass
from pathlib import Path

from .graph import Node
from .nodes import Lowered, reads, subgraphs

_FOLDER = Path(__file__).with_name("kernel_lists")


@dataclass(frozen=True)
class _Kernel:
    opsets: range
    types: list[str]  # of the first operand that is no condition. Empty where the list does not say.


def left_to_cpu(lowered: Lowered) -> dict[str, list[tuple[str, str]]]:
    """By provider, each such node's op and name. Weights are folded at load, and sizes belong on the CPU."""
    options = lowered.model.options
    if not options.place.providers:
        return {}
    nodes = _computing(lowered.nodes, set(lowered.initializers) - {port.name for port in lowered.inputs})
    types = lowered.model.types

    def has_kernel(provider: str, node: Node) -> bool:
        dtype = types.get(node.inputs[1 if node.op_type == "Where" else 0])
        kernels = _kernels(provider).get(f"{node.domain}:{node.op_type}".removeprefix(":"), ())
        return any(options.opset in one.opsets and (not one.types or dtype in one.types) for one in kernels)

    return {
        provider: [(node.op_type, node.name) for node in nodes if not has_kernel(provider, node)]
        for provider in options.place.providers
    }


def _computing(nodes: list[Node], settled: set[str]) -> list[Node]:
    """Those that need more than constants and sizes, in nested graphs too. `settled` gains the others' results."""
    found = []
    for node in nodes:
        is_random = node.op_type.startswith("Random")
        if node.op_type in ("Shape", "Size") or (settled.issuperset(reads(node)) and not is_random):
            settled.update(node.outputs)
        else:
            found += [node, *(inner for graph in subgraphs(node) for inner in _computing(graph.nodes, settled))]
    return found


@functools.cache
def _kernels(provider: str) -> dict[str, list[_Kernel]]:
    """A line of a list has an op, its first and last opset, and its types."""
    kernels: dict[str, list[_Kernel]] = {}
    for line in (_FOLDER / f"{provider}.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            op, first, last, *types = line.split()
            kernels.setdefault(op, []).append(_Kernel(range(int(first), int(last) + 1), types))
    return kernels
