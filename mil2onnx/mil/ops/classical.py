"""The steps of trees, linear models and their pipelines. They compute in double.

Each treats the rows, which are on the first axis, alike and apart. A plain `x` is [rows, columns]. Every operand but
the data is a constant.
"""

import enum

from ..schema import (
    Family,
    Form,
    Parameter,
    Result,
    TypeSource,
    choice,
    flag,
    integer,
    integers,
    like,
    named_by,
    number,
    operand,
    text,
    variadic,
)
from ..traits import EXACT, JUMPS, NONE, ROUNDED

op = Family("classical", is_extension=True)

UNKNOWN = -1  # the index of what is no category. In a table it is the last entry.


class Test(enum.IntEnum):
    """What a node of a tree asks of a value and its threshold, by Core ML's numbers."""

    AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, UNEQUAL, LEAF = range(7)


# The values of each row side by side, as [rows, *sizes] of that type. A number that an integer cannot hold becomes
# the type's lowest.
op("join_columns", [variadic("values"), text("dtype"), integers("sizes")], NONE, EXACT, results=[named_by("dtype")])
op("take_columns", ["x", operand("columns")], NONE, EXACT)
# The place of each string or integer among the categories. Any other is UNKNOWN, or an error if it `refuses_others`.
op(
    "category_index",
    ["x", Parameter("categories", form=Form.LABELS), flag("refuses_others")],
    JUMPS,
    EXACT,
    results=[Result(TypeSource.FIXED, "int64")],
)
op("look_up", ["x", operand("entries")], NONE, EXACT, results=[like("entries")])
# A dictionary as [rows, size]: each value is added at its key. Keys out of that range are left out.
op("spread", ["keys", "values", integer("size")], NONE, ROUNDED, results=[like("values")])
# `fill` in place of each element that is the marker, which may be NaN.
op("impute", ["x", operand("marker"), operand("fill")], JUMPS, EXACT)
# (x + shift) * scale
op("scale_columns", ["x", operand("shift"), operand("scale")], NONE, ROUNDED)
# Each row over its norm, unless that is 0. `max` is the signed maximum.
op("normalize_rows", ["x", choice("norm", "max l1 l2")], NONE, ROUNDED)
# x weight' + bias
op("weigh_columns", ["x", operand("weight"), operand("bias")], NONE, ROUNDED)
# The sum of the leaves that a row reaches, as [rows, size]. A row of `nodes` has a Test, a column, the true child, the
# false child, and 1 if a NaN takes the true one. Each tree's nodes are together, from its root on. A row of `targets`
# has a leaf and a place in the result, to which its amount is added. They are sorted, and no two are equal.
op(
    "sum_trees",
    ["x", *map(operand, ("nodes", "thresholds", "roots", "targets", "amounts")), integer("size")],
    JUMPS,
    ROUNDED,
)
# An SVM's kernel of each row with each vector: exp(-gamma |x - v|^2), (gamma x.v + c)^degree or tanh(gamma x.v + c).
op(
    "kernel_values",
    [
        "x",
        operand("vectors"),
        choice("kernel", "rbf polynomial sigmoid"),
        number("gamma"),
        number("c"),
        integer("degree"),
    ],
    NONE,
    ROUNDED,
)
# The probabilities of `size` classes from those of each pair's first class, by LibSVM's iteration and its early stop.
op("couple_pairs", ["x", integer("size")], NONE, ROUNDED)
# The votes of the `count` nearest samples for their classes, as [rows, size]. Of equally near ones the first count.
# `by_distance` weighs each by 1 over its squared distance, and where some are at no distance, only those vote.
op(
    "neighbour_votes",
    ["x", operand("samples"), operand("classes"), integer("count"), integer("size"), flag("by_distance")],
    JUMPS,
    ROUNDED,
)
# `share` divides by the row's sum. `complement` gives 1 - x and x, and `zero_first` 0 and x. `positive` is 1 or 0.
op(
    "transform_scores",
    ["x", choice("transform", "sigmoid softmax share complement zero_first positive")],
    JUMPS,
    ROUNDED,
)
