"""What a slice takes from each axis, when its bounds are computed."""

from dataclasses import dataclass

from ...mil.infer.entries import entries
from ...mil.ir import Op
from ...mil.sizes import Dim, Symbol, is_at_most, known
from ..core.patterns import has_unit_strides, slice_mask

MASKS = ("begin_mask", "end_mask", "squeeze_mask")


@dataclass(frozen=True)
class Span:
    """What a slice takes from one axis, with a stride of 1. None is the axis's own start or end."""

    begin: Dim | None
    end: Dim | None
    is_squeezed: bool = False

    @property
    def is_computed(self) -> bool:
        return any(isinstance(bound, Symbol) for bound in (self.begin, self.end))

    @property
    def index(self) -> int | None:
        """The position, if it takes just one and that is known."""
        first = 0 if self.begin is None else known(self.begin)
        if first is None or first < 0:
            return None
        return first if self.is_squeezed or self.end == first + 1 else None


WHOLE = Span(None, None)


def spans_of(op: Op) -> list[Span] | None:
    begins, ends = entries(op["begin"]), entries(op["end"])
    if not begins or not ends or not len(begins) == len(ends) == op["x"].rank or not has_unit_strides(op):
        return None
    from_first, to_last, squeezed = (slice_mask(op, name) for name in MASKS)
    spans = []
    for axis, size in enumerate(op["x"].outline):
        begin = None if from_first[axis] or begins[axis] == 0 else begins[axis]
        end: Dim | None = ends[axis]
        if to_last[axis] or squeezed[axis] or (size is not None and is_at_most(size, ends[axis])):
            end = size if size and begin == size - 1 else None
        spans.append(Span(begin, end, squeezed[axis]))
    return spans
