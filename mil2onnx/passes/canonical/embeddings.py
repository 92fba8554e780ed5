"""Marks the large tables that are read by rows, so that they need not be expanded."""

from ...mil.build import Builder
from ...mil.constants import Constant
from ...mil.ir import Function, Op
from ...mil.types import BITS, is_float
from ...options import Options
from ...weights import algebra
from ...weights.recipes import Affine, Palette, Reinterpreted

_SHORTEST_ROW = 64  # of fields that are less than a byte


def _has_rows(table: Constant) -> bool:
    """Whether each row is a run of whole bytes in every tensor that the table is made from."""
    count, width = table.type.dims
    if isinstance(table, Palette):
        return table.vector == 1 and _has_rows(table.indices)
    if isinstance(table, Affine):
        is_plain = not any(isinstance(part, Affine | Palette) for part in algebra.parts(table))
        return is_plain and table.scale.type.dims[0] in (1, count) and _has_rows(table.data) and _has_rows(table.scale)
    is_stored = isinstance(table, Reinterpreted) or not algebra.parts(table)
    return is_stored and (BITS[table.type.dtype] >= 8 or (width % 8 == 0 and width >= _SHORTEST_ROW))


def _is_embedding(op: Op, least_size: int) -> bool:
    table = op["x"].constant if op.kind == "gather" else None
    if table is None or table.type.rank != 2 or table.type.size < least_size or not is_float(table.type.dtype):
        return False
    by_rows = op.settings["axis"] % 2 == 0 and not op.settings["batch_dims"] and table.type.dims[0] > 1
    return by_rows and _has_rows(table)


def run(function: Function, options: Options) -> None:
    """gather(table, indices, axis=0)  ->  embedding(table, indices)"""
    if not options.mode.keeps_encoding:
        return
    least_size = algebra.LARGE if options.mode.is_exact and options.mode.expands_at_load else algebra.SMALL
    for block in function.body.blocks():
        for index, op in enumerate(block.ops):
            if _is_embedding(op, least_size):
                block.ops[index] = Builder(op.opset, op.where).define("embedding", op.outputs, **op.inputs)
