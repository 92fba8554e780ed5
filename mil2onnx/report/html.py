"""The report as one page, with no script and nothing to fetch."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..runtime.shapes import ranges_text, shape_text
from . import html_model
from .formatting import left_to_cpu, limit_text
from .markup import error_text, facts_table, html_table, text
from .plot import depth_plot
from .verdict import task_sentence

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
.facts th { width: 9rem; vertical-align: top; } table + table { margin-top: 1rem; }
.good { color: var(--good); } .bad { color: var(--bad); }
.bar { height: .7rem; background: var(--mark); min-width: 1px; } td:has(.bar) { width: 40%; }
svg { width: 100%; height: auto; } svg text { fill: var(--faint); font-size: 12px; }
line { stroke: var(--line); } line.limit { stroke: var(--bad); stroke-dasharray: 5 4; }
circle { fill: var(--mark); opacity: .7; } circle.fault { fill: var(--bad); opacity: 1; }
"""
_ERROR = (
    "The error is an output's L2 distance from the reference, relative to its size, at its worst over the trials. "
    "For integers it is the share of elements that differ."
)
_FP16_ALLOWANCE = (
    " An fp16 output holds only about three digits, and is compared with a reference that is not rounded. So each "
    "element is allowed half a unit in its last place, and only what is left counts. That is why an error such as 1e-8 "
    "can stand beside two numbers that visibly differ."
)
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
        body += [f"<p>{text(task_sentence(task))}</p>" for task in verification.get("tasks", ())]
        body += _outputs(verification, report["signature"])
        body += _coverage(verification)
    body += html_model.overview(report)
    body += html_model.repairs(report.get("repairs", []))
    body += html_model.signature(report["signature"])
    if verification:
        body += _depth(verification)
    body += html_model.compression(report["compression"])
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{_SECURITY_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{model}: {state}</title><style>{_STYLE}</style>"
    )
    lines = ["<!doctype html>", f'<html lang="en"><head>{head}</head>', "<body>", *body, "</body></html>"]
    return "\n".join(lines) + "\n"


def _outputs(verification: Mapping[str, Any], signature: Mapping[str, Any]) -> Iterator[str]:
    rows = [
        (row["name"], row["against"], error_text(row["error"]), limit_text(row["limit"]), row["verdict"], row["worst"])
        for row in verification["outputs"]
    ]
    if rows:
        yield "<h2>Outputs</h2>"
        yield html_table(("Output", "Against", "Relative error", "Limit", "Verdict", "Worst element"), rows)
        has_fp16 = any(port["dtype"] == "fp16" for port in signature["outputs"] + signature["states"])
        yield f'<p class="faint">{_ERROR}{_FP16_ALLOWANCE if has_fp16 else ""}</p>'
    if placement := verification["placement"]:
        left = left_to_cpu(placement["on_cpu"], placement["on_cuda"])
        yield f"<p>The provider took {placement['nodes']:,} nodes. {text(left)}</p>"


def _coverage(verification: Mapping[str, Any]) -> Iterator[str]:
    if not verification["trials"]:
        return
    coverage = verification.get("coverage") or {}
    facts = {
        "Provider": verification["provider"],
        "Trials": "; ".join(verification["trials"]),
        "Set aside": "; ".join(f"{entry['trial']}: {entry['reason']}" for entry in coverage.get("set_aside", ())),
        "Inner values": coverage.get("inner_values"),
        "Tokens of its own text": coverage.get("own_text_tokens"),
    }
    yield "<h2>What was covered</h2>"
    yield facts_table({name: fact for name, fact in facts.items() if fact})
    if rows := [_reach_cells(reach) for reach in coverage.get("inputs", ())]:
        yield html_table(("Input", "Sizes tried", "Largest allowed", "Integers tried", "Largest allowed"), rows)


def _reach_cells(reach: Mapping[str, Any]) -> tuple[Any, ...]:
    tried = ranges_text(zip(reach["least_sizes"], reach["largest_sizes"], strict=True))
    allowed = shape_text(reach["allowed_sizes"]) if reach["flexible_axes"] else ""
    integers = "" if reach["largest_value"] is None else f"{reach['least_value']}..{reach['largest_value']}"
    return reach["name"], tried, allowed, integers, "" if reach["allowed_value"] is None else reach["allowed_value"]


def _depth(verification: Mapping[str, Any]) -> Iterator[str]:
    if points := verification["depth"]:
        fault = verification["fault"]
        yield "<h2>Error along the depth of the network</h2>"
        yield depth_plot(points, verification["limit"], fault["name"] if fault else None)
        yield '<p class="faint">Relative L2 error of each value compared. Point at one for its name.</p>'
