"""The report as one page, with no script and nothing to fetch."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from .verdict import printable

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
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 920, 320, 56, 14, 44
_FLOOR = -9  # the exponent at which no error at all is drawn


class _Markup(str):
    """Text that is HTML already. Any other is escaped."""


def _text(value: Any) -> str:
    return value if isinstance(value, _Markup) else escape(printable(str(value)))


def _table(heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    body = "".join(f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><tr>{''.join(f'<th>{head}</th>' for head in heads)}</tr>{body}</table>"


def _error(error: float | None) -> str:
    return "not finite" if error is None else f"{error:.1e}"


def _status(report: Mapping[str, Any]) -> tuple[str, str]:
    tones = {True: ("Verified", "good"), False: ("Not verified", "bad"), None: ("Verification skipped", "faint")}
    return tones[report.get("verified")]


def _sections(report: Mapping[str, Any]) -> list[str]:
    verification = report.get("verification") or {}
    status, tone = _status(report)
    return [
        f'<h1>{_text(report.get("model", ""))}: <span class="{tone}">{status}</span></h1>',
        f'<p class="faint">From {_text(report.get("source", ""))}</p>',
        *(f"<p>{_text(line)}</p>" for line in (verification.get("summary"), *verification.get("notes", ())) if line),
        *_outputs(verification),
        *_plot(verification),
        *_signature(report.get("signature") or {}),
        *_compression(report.get("compression") or {}),
    ]


def html_report(report: dict[str, Any]) -> str:
    """`report` is the JSON of `convert` or `verify`, for one model or a folder of them."""
    parts = [part for one in report.get("models") or [report] for part in _sections(one)]
    status = _status(report)[0]
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{_text(report.get('model', ''))}: {status}</title><style>{_STYLE}</style></head>\n<body>\n"
        + "\n".join(parts)
        + "\n</body></html>\n"
    )


def _outputs(verification: Mapping[str, Any]) -> Iterable[str]:
    if verification.get("outputs"):
        yield "<h2>Outputs</h2>"
        yield _table(
            ("Output", "Against", "Relative error", "Limit", "Verdict", "Worst element"),
            (
                (
                    r["name"],
                    r["against"],
                    _error(r["error"]),
                    f"{r['limit']:.0e}" if r["limit"] else "exact",
                    r["verdict"],
                    r["worst"],
                )
                for r in verification["outputs"]
            ),
        )
        yield f'<p class="faint">{_text(verification["provider"])}, on {_text("; ".join(verification["trials"]))}.</p>'
    if placement := verification.get("placement"):
        rest = ", ".join(f"{count} {kind}" for kind, count in placement["on_cpu"].items()) or "none"
        yield f"<p>The provider took {placement['nodes']:,} nodes. Left to the CPU: {_text(rest)}.</p>"


def _plot(verification: Mapping[str, Any]) -> Iterable[str]:
    points = verification.get("depth")
    if not points:
        return
    last = max(max(point["position"] for point in points), 1)

    def x(position: float) -> float:
        return round(_LEFT + 8 + position / last * (_WIDTH - _LEFT - 28), 1)

    def y(error: float | None) -> float:
        exponent = 0 if error is None else min(math.log10(max(error, 10.0**_FLOOR)), 0)
        return round(_TOP + exponent / _FLOOR * (_HEIGHT - _TOP - _BOTTOM), 1)

    marks = []
    for exponent in range(_FLOOR, 1):
        level, label = y(10.0**exponent), {0: "≥ 1", _FLOOR: f"≤ 1e{_FLOOR}"}.get(exponent, f"1e{exponent}")
        marks.append(f'<line x1="{_LEFT}" x2="{_WIDTH}" y1="{level}" y2="{level}"/>')
        marks.append(f'<text x="{_LEFT - 6}" y="{level + 4}" text-anchor="end">{label}</text>')
    for position in sorted({round(last * step / 5) for step in range(6)}):
        marks.append(f'<text x="{x(position)}" y="{_HEIGHT - 24}" text-anchor="middle">{position:,}</text>')
    marks.append(f'<text x="{_WIDTH / 2}" y="{_HEIGHT - 4}" text-anchor="middle">op number in the source</text>')
    level = y(verification["limit"])
    marks.append(f'<line class="limit" x1="{_LEFT}" x2="{_WIDTH}" y1="{level}" y2="{level}"/>')
    marks.append(f'<text x="{_LEFT + 4}" y="{level - 5}">limit for outputs</text>')
    faulty = (verification.get("fault") or {}).get("name")
    for point in sorted(points, key=lambda point: point["name"] == faulty):
        look = 'class="fault" r="5"' if point["name"] == faulty else 'r="2.5"'
        title = _text(f"{point['kind']} {point['name']}: {_error(point['error'])}")
        marks.append(
            f'<circle {look} cx="{x(point["position"])}" cy="{y(point["error"])}"><title>{title}</title></circle>'
        )
    yield "<h2>Error along the depth of the network</h2>"
    yield f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Relative error by op">{"".join(marks)}</svg>'
    yield '<p class="faint">Relative L2 error of each value compared. Point at one for its name.</p>'


def _signature(signature: Mapping[str, Any]) -> Iterable[str]:
    def shape(port: Mapping[str, Any]) -> str:
        if port.get("enumerated"):
            return " or ".join(str(list(option)) for option in port["enumerated"])
        bounds = port.get("ranges") or [(size, size) for size in port["shape"]]
        axes = ("?" if a is None else str(a) if a == b else f"{a}..{'' if b is None else b}" for a, b in bounds)
        return f"[{', '.join(axes)}]"

    rows = [
        (kind[:-1], port["name"], port["dtype"], shape(port), port.get("description", ""))
        for kind in ("inputs", "states", "outputs")
        for port in signature.get(kind, ())
    ]
    if rows:
        yield "<h2>Signature</h2>"
        yield _table(("", "Name", "Type", "Shape", "Description"), rows)


def _compression(sizes: Mapping[str, int]) -> Iterable[str]:
    if total := sum(sizes.values()):
        yield "<h2>Weights by compression scheme</h2>"
        yield _table(
            ("Scheme", "Bytes in the source", "Share", ""),
            (
                (
                    scheme,
                    f"{size:,}",
                    f"{size / total:.1%}",
                    _Markup(f'<div class="bar" style="width:{size / total:.1%}"></div>'),
                )
                for scheme, size in sorted(sizes.items(), key=lambda item: -item[1])
            ),
        )
