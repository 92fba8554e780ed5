"""Numbers, tables and untrusted text, as every report shows them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any


def size_text(count: float) -> str:
    """Of a number of bytes."""
    if count < 1000:
        return f"{count:.0f} bytes"
    for unit in ("kB", "MB"):
        count /= 1000
        if count < 100:
            return f"{count:.1f} {unit}"
        if count < 1000:
            return f"{count:.0f} {unit}"
    return f"{count / 1000:.2f} GB"


def flops_text(count: int) -> str:
    return f"{count / 1e9:,.1f} GFLOP" if count >= 1e9 else f"{count / 1e6:,.1f} MFLOP"


def limit_text(limit: float) -> str:
    mantissa, exponent = f"{limit:.5e}".split("e")
    return f"{float(mantissa):g}e{exponent}" if limit else "exact"


def left_to_cpu(counts: Mapping[str, int], on_cuda: int = 0) -> str:
    """The sentences about the nodes that a provider did not take."""
    listed = ", ".join(f"{count} {op_type}" for op_type, count in counts.items())
    to_cuda = f"Left to CUDA: {on_cuda}. " if on_cuda else ""
    return f"{to_cuda}Left to the CPU: {listed or 'none'}."


def table(rows: Sequence[Sequence[str]]) -> str:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def printable(text: str) -> str:
    """Text from a model, with its control characters spelled out so that a terminal does not act on them."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def finite(data: Any) -> Any:
    """The same data, with None for each NaN or infinity, which JSON cannot write."""
    if isinstance(data, dict):
        return {key: finite(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return type(data)(map(finite, data))
    return None if isinstance(data, float) and not math.isfinite(data) else data
