"""What `convert` and `verify` return."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from ..mil.signature import Signature
from ..options import Options

if TYPE_CHECKING:
    from ..verification import Verdict

FORMAT = 1


def size_text(count: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "bytes" or count >= 100 else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.2f} GB"


@dataclass
class Report:
    """`verified` and `to_json()` are the stable part. For a folder, `models` has a report for each model in it."""

    source: str
    model: str
    options: Options
    function: str | None = None
    signature: Signature | None = None
    random_weights: bool = False
    compression: dict[str, int] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    model_bytes: int = 0
    ops: int = 0
    nodes: int = 0
    seconds: float = 0.0
    verdict: Verdict | None = None
    models: list[Report] = field(default_factory=list)

    @property
    def verified(self) -> bool | None:
        """None when verification was skipped."""
        if self.models:
            verdicts = {report.verified for report in self.models}
            return False if False in verdicts else None if None in verdicts else True
        return None if self.verdict is None else self.verdict.verified

    def to_json(self) -> dict[str, Any]:
        common = {
            "format": FORMAT,
            "source": self.source,
            "model": self.model,
            "verified": self.verified,
            "random_weights": self.random_weights,
            "options": asdict(self.options),
            "seconds": round(self.seconds, 3),
        }
        if self.signature is None:
            return {**common, "models": [report.to_json() for report in self.models]}
        return {
            **common,
            "function": self.function,
            "files": self.files,
            "signature": self.signature.to_json(),
            "compression": self.compression,
            "source_weight_bytes": sum(self.compression.values()),
            "model_bytes": self.model_bytes,
            "ops": self.ops,
            "nodes": self.nodes,
            "verification": self.verdict and self.verdict.to_json(),
        }

    def __str__(self) -> str:
        if self.signature is None:
            return "\n\n".join(map(str, self.models))
        state = {True: "verified", False: "NOT verified", None: "verification skipped"}[self.verified]
        lines = [
            *([str(self.verdict)] if self.verdict else []),
            f"{self.model}: {state}, {self.seconds:.1f} s",
            f"  {self.ops:,} MIL ops -> {self.nodes:,} ONNX nodes",
            f"  {size_text(sum(self.compression.values()))} of source weights -> {size_text(self.model_bytes)}",
        ]
        if self.random_weights:
            lines.append("  the weights are random: use this model for size and speed only")
        return "\n".join(lines)
