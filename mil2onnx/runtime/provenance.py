"""Which of a converted model's tensors hold values of the source."""

from collections.abc import Collection, Iterable

from ..mil.ir import Origin
from .record import Record


def source_values(tensors: Iterable[str], record: Record, source_names: Collection[str]) -> dict[str, Origin]:
    """The tensors that hold one of the named values. An origin's `order` is None unless the tensor is transposed.

    A tensor with the name of a source's value is that value. The record lists those that hold one transposed.
    """
    if record.format == 1:
        return _from_format_1(tensors, source_names)
    origins = {tensor: record.transposed.get(tensor, Origin(tensor)) for tensor in tensors}
    return {tensor: origin for tensor, origin in origins.items() if origin.name in source_names}


def _from_format_1(tensors: Iterable[str], source_names: Collection[str]) -> dict[str, Origin]:
    """Format 1 named a transposed value `x@021`, and a step towards one `x/Add`. An ambiguous name is left out."""
    origins = {}
    for tensor in tensors:
        name, _, digits = tensor.rpartition("@")
        may_be_transposed = name in source_names and sorted(digits) == [str(axis) for axis in range(len(digits))]
        if "/" in tensor or may_be_transposed == (tensor in source_names):
            continue
        origins[tensor] = Origin(name, tuple(map(int, digits))) if may_be_transposed else Origin(tensor)
    return origins
