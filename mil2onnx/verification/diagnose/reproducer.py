"""The slice that shows a fault of the converter, as a program of its own."""

from .. import budgets
from ..judge.locate import Finding
from ..result import Reproducer


def reproducer_of(finding: Finding) -> Reproducer | None:
    """None if it is too large for text."""
    part = finding.part.copy()
    if sum(value.tensor.size for value in part.constants()) > budgets.MOST_REPRODUCER_ELEMENTS:
        return None
    # Plain names, since text cannot spell every name that a protobuf can hold.
    typed_inputs, inputs = finding.typed_inputs(), {}
    for number, value in enumerate(part.body.inputs):
        array, value.name = typed_inputs[value.name], f"input_{number}"
        inputs[value.name] = array
    return Reproducer(part, inputs)
