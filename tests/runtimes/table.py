"""The table in docs/providers.md."""

import statistics

from ..support import ROOT

PAGE = ROOT / "docs" / "providers.md"
FAULTS_PAGE = ROOT / "docs" / "maintainers" / "runtimes.md"
SUITES = ("ops", "forms", "samples", "corpus", "networks", "programs")
COLUMNS = ("name", "version", *SUITES)


def cell(results, total):
    passed = [result for result in results if not result.failure]
    parts = [f"{len(passed)} of {len(results)}"]
    if len(results) < min(total, 5):
        parts[0] += f" ({', '.join(f'`{result.name}`' for result in results)}; the rest not run)"
    elif len(results) < total:
        parts[0] += f" ({total - len(results)} not run)"
    nodes = sum(result.nodes for result in passed)
    if nodes:
        parts.append(f"{1 - sum(result.left for result in passed) / nodes:.1%} of nodes")
    ratios = [result.ratio for result in passed if result.ratio]
    if ratios:
        parts.append(f"time x{statistics.geometric_mean(ratios):.1f}")
    return ", ".join(parts)


def with_row(text, name, cells):
    """The page with some cells of one row replaced."""
    lines = text.split("\n")
    (index,) = (n for n, line in enumerate(lines) if line.startswith(f"| `{name}`:"))
    row = dict(zip(COLUMNS, (part.strip() for part in lines[index].strip("|").split("|")), strict=True))
    if row["version"] != cells["version"]:
        row |= dict.fromkeys(COLUMNS[2:], "not run")
    lines[index] = f"| {' | '.join((row | cells).values())} |"
    return "\n".join(lines)
