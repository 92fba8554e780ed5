"""Writes the tables of docs/ops.md: python -m tests.ops.manual"""

from ..support import ROOT
from . import FAMILIES, MIL_OPS

PAGE = ROOT / "docs" / "ops.md"
_MARK = "<!-- The rest of this page is written by `python -m tests.ops.manual`. -->"


def _line(family):
    kinds = sorted(kind for kind, schema in MIL_OPS.items() if schema.family == family)
    return f"| {family.title()} | {', '.join(f'`{kind}`' for kind in kinds)} |"


def current():
    """The page, with its tables made from the schemas."""
    prose = PAGE.read_text("utf-8").partition(_MARK)[0]
    count = f"There are {len(MIL_OPS)} ops, besides `const` and `classify`."
    return "\n".join([prose + _MARK, "", count, "", "| Family | Ops |", "|---|---|", *map(_line, FAMILIES), ""])


if __name__ == "__main__":
    PAGE.write_text(current(), "utf-8")
