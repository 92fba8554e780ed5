"""What `convert` and `verify` return, and what `convert` raises when verification fails."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from ..errors import Error
from ..mil.description import Repair
from ..mil.signature import Signature
from ..options import Options
from . import FORMAT
from .destination import DestinationReport
from .formatting import printable, size_text
from .repairs import repair_sentences, repairs_json
from .several import outcomes_table
from .verdict import Verdict

_STATES = {True: "verified", False: "NOT verified", None: "verification skipped"}


@dataclass
class Report:
    """A conversion or a verification. It prints as text: in brief, if a model was written.

    For a folder, `models` has a report for each model in it, and the fields that describe one model are empty.
    """

    source: str
    """The source's path."""
    model: str
    """The path of the converted model, or of the folder."""
    options: Options
    """The `weights`, `precision`, `io`, `target` and `optimize` of the conversion."""
    function: str | None = None
    signature: Signature | None = None
    """The inputs, outputs and states."""
    random_weights: bool = False
    """Whether seeded values stand in for missing weights."""
    compression: dict[str, int] = field(default_factory=dict)
    """Bytes of the source's weights, by compression scheme."""
    files: list[str] = field(default_factory=list)
    """The model and its data files. Empty if nothing was written."""
    model_bytes: int = 0
    """The size of those files together."""
    ops: int = 0
    """The number of the source's ops."""
    nodes: int = 0
    """The number of ONNX nodes."""
    seconds: float = 0.0
    verdict: Verdict | None = None
    """What verification found. None if it was skipped."""
    models: list[Report] = field(default_factory=list)
    repairs: tuple[Repair, ...] = ()
    """The exporter's mistakes that were repaired on reading, each with its `kind`, `name` and `where`."""
    tolerance: float | None = None
    """The user's own limit for an output. None if the mode's applies."""
    memory: int | None = None
    """An estimate of the peak bytes of a process that runs the model on the CPU. None from `verify`."""
    notes: list[str] = field(default_factory=list)
    """Which kernels are slow, which options would take less memory, and what the reader could only infer."""
    destination: DestinationReport | None = None
    """What `destination` chose, and the nodes that would fall to the CPU there."""

    @property
    def verified(self) -> bool | None:
        """None if verification was skipped. For a folder, False if any model failed."""
        verdicts = [report.verdict for report in self.models or [self]]
        if any(verdict is not None and not verdict.verified for verdict in verdicts):
            return False
        return None if None in verdicts else True

    @property
    def has_several_sources(self) -> bool:
        return len({report.source for report in self.models}) > 1

    @property
    def outcome(self) -> tuple[str, str]:
        """A row of the table of several models."""
        written = f"wrote {self.model}" if self.files else "not written"
        return self.source, f"{written}: {_STATES[self.verified]}"

    def to_json(self) -> dict[str, Any]:
        """The object that the command line prints as JSON."""
        common = {
            "format": FORMAT,
            "source": self.source,
            "model": self.model,
            "verified": self.verified,
            "random_weights": self.random_weights,
            "tolerance": self.tolerance,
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
            "repairs": repairs_json(self.repairs),
            "compression": self.compression,
            "source_weight_bytes": sum(self.compression.values()),
            "model_bytes": self.model_bytes,
            "memory": self.memory,
            "notes": self.notes,
            "destination": self.destination and self.destination.to_json(),
            "ops": self.ops,
            "nodes": self.nodes,
            "verification": self.verdict.to_json() if self.verdict else None,
        }

    def __str__(self) -> str:
        return self.text()

    def text(self, *, verbose: bool = False, spell: Callable[[str], str] = str) -> str:
        """What the command line prints.

        Args:
            verbose: Also give each output's error, and what verification covered.
            spell: Rewrites the sentences that name options.
        """
        if self.signature is None:
            texts = [report.text(verbose=verbose, spell=spell) for report in self.models]
            if self.has_several_sources:
                texts.append(outcomes_table(self.source, (report.outcome for report in self.models)))
            return "\n\n".join(texts)
        was_written = self.memory is not None and bool(self.files)
        lines = self._brief_lines() if was_written and not verbose else self._detailed_lines()
        if self.destination:
            choice, *placements = self.destination.sentences()
            lines += [f"  {sentence}" for sentence in (spell(choice), *placements)]
        lines += [f"  note: {note}" for note in self.notes]
        lines += [f"  repaired {sentence}" for sentence in repair_sentences(repairs_json(self.repairs))]
        if self.tolerance:
            lines.append(f"  the tolerance is the user's own: {self.tolerance:g}")
        if self.random_weights:
            lines.append("  the weights are random: use this model for size and speed only")
        return "\n".join(lines)

    def _brief_lines(self) -> list[str]:
        files = f" in {len(self.files)} files" if len(self.files) > 1 else ""
        size = size_text(self.model_bytes) + files
        lines = [f"Wrote {printable(self.model)}: {_STATES[self.verified]}, {size}, in {self.seconds:.1f} s."]
        lines += [f"  {sentence}" for sentence in self.verdict.brief_sentences()] if self.verdict else []
        return [*lines, f"  It takes about {size_text(self.memory or 0)} of memory to run."]

    def _detailed_lines(self) -> list[str]:
        lines = [str(self.verdict)] if self.verdict else []
        lines += [
            f"{printable(self.model)}: {_STATES[self.verified]}, {self.seconds:.1f} s",
            f"  {self.ops:,} MIL ops -> {self.nodes:,} ONNX nodes",
            f"  {size_text(sum(self.compression.values()))} of source weights -> {size_text(self.model_bytes)}",
        ]
        if self.memory is not None:
            lines.append(f"  about {size_text(self.memory)} of memory to run")
        return lines


def unproven_notes(meanings: Sequence[str]) -> list[str]:
    """For `Program.unproven`."""
    if not meanings:
        return []
    return [
        f"Apple does not document, and no known source proves, how we read {', '.join(meanings)}. "
        "Verification cannot see a mistake there, so compare a few results with the app's"
    ]


class VerificationError(Error):
    """The converted model disagrees with the source, or nothing could be proved. It was not written."""

    exit_code = 1
    report: Report
    """What `convert` would have returned."""


def verification_error(report: Report) -> VerificationError:
    lines = [
        f"{model.model} was not written. {model.verdict.summary}"
        for model in report.models or [report]
        if model.verdict and not model.verdict.verified
    ]
    if report.has_several_sources:
        lines += ["", outcomes_table(report.source, (model.outcome for model in report.models))]
    error = VerificationError("\n".join(lines), hint="`verify=False` writes the model regardless")
    error.report = report
    return error
