"""The result of verification as callers see it. `wording.py` makes it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from ..runtime.session import Placement
from .formatting import finite, left_to_cpu, limit_text, printable, table

if TYPE_CHECKING:
    from ..verification.result import Case, CauseCode

OutputVerdict: TypeAlias = Literal["ok", "FAILED", "random", "all NaN", "constant", "empty"]
Against: TypeAlias = Literal["reference", "expected", "Core ML"]
TaskKind: TypeAlias = Literal["logits", "probabilities", "embedding", "head"]

_SHOWN_OUTPUTS = 12
_SHOWN_OPS = 3
_PLEASE_REPORT = "Please report this fault of mil2onnx."
_FAULT_ADVICE = {
    "lowering": "Its lowering is wrong{after_comma}. " + _PLEASE_REPORT,
    "pass": "The pass '{detail}' is at fault: convert with `optimize=False`. " + _PLEASE_REPORT,
    "provider": "The model is right and {detail} is at fault: try another provider or version, or `optimize=False`.",
    "model": "Converting this op anew gives the right result, so the model was changed, damaged or made from "
    "another source: convert it again.",
    "rounding": "Rounding is the cause, as its values leave the range of {detail}.",
    "mismatch": "It cannot be converted alone, so the cause is not known: convert again, or try `optimize=False`.",
    "draws": "Its draws have the wrong distribution. " + _PLEASE_REPORT,
    "run": "ONNX Runtime cannot run it on inputs that the source accepts: convert again, or try `optimize=False`.",
}


@dataclass(frozen=True)
class Fault:
    """The op of the source at which a model fails."""

    cause: CauseCode
    name: str
    kind: str
    where: str
    error: float
    worst: str
    """The element that differs most, or what else is wrong."""
    detail: str = ""
    """The pass or the provider that is at fault."""
    fused: tuple[str, ...] = ()
    """The other ops that the model computes together with this one."""
    reproducer: str | None = None
    """The path of a small program that shows the fault."""

    def __str__(self) -> str:
        subject = f"{self.kind} '{self.name}'"
        if self.where:
            subject += f" ({self.where})"
        if self.fused:
            shown = ", ".join(map(repr, self.fused[-_SHOWN_OPS:]))
            more = f" and {len(self.fused) - _SHOWN_OPS} more" if len(self.fused) > _SHOWN_OPS else ""
            subject += f", computed together with {shown}{more},"
        if math.isfinite(self.error) and self.cause != "draws":
            problem = f"has an error of {self.error:.1e}"
        else:
            problem = f"is wrong: {self.worst.rstrip('.')}"
        after_comma = f", {self.detail}" if self.detail else ""
        advice = _FAULT_ADVICE[self.cause].format(detail=self.detail, after_comma=after_comma)
        return f"{subject} {problem}. {advice}"


@dataclass(frozen=True)
class ComparedOutput:
    """One output, at its worst over the trials."""

    name: str
    error: float
    worst: str
    """The element that differs most."""
    limit: float
    """0 for an output that must be exact."""
    verdict: OutputVerdict
    against: Against = "reference"


@dataclass(frozen=True)
class Depth:
    """The error of one inner value or output."""

    position: int
    """Counts the source's ops."""
    name: str
    kind: str
    error: float


@dataclass(frozen=True)
class TaskScore:
    """An output, measured by what it is for. A figure that does not apply is None."""

    name: str
    kind: TaskKind
    """A "head" is a last linear layer, which may give logits or an embedding."""
    vectors: int
    """How many were compared."""
    on_own_text: bool
    """Whether they are a language model's predictions on a text that it wrote."""
    top_agreement: float | None
    """The share of vectors in which the reference's best token or class is the model's too."""
    kl_divergence: float | None
    """The mean, in nats."""
    cosine: float | None
    """The least."""
    on_prompt: bool = False
    """Whether they are its predictions on the user's prompt, and on what it wrote after that."""


