"""The shapes of a classical model's steps. Its reader has checked that the columns fit."""

from ..ir import Op
from ..sizes import Shape
from .rules import infers


@infers("category_index", "look_up", "impute", "scale_columns", "normalize_rows")
def unchanged(op: Op) -> Shape:
    return op["x"].shape


@infers("join_columns")
def joined(op: Op) -> Shape:
    return (op.many("values")[0].shape[0], *op.settings["sizes"])


@infers("spread", "sum_trees", "couple_pairs", "neighbour_votes")
def sized(op: Op) -> Shape:
    return op.operands()[0].shape[0], op.settings["size"]


@infers("take_columns", "weigh_columns", "kernel_values")
def one_for_each(op: Op) -> Shape:
    x, table, *_ = op.operands()
    return x.shape[0], table.shape[0]


@infers("transform_scores")
def transformed(op: Op) -> Shape:
    rows, columns = op["x"].shape
    return rows, columns + int(op.settings["transform"] in ("complement", "zero_first"))
