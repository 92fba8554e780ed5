"""The report as one page, from the templates beside this file."""

import math
from collections.abc import Mapping
from typing import Any

import jinja2

from ..runtime.shapes import ranges_text, shape_text
from .formatting import left_to_cpu, limit_text, printable, size_text
from .verdict import task_sentence


def html_report(report: Mapping[str, Any]) -> str:
    """`report` is the JSON of `convert` or `verify`, for one model."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mil2onnx.report"),
        autoescape=True,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["zip"] = zip
    environment.filters |= {
        "allowed_shapes": _allowed_shapes,
        "description": _description,
        "error": _error_text,
        "exponent": _exponent,
        "left_to_cpu": left_to_cpu,
        "limit": limit_text,
        "number": "{:,}".format,
        "ranges": ranges_text,
        "shape": shape_text,
        "size": size_text,
        "task_sentence": task_sentence,
    }
    return environment.get_template("report.html").render(report)


def _printable(value: Any) -> Any:
    """Escaping leaves control characters as they are. What a macro made is HTML already."""
    return value if hasattr(value, "__html__") else printable(str(value))


def _error_text(error: float | None) -> str:
    return "not finite" if error is None else f"{error:.1e}"


def _exponent(error: float | None, floor: int) -> float:
    """From `floor` up to 0."""
    return 0 if error is None else min(math.log10(max(error, 10.0**floor)), 0)


def _allowed_shapes(port: Mapping[str, Any]) -> str:
    if port.get("enumerated"):
        return " or ".join(map(shape_text, port["enumerated"]))
    return ranges_text(port["ranges"]) if port.get("ranges") else shape_text(port["shape"])


def _description(port: Mapping[str, Any]) -> str:
    sentences = []
    if image := port.get("image"):
        channels = "last" if image.get("channels_last") else "first"
        sentences.append(f"{image['colorspace']} image, channels {channels}.")
    if "default_value" in port:
        sentences.append(f"Optional, {port['default_value']:g} by default.")
    return " ".join([*sentences, port.get("description", "")]).strip()
