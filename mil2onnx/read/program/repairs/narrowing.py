"""Repairs sizes and indices that wrap in 16 bits.

In fp16, coremltools casts the integer operands of a gather, a squeeze or a topk to 16 bits, and casts the result back.
It also gives topk 16-bit indices. It seldom asks whether the numbers fit. A 16-bit value that any other op reads, or
that is cast straight back, is the author's own, and still wraps.
"""

import collections
import contextlib
from dataclasses import dataclass, field, replace

from ....errors import InvalidModelError
from ....mil.constants import Immediate
from ....mil.infer.propagate import refine_sizes, reset_sizes
from ....mil.ir import Block, Function, Op, Value
from ....mil.sizes import high
from ....mil.traits import Role, Trait
from ....mil.types import TensorType
from .ranges import Ranges, fits

_NARROW = ("int16", "uint16")
_PERIOD = 1 << 16
# The ops that can make a 16-bit value, and the setting that asks for it.
_TYPE_SETTINGS = {
    "cast": "dtype",
    "topk": "output_indices_dtype",
    "reduce_argmax": "output_dtype",
    "reduce_argmin": "output_dtype",
}


def widen_integers(function: Function) -> list[Op]:
    """Puts int32 in place of the exporter's 16 bits. Returns the ops at which that can change a result.

    Most have sizes that are declared to be small. They are widened too, as the converted model takes any size.
    """
    narrowing = [op for op in function.body.walk() if _narrows(op)]
    if not narrowing:
        return []
    finder = _SiteFinder(function.body)
    sites = [site for op in narrowing if (site := finder.site(op)) and not _needs_no_more_bits(site)]
    for site in sites:
        site.op.settings[_TYPE_SETTINGS[site.op.kind]] = "int32"
        for value in site.values:
            value.type, value.entries = TensorType("int32", value.shape), None
    return _wrapping(function, sites) if sites else []


@dataclass
class _Site:
    """An op with a 16-bit result, and what becomes of that."""

    op: Op
    dtype: str
    values: list[Value]  # the result, and what is picked from it
    cast_back: list[Value] = field(default_factory=list)
    indexed: list[tuple[Value, int]] = field(default_factory=list)  # tensors, each with an axis


class _SiteFinder:
    def __init__(self, body: Block) -> None:
        self._returned = {value for block in body.blocks() for value in block.outputs}
        self._readers: dict[Value, list[Op]] = collections.defaultdict(list)
        for op in body.walk():
            for value in dict.fromkeys(op.operands()):
                self._readers[value].append(op)

    def site(self, op: Op) -> _Site | None:
        """None if the 16-bit result has a use that coremltools does not give it."""
        first = op.outputs[-1]
        site = _Site(op, first.dtype, [first])
        for value in site.values:  # the list grows
            if value in self._returned:
                return None
            is_picked = value is not first or op.kind != "cast"
            for reader in self._readers[value]:
                if _indexes(reader, value):
                    site.indexed += _indexed_axes(reader)
                elif _picks_from(reader, value) or (is_picked and _only_moves(reader, value)):
                    site.values.append(reader.output)
                elif reader.kind != "cast":
                    return None
                elif is_picked:
                    site.cast_back.append(value)
                elif (axes := self._axes_behind_guard(reader.output)) is not None:
                    site.indexed += axes
                else:
                    return None
        return site

    def _axes_behind_guard(self, index: Value) -> list[tuple[Value, int]] | None:
        """The axes that `index` is for, if it is only measured, or made to count from the front and then gathered at.

        coremltools adds that step after it has narrowed the indices, so it casts them straight back.
        """
        guards = [op for op in self._readers[index] if _guards(op, index)]
        steps = {op[name].op for op in guards for name in ("cond", "b")} | set(guards)
        if index in self._returned or any(op not in steps and op.kind != "shape" for op in self._readers[index]):
            return None
        axes: list[tuple[Value, int]] = []
        positions = [guard.output for guard in guards]
        for value in positions:  # the list grows
            if value in self._returned:
                return None
            for reader in self._readers[value]:
                if _indexes(reader, value):
                    axes += _indexed_axes(reader)
                elif reader.kind == "cast":
                    positions.append(reader.output)
                else:
                    return None
        return axes


def _narrows(op: Op) -> bool:
    return op.kind in _TYPE_SETTINGS and op.settings.get("return_indices", True) and op.outputs[-1].dtype in _NARROW


def _indexes(op: Op, value: Value) -> bool:
    return op.has(Trait.GATHERS) and op["indices"] is value and op["x"] is not value


def _picks_from(op: Op, value: Value) -> bool:
    return (op.has(Trait.GATHERS) or op.kind in ("squeeze", "topk")) and op["x"] is value


def _only_moves(op: Op, value: Value) -> bool:
    return op.has(Trait.MOVES) and len(op.outputs) == 1 and op.operands(Role.DATA) == [value]


def _indexed_axes(gather: Op) -> list[tuple[Value, int]]:
    x = gather["x"]
    if gather.kind != "gather_nd":
        return [(x, gather.settings["axis"])]
    axes = range(gather.settings["batch_dims"], x.rank)
    return [(x, axis) for axis in axes[: gather["indices"].outline[-1]]]


def _guards(op: Op, index: Value) -> bool:
    """Whether it is select(index >= 0, index, index + size)."""
    if op.kind != "select" or op["a"] is not index:
        return False
    test, shifted = op["cond"].op, op["b"].op
    if test is None or shifted is None or (test.kind, shifted.kind) != ("greater_equal", "add"):
        return False
    bound = test["y"].constant
    is_zero = isinstance(bound, Immediate) and not bound.values.any()
    return is_zero and test["x"] is index and shifted["x"] is index


def _needs_no_more_bits(site: _Site) -> bool:
    """Whether every valid index reads the same place as it is. A wrap may then be meant, as in a hash table."""
    lengths = [x.shape[axis] for x, axis in site.indexed]
    return not site.cast_back and all(n == _PERIOD or fits(-high(n), high(n) - 1, site.dtype) for n in lengths)


def _wrapping(function: Function, sites: list[_Site]) -> list[Op]:
    """The widened sites that would wrap on inputs of the declared sizes."""
    copies: dict[Value, Value] = {}
    sized = replace(function, body=function.body.copy(copies))
    reset_sizes(sized)
    for op in sized.body.walk():
        with contextlib.suppress(InvalidModelError):  # whoever runs the op will say what is wrong
            refine_sizes(op)
    ranges = Ranges(sized.body)

    def can_wrap(site: _Site) -> bool:
        if not all(fits(*ranges.of(copies[value]), site.dtype) for value in site.cast_back):
            return True
        # On a short axis an index that wraps is out of range, and MIL leaves that open.
        longest = max((high(copies.get(x, x).shape[axis]) for x, axis in site.indexed), default=0)
        least, most = ranges.of(copies[site.values[0]])
        return longest > _PERIOD // 2 and not fits(max(least, -longest), min(most, longest - 1), site.dtype)

    return [site.op for site in sites if can_wrap(site)]
