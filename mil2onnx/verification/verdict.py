"""What verification found."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from ..mil.types import Array
from ..runtime.session import Placement

_SHOWN_OUTPUTS = 12
_SHOWN_OPS = 3
_REPORT = "Please report this fault of mil2onnx."
_CAUSES = {
    "lowering": f"Its lowering is wrong{{comma}}. {_REPORT}",
    "pass": f"The pass '{{detail}}' is at fault: convert with `optimize=False`. {_REPORT}",
    "provider": "The model is right and {detail} is at fault: try another provider or version, or `optimize=False`.",
    "model": "Converting this op anew gives the right result, so the model was changed, damaged or made from "
    "another source: convert it again.",
    "rounding": 'Rounding is the cause, as its values leave the range of fp16: convert with `precision="fp32"`.',
    "draws": f"Its draws have the wrong distribution. {_REPORT}",
    "run": "ONNX Runtime cannot run it on inputs that the source accepts: convert again, or try `optimize=False`.",
}


def printable(text: str) -> str:
    """Text from a model, with its control characters spelled out so that a terminal does not act on them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@dataclass(frozen=True)
class Fault:
    cause: str  # a key of _CAUSES
    name: str
    kind: str
    where: str
    error: float
    worst: str
    detail: str = ""
    fused: tuple[str, ...] = ()  # the other ops that the model computes together with this one
    reproducer: str | None = None

    def __str__(self) -> str:
        place = f"{self.kind} '{self.name}'" + (f" ({self.where})" if self.where else "")
        if self.fused:
            more = f" and {len(self.fused) - _SHOWN_OPS} more" if len(self.fused) > _SHOWN_OPS else ""
            place += f", computed together with {', '.join(map(repr, self.fused[-_SHOWN_OPS:]))}{more},"
        is_measured = math.isfinite(self.error) and self.cause != "draws"
        size = f"has an error of {self.error:.1e}" if is_measured else f"is wrong: {self.worst.rstrip('.')}"
        cause = _CAUSES[self.cause].format(detail=self.detail, comma=self.detail and f", {self.detail}")
        return f"{place} {size}. {cause}"


@dataclass(frozen=True)
class Row:
    """One output, at its worst over the trials."""

    name: str
    error: float
    worst: str
    limit: float
    verdict: str  # ok, FAILED, random, or why it proves nothing
    against: str = "reference"


@dataclass(frozen=True)
class Depth:
    """The error of one inner value. `position` counts the source's ops."""

    position: int
    name: str
    kind: str
    error: float


@dataclass
class Verdict:
    provider: str
    limit: float
    verified: bool = False
    summary: str = ""
    cause: str | None = None  # of a failure: that of its fault, or rounding, mismatch, expected or unproved
    outputs: list[Row] = field(default_factory=list)
    trials: list[str] = field(default_factory=list)
    depth: list[Depth] = field(default_factory=list)
    fault: Fault | None = None
    notes: list[str] = field(default_factory=list)
    placement: Placement | None = None
    # Inputs, and the reference's outputs, that any device can be held to.
    cases: list[tuple[dict[str, Array], dict[str, Array]]] = field(default_factory=list, repr=False)

    def failed(self, cause: str, summary: str) -> "Verdict":
        self.verified, self.cause, self.summary = False, cause, summary
        return self

    def to_json(self) -> dict[str, Any]:
        """An error that is infinite or NaN, which JSON cannot write, is null."""

        def plain(item: Any) -> dict[str, Any]:
            return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in asdict(item).items()}

        return {
            "verified": self.verified,
            "summary": self.summary,
            "cause": self.cause,
            "provider": self.provider,
            "limit": self.limit,
            "outputs": [plain(row) for row in self.outputs],
            "trials": self.trials,
            "fault": self.fault and plain(self.fault),
            "notes": self.notes,
            "placement": self.placement and asdict(self.placement),
            "depth": [plain(point) for point in self.depth],
        }

    def __str__(self) -> str:
        rows = self.outputs
        if len(rows) > _SHOWN_OUTPUTS:
            worst = sorted(rows, key=lambda row: (row.verdict == "ok", -row.error))[:_SHOWN_OUTPUTS]
            rows = [row for row in rows if row in worst]
        table = [("output", "error", "limit", "verdict", "worst element")]
        for row in rows:
            name = row.name if row.against == "reference" else f"{row.name} ({row.against})"
            limit = f"{row.limit:.0e}" if row.limit else "exact"
            error = "none" if math.isnan(row.error) else f"{row.error:.1e}"
            table.append((printable(name), error, limit, row.verdict, printable(row.worst)))
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table] if rows else []
        if len(rows) < len(self.outputs):
            lines.append(f"and {len(self.outputs) - len(rows)} more, with smaller errors")
        said = [*self.notes, self.summary] if self.verified else list(self.notes)
        if self.placement:
            rest = ", ".join(f"{count} {kind}" for kind, count in self.placement.on_cpu.items()) or "none"
            said.insert(0, f"{self.placement.provider} took {self.placement.nodes} nodes. Left to the CPU: {rest}.")
        return "\n".join(lines + [printable(line) for line in said])
