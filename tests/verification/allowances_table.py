"""Rewrite the tables of allowances in docs/verification.md: python -m tests.verification.allowances_table"""

import re

from mil2onnx.verification.judge.allowances import IN_A_TRIAL, SET_ASIDE
from tests.support import ROOT

PAGE = ROOT / "docs" / "verification.md"


def current():
    page = PAGE.read_text("utf-8")
    for title, rows in (("Allowance", IN_A_TRIAL), ("Set aside", SET_ASIDE.values())):
        lines = [f"| {title} | Bound |", "|---|---|", *(f"| `{row.name}` | {row.bound} |" for row in rows), ""]
        page = re.sub(rf"^\| {title} \|.*\n(\|.*\n)+", "\n".join(lines), page, flags=re.M)
    return page


if __name__ == "__main__":
    PAGE.write_text(current(), "utf-8", newline="\n")
