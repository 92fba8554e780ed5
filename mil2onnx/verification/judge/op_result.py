"""One op's result in the model, beside what the source makes of the same operands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ...mil.ir import Op, Value
from ...mil.types import Array
from ...reference import Tap
from ..compare.measure import Difference, inner_difference
from ..limits import Tolerance


@dataclass(frozen=True)
class OpResult:
    op: Op
    operands: Mapping[Value, Array]  # those that are known, and the inputs of the op's slice
    run: Callable[[Tap], Array]  # the reference again, with a tap
    got: Array
    want: Array
    tolerance: Tolerance

    def difference(self) -> Difference:
        return inner_difference(self.got, self.want)
