"""What `inspect` returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict

from ..runtime.columns import categories_text
from ..runtime.shapes import ranges_text, shape_text
from . import FORMAT
from .conversion import unproven_notes
from .formatting import flops_text, printable, size_text
from .repairs import repair_sentences
from .several import outcomes_table

_SHOWN_LABELS = 12


class UnsupportedOp(TypedDict):
    op: str
    count: int
    where: str  # of the first


class Failure(TypedDict):
    path: str
    error: str
    where: str | None
    hint: str | None


@dataclass(frozen=True, kw_only=True)
class Summary:
    """A source, a converted model, or a folder of either. It prints as text.

    Each field is a key of `to_json()`. One that does not apply is None here, and is left out there.
    """

    format: int = FORMAT
    path: str
    kind: str | None = None
    """Such as "ML Program, ios18". None for a folder."""
    function: str | None = None
    """The function that is described. None for a folder, and for an ONNX model from another tool."""
    functions: list[str] | None = None
    """All the functions of a source."""
    metadata: dict[str, Any] | None = None
    """Author, licence, description, version and user-defined keys."""
    signature: dict[str, Any] | None = None
    """`inputs`, `outputs` and `states`, each a list of dictionaries with `name`, `dtype` and `shape`; `classifier`."""
    ops: dict[str, int] | None = None
    """How many MIL ops or ONNX nodes there are of each kind."""
    parameters: int | None = None
    """The number of a source's float weights, once decompressed."""
    compression: dict[str, int] | None = None
    """Bytes of a source's weights, by compression scheme."""
    bytes: int | None = None
    """Of a source's weights, or of a converted model's files."""
    flops: int | None = None
    """Of a source's products as written, with each unknown size as 1."""
    static: bool | None = None
    """Whether all of a source's inputs have fixed shapes."""
    memory: dict[str, int] | None = None
    """For each weight mode, an estimate of the peak bytes of a process that runs the converted model on the CPU."""
    files: list[str] | None = None
    """A converted model and its data files."""
    options: dict[str, Any] | None = None
    """The keywords that a model was converted with."""
    random_weights: bool | None = None
    """Whether a converted model has seeded values in place of missing weights."""
    tolerance: float | None = None
    """The user's own limit for an output, if a model was converted with one."""
    repairs: list[dict[str, str]] | None = None
    """The exporter's mistakes that reading repairs, each with its `kind`, `name`, `where` and `description`."""
    unproven: list[str] | None = None
    """The meanings in the source that are only inferred, if it has any."""
    models: list[dict[str, Any]] | None = None
    """For a folder, the `to_json()` of each model in it that can be read."""
    failed: list[Failure] | None = None
    """For a folder, the others, each with its `path`, `error`, `where` and `hint`. `unsupported` counts them too."""
    unsupported: list[UnsupportedOp] = field(default_factory=list)
    """The ops that cannot be converted. Empty if the source converts."""

    def to_json(self) -> dict[str, Any]:
        """The object that the command line prints as JSON."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        nullable = ("function",) if self.models is None else ()
        return {key: value for key, value in values.items() if value is not None or key in nullable}

    def __str__(self) -> str:
        return summary_text(self)


def summary_text(summary: Summary, spell_options: Callable[[str], str] = str) -> str:
    """`spell_options` may rewrite the keywords in our own words. It never sees text from the model."""
    if summary.models is not None:
        texts = [summary_text(Summary(**model), spell_options) for model in summary.models]
        outcomes = [(model["path"], _outcome(Summary(**model))) for model in summary.models]
        outcomes += [(entry["path"], f"not read: {entry['error']}") for entry in summary.failed or ()]
        texts.append(outcomes_table(summary.path, outcomes))
        return "\n\n".join(texts)
    rows = _interface_rows(summary) + _size_rows(summary, spell_options)
    rows += [("repaired", sentence) for sentence in repair_sentences(summary.repairs or ())]
    rows += [("note", note) for note in unproven_notes(summary.unproven or ())]
    if summary.random_weights:
        rows.append(("note", "the weights are random"))
    if summary.tolerance:
        rows.append(("tolerance", f"{summary.tolerance:g}, chosen by the user"))
    for entry in summary.unsupported:
        rows.append(("unsupported", f"{entry['op']} ({entry['count']}), first at {entry['where']}"))
    lines = [f"  {key:<11}  {text}" for key, text in rows]
    return "\n".join(map(printable, [f"{summary.path}: {summary.kind}", *lines]))


def _outcome(summary: Summary) -> str:
    refused = ", ".join(entry["op"] for entry in summary.unsupported)
    return f"{summary.kind}, which cannot be converted: it has {refused}" if refused else str(summary.kind)


def _interface_rows(summary: Summary) -> list[tuple[str, str]]:
    assert summary.metadata is not None and summary.signature is not None
    rows = [(key, value) for key, value in summary.metadata.items() if value and isinstance(value, str)]
    if summary.functions and len(summary.functions) > 1:
        rows.append(("functions", f"{', '.join(summary.functions)} (shown: {summary.function})"))
    for role in ("input", "state", "output"):
        rows += [(role, _port_text(port)) for port in summary.signature[f"{role}s"]]
    if classifier := summary.signature["classifier"]:
        rows.append(("labels", _labels_text(classifier["labels"])))
    return rows


def _labels_text(labels: Sequence[str | int]) -> str:
    more = ", ..." if len(labels) > _SHOWN_LABELS else ""
    return f"{len(labels):,}: {', '.join(map(str, labels[:_SHOWN_LABELS]))}{more}"


def _size_rows(summary: Summary, spell_options: Callable[[str], str]) -> list[tuple[str, str]]:
    rows, size = [], size_text(summary.bytes or 0)
    if summary.ops:
        listed = ", ".join(f"{kind} {count:,}" for kind, count in summary.ops.items())
        rows.append(("ops", f"{sum(summary.ops.values()):,}: {listed}"))
    if summary.compression:
        rows.append(("weights", f"{summary.parameters:,} parameters in {size}: {_sizes_text(summary.compression)}"))
    if summary.flops is not None:
        arithmetic = f"{flops_text(summary.flops)} as written"
        if not summary.static:
            arithmetic += spell_options(", with each unknown size as 1 (fix them with `shape`)")
        rows.append(("arithmetic", arithmetic))
    if summary.memory is not None:
        rows.append(("in memory", _sizes_text(summary.memory)))
    if summary.options is not None:
        rows.append(("size", size))
        rows.append(("options", ", ".join(f"{key}={value}" for key, value in summary.options.items())))
    return rows


def _sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {size_text(size)}" for name, size in sizes.items())


def _port_text(port: Mapping[str, Any]) -> str:
    shape = ranges_text(port["ranges"]) if "ranges" in port else shape_text(port["shape"])
    parts = [f"{port['name']}: {port['dtype']} {shape}"]
    if "enumerated" in port:
        parts.append(f"one of {', '.join(map(shape_text, port['enumerated']))}")
    if image := port.get("image"):
        parts.append(f"{image['colorspace']} image")
    if categories := (column := port.get("column", {})).get("categories"):
        parts.append(f"{'only' if column.get('refuses_others') else 'categories'} {categories_text(categories)}")
    if "dictionary" in column:
        parts.append(f"part of the dictionary {column['dictionary']}")
    if "default_value" in port:
        parts.append(f"default {port['default_value']:g}")
    if "output" in port:
        parts.append(f"next value in {port['output']}")
    return "; ".join(parts)
