"""The slice that shows a fault of the converter, as a program of its own."""

from .. import policy
from ..result import Reproducer
from .locate import Finding


def reproducer_of(finding: Finding) -> Reproducer | None:
    """None if it is too large for text."""
    part = finding.part.copy()
    if sum(value.tensor.size for value in part.constants()) > policy.MOST_REPRODUCER_ELEMENTS:
        return None
    # Plain names, since text cannot spell every name that a protobuf can hold.
    typed_inputs, inputs = finding.typed_inputs(), {}
    for number, value in enumerate(part.body.inputs):
        array, value.name = typed_inputs[value.name], f"input_{number}"
        inputs[value.name] = array
    return Reproducer(part, inputs)
