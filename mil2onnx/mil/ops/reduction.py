"""Reductions over some or all axes."""

from ..schema import INTEGERS, Family, data, flag, integer, integers, text
from ..traits import APPROXIMATED, EXACT, KEEPS_RANGE, PICKS, RANKS, REDUCES, ROUNDED, WRAPS, Domain
from ..types import IOS17

op = Family("reduction")

_AXES = [integers("axes", None), flag("keep_dims", False)]

op("reduce_max reduce_min", ["x", *_AXES], REDUCES | PICKS | KEEPS_RANGE, EXACT)
op("reduce_l1_norm reduce_prod reduce_sum reduce_sum_square", ["x", *_AXES], REDUCES | WRAPS, ROUNDED)
op("reduce_l2_norm", ["x", *_AXES], REDUCES, ROUNDED)
op("reduce_mean", ["x", *_AXES], REDUCES | KEEPS_RANGE, ROUNDED)
op("reduce_log_sum", [data("x", Domain.POSITIVE), *_AXES], REDUCES, APPROXIMATED)
op("reduce_log_sum_exp", ["x", *_AXES], REDUCES, APPROXIMATED)
op(
    "reduce_argmax reduce_argmin",
    ["x", integer("axis", -1), flag("keep_dims", False), text("output_dtype", "int32", since=IOS17)],
    REDUCES | RANKS,
    EXACT,
    results=[INTEGERS],
)
