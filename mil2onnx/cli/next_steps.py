"""The commands that most likely follow a conversion."""

import shlex
from pathlib import Path

from ..emit.identifiers import words
from ..report.conversion import Report
from ..report.formatting import printable


def next_steps(report: Report) -> str:
    assert report.signature is not None
    model = Path(report.model)
    if report.options.format == "genai":
        steps = {"Try it": ["generate", str(model.parent), "--prompt", "TEXT"]}
    else:
        has_picture = any(port.feature.image for port in report.signature.inputs)
        arrays = "ROWS.csv" if report.signature.has_columns else "INPUTS.npz"
        inputs = "PICTURE" if has_picture else arrays
        name = "".join(word.capitalize() for word in words(model.stem)) or "Model"
        wrapper = model.with_name(f"{name}.{report.options.place.language}")
        steps = {
            "Try it": ["run", report.model, "--inputs", inputs],
            "Make a class that calls it (.ts, .kt or .cs)": ["wrap", report.model, str(wrapper)],
        }
    return "\n".join(f"{title}: mil2onnx {printable(shlex.join(command))}" for title, command in steps.items())
