"""Rewrite the table of flags in docs/commands.md from the options: python -m tests.product.flags_table"""

import re

from mil2onnx.cli.flags import as_flags, flag_of
from mil2onnx.options import OPTIONS
from mil2onnx.options.row import Group
from tests.support import ROOT

PAGE = ROOT / "docs" / "commands.md"


def _line(keyword, row):
    value = "|".join(row.choices) or row.value
    flag = f"`{flag_of(keyword)} {value}".rstrip().replace("|", r"\|") + "`"
    linked = f"[{flag}]({row.page})" if row.page else flag
    return f"| {linked} | {as_flags(row.help)} |"


def current():
    lines = [_line(keyword, row) for group in Group for keyword, row in OPTIONS.items() if row.group is group]
    table = "\n".join(["| Flag, with its default first | Meaning |", "|---|---|", *lines, ""])
    return re.sub(r"^\| Flag.*\n(\|.*\n)+", lambda _: table, PAGE.read_text("utf-8"), flags=re.M)


if __name__ == "__main__":
    PAGE.write_text(current(), "utf-8", newline="\n")
