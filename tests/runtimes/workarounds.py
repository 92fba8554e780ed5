"""Writes the table of workarounds in docs/maintainers/runtimes.md: python -m tests.runtimes.workarounds"""

import re

from mil2onnx.lower.workarounds import WORKAROUNDS

from .table import FAULTS_PAGE as PAGE


def current():
    rows = [f"| {w.form} | {w.provider} | {w.versions} | {w.fault} | `{w.test}` |" for w in WORKAROUNDS]
    table = "\n".join(["| Form | Provider | ONNX Runtime | Its fault | Test |", "|---|---|---|---|---|", *rows, ""])
    return re.sub(r"^\| Form \|.*\n(\|.*\n)+", lambda _: table, PAGE.read_text("utf-8"), flags=re.MULTILINE)


if __name__ == "__main__":
    PAGE.write_text(current(), "utf-8")
