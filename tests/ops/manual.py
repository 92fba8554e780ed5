"""Writes the tables of docs/ops.md: python -m tests.ops.manual"""

import json

from mil2onnx.mil.schema import NO_OPSET, REQUIRED
from mil2onnx.mil.types import IOS15, IOS26

from ..support import ROOT
from . import FAMILIES, MIL_OPS

PAGE = ROOT / "docs" / "ops.md"
_MARK = "<!-- The rest of this page is written by `python -m tests.ops.manual`. -->"


def _parameter(parameter):
    text = f"{parameter.name}..." if parameter.is_variadic else parameter.name
    if parameter.default is None:
        text += "?"
    elif parameter.default is not REQUIRED:
        text += f"={json.dumps(parameter.default)}"
    text = f"`{text}`" if parameter.is_setting else f"**`{text}`**"
    if parameter.choices:
        text += f" ({', '.join(parameter.choices)})"
    if parameter.since > IOS15:
        text += f" (from ios{parameter.since})"
    if parameter.until < IOS26:
        text += f" (until ios{parameter.until})"
    return text


def _table(family):
    rows = {}
    for kind, schema in sorted(MIL_OPS.items()):
        if schema.family == family:
            listed = [parameter for parameter in schema.parameters.values() if parameter.since != NO_OPSET]
            rows.setdefault((schema.since, ", ".join(map(_parameter, listed))), []).append(f"`{kind}`")
    lines = [f"| {', '.join(kinds)} | ios{since} | {parameters} |" for (since, parameters), kinds in rows.items()]
    return "\n".join([f"### {family.title()}", "", "| Op | From | Parameters |", "|---|---|---|", *lines])


def current():
    """The page, with its tables made from the schemas."""
    prose = PAGE.read_text("utf-8").partition(_MARK)[0]
    return (
        "\n\n".join(
            [prose + _MARK, f"There are {len(MIL_OPS)} ops, besides `const` and `classify`.", *map(_table, FAMILIES)]
        )
        + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(current(), "utf-8")
