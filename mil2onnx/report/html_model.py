"""The sections of the report's page that describe the model. Each takes parts of the report's JSON."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..runtime.shapes import ranges_text, shape_text
from .formatting import size_text
from .markup import Markup, facts_table, html_table, text


def overview(report: Mapping[str, Any]) -> Iterator[str]:
    """A fact that the report lacks is left out."""
    options = dict(report.get("options", {}))
    facts = {"Function": report.get("function"), "Opset": options.pop("opset", report.get("opset"))}
    facts["Options"] = ", ".join(f"{name}={value}" for name, value in options.items() if value is not None)
    if report.get("model_bytes"):
        source_size = size_text(report["source_weight_bytes"])
        facts["File size"] = f"{size_text(report['model_bytes'])}, from {source_size} of source weights"
        facts["Files"] = ", ".join(report["files"]) or "none was written"
        facts["Graph"] = f"{report['nodes']:,} ONNX nodes, from {report['ops']:,} MIL ops"
    if report.get("memory"):
        facts["Memory"] = f"about {size_text(report['memory'])} to run on the CPU"
    if report.get("random_weights"):
        facts["Weights"] = Markup('<span class="bad">random: use this model for size and speed only</span>')
    yield "<h2>Model</h2>"
    yield facts_table({name: fact for name, fact in facts.items() if fact})
    yield from (f'<p class="faint">Note: {text(note)}.</p>' for note in report.get("notes", ()))


def repairs(entries: Sequence[Mapping[str, str]]) -> Iterator[str]:
    if entries:
        yield "<h2>Repairs to the source</h2>"
        rows = [(entry["name"], entry["where"], entry["description"]) for entry in entries]
        yield html_table(("Value", "Where", "Repair"), rows)


def signature(ports: Mapping[str, Any]) -> Iterator[str]:
    rows = [
        (role, port["name"], port["dtype"], _allowed_shapes(port), _description(port))
        for role in ("input", "state", "output")
        for port in ports[f"{role}s"]
    ]
    yield "<h2>Signature</h2>"
    yield html_table(("", "Name", "Type", "Shape", "Description"), rows)


def _allowed_shapes(port: Mapping[str, Any]) -> str:
    if port.get("enumerated"):
        return " or ".join(map(shape_text, port["enumerated"]))
    return ranges_text(port["ranges"]) if port.get("ranges") else shape_text(port["shape"])


def _description(port: Mapping[str, Any]) -> str:
    sentences = []
    if image := port.get("image"):
        channels = "last" if image.get("channels_last") else "first"
        sentences.append(f"{image['colorspace']} image, channels {channels}.")
    if "default_value" in port:
        sentences.append(f"Optional, {port['default_value']:g} by default.")
    return " ".join([*sentences, port.get("description", "")]).strip()


def compression(sizes: Mapping[str, int]) -> Iterator[str]:
    """`sizes` has the largest scheme first."""
    total = sum(sizes.values())
    if not total:
        return
    rows = []
    for scheme, size in sizes.items():
        share = f"{size / total:.1%}"
        rows.append((scheme, f"{size:,}", share, Markup(f'<div class="bar" style="width:{share}"></div>')))
    yield "<h2>Weights by compression scheme</h2>"
    yield html_table(("Scheme", "Bytes in the source", "Share", ""), rows)
