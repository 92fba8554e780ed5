"""Writes the measured tables and the chart into docs/performance.md."""

import re
import statistics
from math import log2
from pathlib import Path

from .memory import ESTIMATED

DOCS = Path(__file__).resolve().parent.parent / "docs"

_TIME = ("Time", lambda row: f"{row['seconds']:.3g} s" if row["seconds"] >= 1 else f"{1000 * row['seconds']:.3g} ms")
_PEAK = ("Peak, MB", lambda row: f"{row['peak_bytes'] / 1e6:,.0f}")


def _times(title, key):
    return title, lambda row: f"{row[key]:.2f}"


def _text(title, key):
    return title, lambda row: row[key]


_COLUMNS = {
    "programs": [
        *(_text("Program", "program"), _text("Mode", "mode"), _TIME, _times("Of the limit", "of_limit")),
        *(_times("Speed", "speed"), _times("Load time", "load")),
        _PEAK,
        _times("Estimate / peak", "estimate"),
        *(_times("File", "size"), ("Error", lambda row: f"{row['error']:.1e}")),
    ],
    "memory": [_text("Model", "model"), *(_text(mode, mode) for mode in ESTIMATED)],
    "estimates": [_text("Model", "model"), _PEAK, _times("Estimate / peak", "estimate")],
    "peers": [
        _text("Model", "model"),
        _text("Fastest peer", "peer"),
        _TIME,
        _times("Speed", "speed"),
        _times("File", "size"),
    ],
    "language": [
        _text("Source", "source"),
        _text("Mode", "mode"),
        _text("Against", "against"),
        _TIME,
        _times("Token at 13", "short_ms"),
        _times("Token at 1,500", "long_ms"),
        _times("Long prompt", "prefill_s"),
        _times("Loading", "load_s"),
        _times("Peak memory", "memory"),
        ("Top token", lambda row: f"{row['top_agreement']:.0%}"),
        ("KL", lambda row: f"{row['divergence']:.4f}"),
    ],
    "batches": [
        _text("Model", "model"),
        _text("Input", "input"),
        _TIME,
        _times("Speed / batched `torch.onnx.export`", "speed"),
        _times("Speed / single calls", "gain"),
    ],
    "webassembly": [_text("Tokens", "tokens"), *(_times(mode, mode) for mode in ("default", "ort", "packed"))],
    "twins": [_text("Model", "model"), _TIME, _times("Speed", "speed"), _times("File", "size")],
    "forest": [
        _text("Nodes", "nodes"),
        _times("Seconds to convert and verify", "seconds"),
        _times("Ten times the trees, over that", "growth"),
        _times("Speed / skl2onnx", "speed"),
    ],
    "conversion": [_text("Program", "program"), _TIME, _times("`convert`", "convert"), _times("`inspect`", "inspect")],
    "scaling": [
        _text("Grown", "grown"),
        *(_times(key.capitalize(), key) for key in ("ops", "weights", "time", "memory")),
    ],
}
_MAIN_MODES = ("default", "opset 23", "ort", "packed ort", "dense", "int8 ort")
_COLOURS = {"default": "#0072b2", "packed ort": "#cc79a7", "int8 ort": "#e69f00", "ort": "#009e73"}


def _markdown(columns, rows):
    lines = [
        [title for title, _ in columns],
        ["---"] * len(columns),
        *([cell(row) for _, cell in columns] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _by_program(rows):
    """The default mode in full, and then a table of the main modes for each measure."""
    cells = dict(_COLUMNS["programs"])
    titles = ("Program", "Time", "Of the limit", "Estimate / peak", "File", "Error")
    defaults = [row for row in rows if row["mode"] == "default"]
    tables = [_markdown([(title, cells[title]) for title in titles], defaults)]
    for title in ("Speed", "Load time", "Peak, MB"):
        programs = {row["program"]: {title: row["program"]} for row in rows}
        for row in rows:
            programs[row["program"]][row["mode"]] = cells[title](row)
        tables.append(_markdown([_text(key, key) for key in (title, *_MAIN_MODES)], programs.values()))
    return "\n\n".join(tables)


def table(section, rows, is_for_the_page=False):
    if is_for_the_page and section == "language":  # other exports of the same weights are only printed
        rows = [row for row in rows if not row["source"].startswith("int4_")]
    is_condensed = is_for_the_page and section == "programs"
    text = _by_program(rows) if is_condensed else _markdown(_COLUMNS[section], rows)
    if section == "peers":
        text += f"\n\nGeometric mean of the speeds: {statistics.geometric_mean(row['speed'] for row in rows):.2f}."
    if section == "programs":
        text += f"\n\nThe MatMul rate was {statistics.median(row['limit_gflops'] for row in rows):.0f} GFLOP/s."
    return text


def chart(rows):
    """Each mode's speed over the baseline's, on a log scale."""

    def x(speed):
        return round(260 + 70 * log2(speed), 1)

    parts, y = [], 40
    for program in dict.fromkeys(row["program"] for row in rows):
        parts.append(f'<text x="8" y="{y + 26}">{program}</text>')
        for row in (row for row in rows if row["program"] == program and row["mode"] in _COLOURS):
            left, right = sorted((x(1), x(row["speed"])))
            parts.append(
                f'<rect x="{left}" y="{y}" width="{right - left:.1f}" height="13" fill="{_COLOURS[row["mode"]]}"/>'
            )
            parts.append(f'<text x="{right + 4:.1f}" y="{y + 11}">{row["speed"]:.2f} {row["mode"]}</text>')
            y += 15
        y += 12
    parts.append(f'<path d="M{x(1)} 34V{y - 8}" stroke="#222"/>')
    title = '<text x="8" y="20" font-weight="bold">Speed over the op-for-op baseline (log scale)</text>'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {y}" font-family="sans-serif" font-size="12">'
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', title, *parts, "</svg>\n"])


def update(section, rows):
    path = DOCS / "performance.md"
    marked = re.compile(f"(<!-- {section} -->\n).*?(<!-- end -->)", re.DOTALL)
    text = table(section, rows, is_for_the_page=True)
    path.write_text(marked.sub(lambda found: f"{found[1]}{text}\n{found[2]}", path.read_text()))
    if section == "programs":
        (DOCS / "performance.svg").write_text(chart(rows))
