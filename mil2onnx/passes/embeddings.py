"""Marks the large tables that are only ever read by rows, so that they need not be expanded."""

from ..mil.build import Builder
from ..mil.constants import Constant
from ..mil.ir import Function, Op
from ..mil.types import BITS, is_float
from ..options import Options
from ..weights import algebra
from ..weights.recipes import Affine, Palette, Reinterpreted


def _has_rows(table: Constant) -> bool:
    """Whether each row is a run of whole bytes in every tensor that the table is made from."""
    count, width = table.type.dims
    if isinstance(table, Palette):
        return table.table.type.size == table.entries and _has_rows(table.indices)
    if isinstance(table, Affine):
        plain = not any(isinstance(part, Affine | Palette) for part in algebra.parts(table))
        return plain and table.scale.type.dims[0] in (1, count) and _has_rows(table.data) and _has_rows(table.scale)
    bits = BITS[table.type.dtype]
    is_stored = isinstance(table, Reinterpreted) or not algebra.parts(table)
    return is_stored and bits in (1, 2, 4, 8, 16, 32) and width * bits % 8 == 0


def _is_embedding(op: Op, unshared: set[Constant], options: Options) -> bool:
    table = op["x"].constant if op.kind == "gather" else None
    if table is None or table.type.rank != 2 or table.type.size < algebra.LARGE or not is_float(table.type.dtype):
        return False
    # A table that a matrix product shares is expanded anyway, unless that product is made in integers.
    is_unshared = unshared.issuperset(leaf for leaf in algebra.leaves(table) if leaf.type.size >= algebra.LARGE // 16)
    by_rows = op.settings["axis"] % 2 == 0 and not op.settings["batch_dims"] and table.type.dims[0] > 1
    return by_rows and (is_unshared or options.mode.multiplies_integers) and _has_rows(table)


def run(function: Function, options: Options) -> None:
    """gather(table, indices, axis=0)  ->  embedding(table, indices)"""
    if not options.mode.keeps_encoding:
        return
    unshared = algebra.used_once(function.body)
    for block in function.body.blocks():
        for index, op in enumerate(block.ops):
            if _is_embedding(op, unshared, options):
                block.ops[index] = Builder(op.opset, op.where).define("embedding", op.outputs, **op.inputs)