def task_sentence(task: Mapping[str, Any]) -> str:
    """`task` is a `TaskScore` as JSON."""
    figures = []
    if task["top_agreement"] is not None:
        divergence = "infinite" if task["kl_divergence"] is None else f"{task['kl_divergence']:.1e}"
        best = "token" if task["kind"] == "logits" else "class"
        figures.append(f"the top {best} agrees in {task['top_agreement']:.1%}, the KL divergence is {divergence}")
    if task["cosine"] is not None:
        figures.append(f"the cosine is at least {task['cosine']:.6f}")
    scope = "positions of its own text" if task["on_own_text"] else "vectors"
    if task.get("on_prompt"):
        scope = "positions, from your prompt on"
    return f"'{task['name']}', over {task['vectors']:,} {scope}: {', '.join(figures)}."


@dataclass
class Verdict:
    """What verification found. Errors are relative L2 distances, or for integers the share of elements that differ."""

    provider: str
    limit: float
    verified: bool = False
    summary: str = ""
    cause: CauseCode | None = None
    """Of a failure."""
    outputs: list[ComparedOutput] = field(default_factory=list)
    trials: list[str] = field(default_factory=list)
    depth: list[Depth] = field(default_factory=list)
    fault: Fault | None = None
    """Set if a failure was located at one op."""
    notes: list[str] = field(default_factory=list)
    placement: Placement | None = None
    """Where the nodes ran, on a provider other than the CPU."""
    cases: list[Case] = field(default_factory=list, repr=False)
    """Inputs, and the reference's outputs, that any device can be held to."""
    tasks: list[TaskScore] = field(default_factory=list)
    """For the outputs that are logits, probabilities or embeddings."""
    coverage: dict[str, Any] | None = None
    """What a pass rests on: `passed_trials`, `set_aside`, `inner_values`, `own_text_tokens` and `inputs`."""
    fp16_rounding: dict[str, Any] | None = None
    """What rounding every inner fp16 value does to the source's outputs. None if that was not measured."""
    closeness: str = ""
    """For a model that passed: how close it came, as a clause."""

    def brief_sentences(self) -> list[str]:
        """For a model that passed. Whatever limits that pass is kept."""
        notes = [f"note: {printable(note)}" for note in self.notes]
        asked = [printable(task_sentence(finite(asdict(task)))) for task in self.tasks if task.on_prompt]
        return [f"Against the source, {self.closeness}.", *asked, *self._placement_sentences(), *notes]

    def _placement_sentences(self) -> list[str]:
        if (placement := self.placement) is None:
            return []
        return [
            f"{placement.provider} took {placement.nodes} nodes. {left_to_cpu(placement.on_cpu, placement.on_cuda)}"
        ]

    def to_json(self) -> dict[str, Any]:
        """An error that is infinite or NaN is null."""
        return {
            "verified": self.verified,
            "summary": self.summary,
            "cause": self.cause,
            "provider": self.provider,
            "limit": self.limit,
            "outputs": [finite(asdict(output)) for output in self.outputs],
            "trials": self.trials,
            "fault": finite(asdict(self.fault)) if self.fault else None,
            "notes": self.notes,
            "placement": asdict(self.placement) if self.placement else None,
            "tasks": [finite(asdict(task)) for task in self.tasks],
            "coverage": self.coverage,
            "fp16_rounding": finite(self.fp16_rounding),
            "depth": [finite(asdict(point)) for point in self.depth],
        }

    def __str__(self) -> str:
        """The summary of a failure is left out: it is the error's message."""
        sentences = [task_sentence(finite(asdict(task))) for task in self.tasks[:_SHOWN_OUTPUTS]]
        sentences += self._placement_sentences() + self.notes
        if self.verified:
            sentences.append(self.summary)
        return "\n".join(_output_lines(self.outputs) + [printable(sentence) for sentence in sentences])


def _output_lines(outputs: list[ComparedOutput]) -> list[str]:
    if not outputs:
        return []
    worst = sorted(outputs, key=lambda output: (output.verdict == "ok", -output.error))[:_SHOWN_OUTPUTS]
    shown = [output for output in outputs if output in worst]
    lines = [table([("output", "error", "limit", "verdict", "worst element"), *map(_cells, shown)])]
    if len(shown) < len(outputs):
        lines.append(f"and {len(outputs) - len(shown)} more, with smaller errors")
    return lines


def _cells(output: ComparedOutput) -> tuple[str, ...]:
    name = output.name if output.against == "reference" else f"{output.name} ({output.against})"
    error = "none" if math.isnan(output.error) else f"{output.error:.1e}"
    return printable(name), error, limit_text(output.limit), output.verdict, printable(output.worst)
