"""What `--for` chose, and what follows from it."""

import collections
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..options import Request
from .formatting import printable

_OLDEST_FOR_OPSET = {20: "1.19", 21: "1.19", 22: "1.22", 23: "1.23", 24: "1.24"}
_MOST_OPS_NAMED = 5


@dataclass(frozen=True)
class CpuNode:
    op: str
    name: str


@dataclass(frozen=True)
class DestinationReport:
    name: str
    chosen: dict[str, Any]
    """The options that it set, by keyword."""
    oldest_runtime: str
    """The release of ONNX Runtime that the model needs."""
    left_to_cpu: dict[str, list[CpuNode]]
    """For each of its providers, the nodes that ONNX Runtime's documentation lists no kernel for."""

    @staticmethod
    def of(request: Request, left_to_cpu: Mapping[str, Sequence[tuple[str, str]]]) -> "DestinationReport | None":
        options = request.options
        if options.destination is None:
            return None
        needs = [options.place.oldest_runtime, _OLDEST_FOR_OPSET.get(options.opset, "")]
        if options.runtime.has_block_kernels:  # in 4 bits, and later in 8
            needs.append("1.19" if options.mode.is_exact and options.precision == "fp32" else "1.23")
        nodes = {provider: [CpuNode(*node) for node in listed] for provider, listed in left_to_cpu.items()}
        chosen = {name: getattr(options, name) for name in request.chosen}
        return DestinationReport(options.destination, chosen, max(needs), nodes)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def sentences(self) -> list[str]:
        settings = " ".join(f"`{name}={json.dumps(value)}`" for name, value in self.chosen.items())
        choice = f'`destination="{self.name}"` chose {settings or "nothing that you had not"}.'
        runtime = f"It needs ONNX Runtime {self.oldest_runtime} or later."
        return [f"{choice} {runtime}", *(_placement(*entry) for entry in self.left_to_cpu.items())]


def _placement(provider: str, nodes: list[CpuNode]) -> str:
    if not nodes:
        return f"{provider} lists a kernel for every node."
    by_op = collections.defaultdict(list)
    for node in nodes:
        by_op[node.op].append(node.name)
    named = [_nodes(op, names) for op, names in sorted(by_op.items(), key=lambda entry: -len(entry[1]))]
    more = f"; and {len(named) - _MOST_OPS_NAMED} other ops" if len(named) > _MOST_OPS_NAMED else ""
    return f"{provider} would leave these nodes to the CPU: {'; '.join(named[:_MOST_OPS_NAMED])}{more}."


def _nodes(op: str, names: list[str]) -> str:
    first = f"{op} '{printable(names[0])}'"
    return first if len(names) == 1 else f"{first} and {len(names) - 1:,} more"
