"""What a slice takes from each axis, when its bounds are computed."""

from dataclasses import dataclass

from ...mil.ir import Op
from ..core.driver import Rewriter
from ..core.patterns import has_unit_strides, slice_mask
from ..core.sizes import Size

MASKS = ("begin_mask", "end_mask", "squeeze_mask")


@dataclass(frozen=True)
class Span:
    """What a slice takes from one axis, with a stride of 1. None is the axis's own start or end."""

    begin: Size | None
    end: Size | None
    is_squeezed: bool = False

    @property
    def is_computed(self) -> bool:
        return any(bound is not None and bound.known is None for bound in (self.begin, self.end))

    @property
    def index(self) -> int | None:
        """The position, if it takes just one and that is known."""
        first = self.begin.known if self.begin else 0
        if first is None or first < 0:
            return None
        return first if self.is_squeezed or self.end == Size(None, first + 1) else None


WHOLE = Span(None, None)


def spans_of(b: Rewriter, op: Op) -> list[Span] | None:
    begins, ends = b.sizes.entries(op["begin"]), b.sizes.entries(op["end"])
    if not begins or not ends or not len(begins) == len(ends) == op["x"].rank or not has_unit_strides(op):
        return None
    from_first, to_last, squeezed = (slice_mask(op, name) for name in MASKS)
    spans = []
    for axis, size in enumerate(op["x"].shape):
        begin = None if from_first[axis] or begins[axis].known == 0 else begins[axis]
        end: Size | None = ends[axis]
        if to_last[axis] or squeezed[axis] or (size is not None and ends[axis].low >= size):
            is_last_position = size and begin and begin.known == size - 1
            end = Size(None, size) if size and is_last_position else None
        spans.append(Span(begin, end, squeezed[axis]))
    return spans
