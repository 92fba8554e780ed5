"""Saves the slice that shows a fault of the converter, as a program of its own."""

from pathlib import Path

from ...mil.printer import to_text
from ...runtime.arrays import write_arrays
from .. import policy
from .locate import Finding


def write_reproducer(finding: Finding, path: Path) -> Path | None:
    """Its inputs go beside it, as .npz. None if it is too large for text, or cannot be written."""
    part = finding.part.copy()
    if sum(value.tensor.size for value in part.constants()) > policy.MOST_REPRODUCER_ELEMENTS:
        return None
    # Plain names, since text cannot spell every name that a protobuf can hold.
    typed_inputs, inputs = finding.typed_inputs(), {}
    for number, value in enumerate(part.body.inputs):
        array, value.name = typed_inputs[value.name], f"input_{number}"
        inputs[value.name] = array
    try:
        path.write_text(to_text(part), encoding="utf-8")
        write_arrays(path.with_suffix(".npz"), inputs)
    except OSError:
        return None
    return path
