"""The report as one page, with no script and nothing to fetch."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..runtime.shapes import ranges_text, shape_text
from .formatting import left_to_cpu, limit_text
from .markup import Markup, error_text, html_table, text
from .plot import depth_plot

_STYLE = """
:root { color-scheme: light dark; --ink: #1b1f24; --faint: #66707b; --line: #d8dde3; --good: #17703a; --bad: #b4231b;
  --mark: #2563b8; --paper: #fff; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ec; --faint: #98a2ad; --line: #363d45; --good: #5cc985;
  --bad: #ff8077; --mark: #6ea8f5; --paper: #14171b; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 60rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin-bottom: .25rem; } h2 { font-size: 1.1rem; margin-top: 2rem; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; padding: .3rem 1rem .3rem 0; border-bottom: 1px solid var(--line); }
th { white-space: nowrap; } th, .faint { color: var(--faint); font-weight: 400; }
.good { color: var(--good); } .bad { color: var(--bad); }
.bar { height: .7rem; background: var(--mark); min-width: 1px; } td:has(.bar) { width: 40%; }
svg { width: 100%; height: auto; } svg text { fill: var(--faint); font-size: 12px; }
line { stroke: var(--line); } line.limit { stroke: var(--bad); stroke-dasharray: 5 4; }
circle { fill: var(--mark); opacity: .7; } circle.fault { fill: var(--bad); opacity: 1; }
"""
_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
# `verified` -> the word for it, and its class in the style sheet.
_STATES = {True: ("Verified", "good"), False: ("Not verified", "bad"), None: ("Verification skipped", "faint")}


def html_report(report: Mapping[str, Any]) -> str:
    """`report` is the JSON of `convert` or `verify`, for one model."""
    model = text(report["model"])
    state, tone = _STATES[report["verified"]]
    body = [
        f'<h1>{model}: <span class="{tone}">{state}</span></h1>',
        f'<p class="faint">From {text(report["source"])}</p>',
    ]
    if verification := report["verification"]:
        body += [f"<p>{text(sentence)}</p>" for sentence in (verification["summary"], *verification["notes"])]
        body += _outputs(verification)
        body += _depth(verification)
    body += _repairs(report.get("repairs", []))
    body += _signature(report["signature"])
    body += _compression(report["compression"])
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_SECURITY_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{model}: {state}</title><style>{_STYLE}</style>"
    )
    lines = ["<!doctype html>", f'<html lang="en"><head>{head}</head>', "<body>", *body, "</body></html>"]
    return "\n".join(lines) + "\n"


def _outputs(verification: Mapping[str, Any]) -> Iterator[str]:
    rows = [
        (row["name"], row["against"], error_text(row["error"]), limit_text(row["limit"]), row["verdict"], row["worst"])
        for row in verification["outputs"]
    ]
    if rows:
        yield "<h2>Outputs</h2>"
        yield html_table(("Output", "Against", "Relative error", "Limit", "Verdict", "Worst element"), rows)
        trials = "; ".join(verification["trials"])
        yield f'<p class="faint">{text(verification["provider"])}, on {text(trials)}.</p>'
    if placement := verification["placement"]:
        yield f"<p>The provider took {placement['nodes']:,} nodes. {text(left_to_cpu(placement['on_cpu']))}</p>"


def _depth(verification: Mapping[str, Any]) -> Iterator[str]:
    if points := verification["depth"]:
        fault = verification["fault"]
        yield "<h2>Error along the depth of the network</h2>"
        yield depth_plot(points, verification["limit"], fault["name"] if fault else None)
        yield '<p class="faint">Relative L2 error of each value compared. Point at one for its name.</p>'


def _repairs(repairs: list[Mapping[str, str]]) -> Iterator[str]:
    if repairs:
        yield "<h2>Repairs to the source</h2>"
        rows = [(repair["name"], repair["where"], repair["description"]) for repair in repairs]
        yield html_table(("Value", "Where", "Repair"), rows)


def _signature(signature: Mapping[str, Any]) -> Iterator[str]:
    rows = [
        (role, port["name"], port["dtype"], _allowed_shapes(port), port.get("description", ""))
        for role in ("input", "state", "output")
        for port in signature[f"{role}s"]
    ]
    yield "<h2>Signature</h2>"
    yield html_table(("", "Name", "Type", "Shape", "Description"), rows)


def _allowed_shapes(port: Mapping[str, Any]) -> str:
    if port.get("enumerated"):
        return " or ".join(map(shape_text, port["enumerated"]))
    return ranges_text(port["ranges"]) if port.get("ranges") else shape_text(port["shape"])


def _compression(sizes: Mapping[str, int]) -> Iterator[str]:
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
