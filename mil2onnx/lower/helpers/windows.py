"""The padding that convolutions and pools share."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import InvalidModelError
from ..graph import Graph, Tensor
from .sizes import Size, all_static, larger, size_of


@dataclass(frozen=True)
class Window:
    """An entry for each spatial axis. `spans` are the kernel's sizes with its dilation."""

    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    pad_type: str
    pad: list[int]

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True)]

    @property
    def is_same(self) -> bool:
        return self.pad_type.startswith("same")

    def padding(self, g: Graph, x: Tensor) -> tuple[list[Size], list[Size]]:
        """The amounts before and after each spatial axis."""
        if not self.is_same:
            return [*self.pad[::2]], [*self.pad[1::2]]
        totals: list[Size] = []
        for axis, (span, stride) in enumerate(zip(self.spans, self.strides, strict=True), 2):
            if stride == 1:
                totals.append(span - 1)
            else:
                size = size_of(g, x, axis)
                totals.append(larger((size - 1) // stride * stride + span - size, 0))
        less = [total // 2 for total in totals]
        more = [total - half for total, half in zip(totals, less, strict=True)]
        return (more, less) if self.pad_type == "same_lower" else (less, more)


def window(
    x: Tensor,
    kernel: Sequence[int | None],
    strides: Sequence[int] | None,
    dilations: Sequence[int] | None,
    pad_type: str,
    pad: Sequence[int] | None,
) -> Window:
    count = x.rank - 2
    amounts = list(pad) if pad and pad_type == "custom" else [0, 0] * count
    sizes, steps, gaps = all_static(kernel), list(strides or [1] * count), list(dilations or [1] * count)
    if sizes is None:
        if pad_type.startswith("same"):
            raise InvalidModelError(f"pad_type '{pad_type}' needs a kernel of known size")
        sizes = [size or 1 for size in kernel]
    if not count == len(sizes) == len(steps) == len(gaps) == len(amounts) / 2 or min(*sizes, *steps, *gaps) < 1:
        raise InvalidModelError(f"the kernel, strides, dilations and padding do not fit {count} spatial axes")
    return Window(sizes, steps, gaps, pad_type, amounts)
