"""The region that slice_by_index, slice_by_size and slice_update name, as ONNX's Slice and ScatterND take it."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ...errors import InvalidModelError
from ...mil.ir import Op
from .. import workarounds
from ..graph import Graph, Tensor
from .sizes import Size, Unknown, arange, entries, size_of, static, vector
from .views import BEFORE_START, PAST_END, unsqueezed


@dataclass(frozen=True)
class Cut:
    """What ONNX's Slice takes from one axis."""

    axis: int
    start: Size
    stop: Size
    step: int = 1

    def taken(self, size: int | None) -> range | None:
        """The positions, where they are known."""
        if size is None or isinstance(self.start, Unknown) or isinstance(self.stop, Unknown):
            return None
        return range(size)[self.start : self.stop : self.step]

    def is_whole(self, size: int | None) -> bool:
        if size is None:
            return (self.start, self.stop, self.step) == (0, PAST_END, 1)
        return self.taken(size) == range(size)


def run_end(g: Graph, start: Size, length: Size) -> Size:
    """The end of a run of elements. One that starts at a negative index may reach the end of the axis."""
    if isinstance(start, int) and isinstance(length, int):
        return PAST_END if length < 0 or start < 0 <= start + length else start + length
    if isinstance(length, int) and length < 0:
        return PAST_END
    stop = vector(g, [start + length])
    reaches_end = g.And(g.Less(vector(g, [start]), 0), g.GreaterOrEqual(stop, 0))
    if isinstance(length, Unknown):
        reaches_end = g.Or(reaches_end, g.Less(length.tensor, 0))
    return Unknown(g, g.Where(reaches_end, [PAST_END], stop))


def _flags(op: Op, name: str) -> tuple[bool, ...]:
    return op.settings[name] or (False,) * op["x"].rank


def cuts_of(g: Graph, op: Op) -> list[Cut]:
    """A cut for each axis of slice_by_index or slice_update."""
    rank = op["x"].rank
    columns = [entries(g, op["begin"], rank), entries(g, op["end"], rank), op.settings["stride"] or (1,) * rank]
    columns += [_flags(op, name) for name in ("begin_mask", "end_mask", "squeeze_mask")]
    if any(len(column) != rank for column in columns) or 0 in columns[2]:
        raise InvalidModelError(f"a slice needs bounds, masks and a stride other than 0 for each of {rank} axes")
    cuts = []
    for axis, (start, stop, step, from_first, to_last, squeeze) in enumerate(zip(*columns, strict=True)):
        if squeeze:
            start = 0 if from_first else start
            cuts.append(Cut(axis, start, run_end(g, start, 1)))
            continue
        first, last = (0, PAST_END) if step > 0 else (-1, BEFORE_START)
        cuts.append(Cut(axis, first if from_first else start, last if to_last else stop, step))
    return cuts


def sliced(g: Graph, x: Tensor, cuts: list[Cut]) -> Tensor:
    kept = []
    for cut in cuts:
        if cut.step < 0:
            # Going backwards, ONNX would also take the first element from a start that lies before it.
            x = workarounds.before_backward_slice(g, x, cut.axis)
            cut = Cut(cut.axis, -1 - cut.start, PAST_END if cut.stop == BEFORE_START else -1 - cut.stop, -cut.step)
        if not cut.is_whole(x.sizes[cut.axis]):
            kept.append(cut)
    if not kept:
        return x
    starts, stops = vector(g, [cut.start for cut in kept]), vector(g, [cut.stop for cut in kept])
    steps = [cut.step for cut in kept]
    return g.Slice(x, starts, stops, [cut.axis for cut in kept], None if set(steps) == {1} else steps)


def block_indices(g: Graph, x: Tensor, cuts: list[Cut]) -> Tensor:
    """The index of each block that these cuts of the leading axes select, as ScatterND takes them."""
    depth, terms = len(cuts), []
    # Known terms come first, so that their sum is folded when the model loads.
    for cut in sorted(cuts, key=lambda cut: cut.taken(x.sizes[cut.axis]) is None):
        size = size_of(g, x, cut.axis)
        positions = sliced(g, arange(g, size), [Cut(0, cut.start, cut.stop, cut.step)]).shaped((None,))
        if (taken := cut.taken(static(size))) is not None:
            positions = positions.shaped((len(taken),))
        spread = unsqueezed(g, positions, [axis for axis in range(depth + 1) if axis != cut.axis])
        terms.append(g.Mul(spread, np.eye(depth, dtype=np.int64)[cut.axis]))
    return reduce(g.Add, terms)


def squeezed_axes(op: Op) -> list[int]:
    return [axis for axis, is_squeezed in enumerate(_flags(op, "squeeze_mask")) if is_squeezed]
