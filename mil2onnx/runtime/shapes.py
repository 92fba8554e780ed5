"""How refusals and reports write the shapes that an input may have."""

from collections.abc import Iterable


def shape_text(shape: Iterable[int | None]) -> str:
    """[1, ?, 80]"""
    sizes = ("?" if size is None else str(size) for size in shape)
    return f"[{', '.join(sizes)}]"


def ranges_text(ranges: Iterable[tuple[int, int | None]]) -> str:
    """[1, 1..512, 2..]"""
    return f"[{', '.join(_range_text(low, high) for low, high in ranges)}]"


def _range_text(low: int, high: int | None) -> str:
    if high is None:
        return f"{low}.."
    return str(low) if low == high else f"{low}..{high}"
