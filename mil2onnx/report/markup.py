"""The pieces of HTML that hold text from a model. They escape it."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from .formatting import printable


class Markup(str):
    """Text that is HTML already. Any other is escaped."""


def text(value: Any) -> str:
    return value if isinstance(value, Markup) else escape(printable(str(value)))


def html_table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    body = "".join(_row("td", cells) for cells in rows)
    return f"<table>{_row('th', headings)}{body}</table>"


def facts_table(facts: Mapping[str, Any]) -> str:
    rows = "".join(f'<tr><th scope="row">{text(name)}</th><td>{text(fact)}</td></tr>' for name, fact in facts.items())
    return f'<table class="facts">{rows}</table>'


def _row(tag: str, cells: Sequence[Any]) -> str:
    joined = "".join(f"<{tag}>{text(cell)}</{tag}>" for cell in cells)
    return f"<tr>{joined}</tr>"


def error_text(error: float | None) -> str:
    """An error as JSON has it."""
    return "not finite" if error is None else f"{error:.1e}"
