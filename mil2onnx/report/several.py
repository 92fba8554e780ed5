"""The table that ends the report on an app, or on any source that holds several models."""

from collections.abc import Iterable
from pathlib import PurePath

from .formatting import table


def outcomes_table(holder: str, outcomes: Iterable[tuple[str, str]]) -> str:
    """Each outcome is the path of a model in `holder`, and what became of it."""

    def name(path: PurePath) -> str:
        return str(path.relative_to(holder) if path.is_relative_to(holder) else path)

    rows = sorted((name(PurePath(path)), outcome) for path, outcome in outcomes)
    return table([("Model", "Result"), *rows])
