"""The elements of short vectors of integers, which list sizes and positions.

Traced models measure a tensor, pass the size through narrow casts, and divide it by itself to get a count of 1.
"""

import itertools
import operator
from collections.abc import Callable, Sequence

from ..constants import Immediate
from ..ir import Op, Value
from ..sizes import Dim, Shape, is_at_most, maximum, minimum, unknown, wrapped
from ..traits import Trait
from ..types import TensorType, integer_range, is_integer

LONGEST = 64  # entries: enough for any shape

# None is an entry of which nothing is known.
_Found = Sequence[Dim | None] | None


def entries(value: Value) -> Shape | None:
    """The elements of a scalar or a short vector of integers or booleans. None for any other value."""
    if value.entries is not None or not _has_entries(value):
        return value.entries
    if isinstance(value.constant, Immediate):
        return tuple(map(int, value.constant.values.ravel().tolist()))
    # Kept, so that every op that reads the value is sure to see the same numbers.
    value.entries = tuple(unknown(*_limits(value.dtype)) for _ in range(value.tensor.size))
    return value.entries


def note_entries(op: Op) -> None:
    """Gives an op's result the entries that follow from its operands'."""
    if len(op.outputs) != 1 or op.blocks or not _has_entries(op.output):
        return
    found, limits = _found(op), _limits(op.output.dtype)
    if found is not None and len(found) == op.output.tensor.size:
        keeps_numbers = op.has(Trait.MOVES) or (op.kind == "shape" and op.output.dtype == "int32")
        op.output.entries = tuple(_held(entry, limits, keeps_numbers) for entry in found)


def _held(entry: Dim | None, limits: tuple[int, int], is_in_range: bool) -> Dim:
    if entry is None:
        return unknown(*limits)
    return entry if is_in_range else wrapped(entry, *limits)


def _has_entries(value: Value) -> bool:
    type = value.type
    if not isinstance(type, TensorType) or type.rank > 1 or not (is_integer(type.dtype) or type.dtype == "bool"):
        return False
    return type.is_static and type.size <= LONGEST


def _limits(dtype: str) -> tuple[int, int]:
    return (0, 1) if dtype == "bool" else integer_range(dtype)


def _found(op: Op) -> _Found:
    if op.kind == "shape":
        return op["x"].shape
    operands = [listed for listed in map(entries, op.operands()) if listed]
    if not operands or len(operands) != len(op.operands()):
        return None
    x, count = operands[0], op.output.tensor.size
    if op.kind == "cast" and op.output.dtype == "bool":
        return [_differs(entry, 0) for entry in x]
    if op.has(Trait.RESHAPES) or op.kind in ("cast", "identity"):
        return x
    if op.has(Trait.JOINS) and not op.settings.get("interleave"):
        return [entry for listed in operands for entry in listed]
    if op.kind == "gather" and not op.settings["batch_dims"]:
        return [_at(x, index) for index in operands[1]]
    if op.has(Trait.SLICES) and op["x"].rank == 1:
        return _sliced(op, x, operands[1][0], operands[2][0])
    is_logical = op.has(Trait.ARITHMETIC) and op.output.dtype == "bool"
    if op.kind in _ELEMENTWISE and not is_logical and all(len(listed) in (1, count) for listed in operands):
        columns = zip(*(listed * (count // len(listed)) for listed in operands), strict=True)
        return list(itertools.starmap(_ELEMENTWISE[op.kind], columns))
    return None


def _at(x: Shape, index: Dim) -> Dim | None:
    return x[index] if isinstance(index, int) and -len(x) <= index < len(x) else None


def _sliced(op: Op, x: Shape, begin: Dim, limit: Dim) -> _Found:
    if not isinstance(begin, int) or not isinstance(limit, int):
        return None
    if op.kind == "slice_by_size":
        return x[begin:] if limit < 0 else x[begin:][:limit]
    from_first, to_last, is_squeezed, stride = (
        (op.settings[name] or (0,))[0] for name in ("begin_mask", "end_mask", "squeeze_mask", "stride")
    )
    if is_squeezed:
        return [_at(x, 0 if from_first else begin)]
    return x[None if from_first else begin : None if to_last else limit : stride or 1]


def _quotient(x: Dim, y: Dim) -> Dim | None:
    if x == y and x != 0:  # dividing an integer by zero has no result to keep
        return 1
    return x if y == 1 else None


def _differs(x: Dim, y: Dim) -> Dim | None:
    if x == y:
        return 0
    return 1 if is_at_most(x + 1, y) or is_at_most(y + 1, x) else None


def _equal(x: Dim, y: Dim) -> Dim | None:
    differs = _differs(x, y)
    return None if differs is None else 1 - differs


def _at_least(x: Dim, y: Dim) -> Dim | None:
    if is_at_most(y, x):
        return 1
    return 0 if is_at_most(x + 1, y) else None


def _selected(cond: Dim, a: Dim, b: Dim) -> Dim | None:
    if cond == 1 or a == b:
        return a
    return b if cond == 0 else None


_ELEMENTWISE: dict[str, Callable[..., Dim | None]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "real_div": _quotient,
    "floor_div": _quotient,
    "minimum": minimum,
    "maximum": maximum,
    "equal": _equal,
    "greater_equal": _at_least,
    "select": _selected,
}
