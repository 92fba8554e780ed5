"""Settings that were stored in a missing weight file, worked out from the declared types.

From ios18 any array of ten or more integers is stored there. These values serve `inspect` and stand-in weights only.
"""

from collections.abc import Mapping

import numpy as np

from ..mil.constants import Immediate
from ..mil.ir import Value

Arguments = Mapping[str, tuple[Value, ...]]


def recover(kind: str, parameter: str, arguments: Arguments, outputs: list[Value]) -> Immediate | None:
    """None where the types do not tell."""
    if not arguments.get("x") or not outputs:
        return None
    wanted, x = arguments[parameter][0].tensor, arguments["x"][0]
    values: list[int] | None = None
    if (kind, parameter) == ("split", "split_sizes"):
        values = _split_sizes(x, arguments.get("axis", ()), outputs)
    elif (kind, parameter) == ("pad", "pad"):
        values = _padding(x, outputs[0], wanted.size // 2)
    if values is None or wanted.shape != (len(values),):
        return None
    return Immediate(np.array(values), "int32")


def _split_sizes(x: Value, axis: tuple[Value, ...], outputs: list[Value]) -> list[int] | None:
    if not axis or not isinstance(axis[0].constant, Immediate) or axis[0].constant.type.size != 1:
        return None
    index = axis[0].constant.values.item()
    if not isinstance(index, int) or not -x.rank <= index < x.rank or any(part.rank != x.rank for part in outputs):
        return None
    return [size for part in outputs if (size := part.shape[index]) is not None]


def _padding(x: Value, result: Value, axes: int) -> list[int] | None:
    """The types give each axis's total. How it is shared between the two ends changes neither size nor speed."""
    if not axes <= x.rank == result.rank:
        return None
    values = []
    for before, after in zip(x.shape[x.rank - axes :], result.shape[x.rank - axes :], strict=True):
        total = 0 if before is None or after is None else after - before
        values += [total // 2, total - total // 2]
    return values
