"""Rows of a large table, expanded only after they are picked: the table stays compressed, and mostly on disk.

A table that a layer also multiplies by is read in that layer's form, so that the file has it once.
"""

import numpy as np

from ...mil.constants import Constant
from ...mil.types import BITS
from ...weights import algebra, blocks
from ...weights.recipes import Affine, Palette
from ...weights.storage import byte_fields, plane_widths
from ..graph import Graph, Tensor
from ..helpers.sizes import sizes_of
from ..helpers.views import reshaped
from . import planes
from .encodings import as_bytes, encode, stored
from .kernels import block_operands, column_operands
from .plan import Form


def picked_rows(g: Graph, x: Tensor, indices: Tensor) -> Tensor:
    table, plan = x.constant, g.model.plan
    assert table is not None
    form = plan.form(table) if plan.is_used_whole(table) else None
    if form is Form.AT_LOAD:
        return g.Gather(x, indices)
    flat, has_integers = g.Reshape(indices, [-1]), blocks.exact_block_size(table) is not None
    if form in (Form.BLOCKS, Form.ROUNDED_BLOCKS) and has_integers:
        rows = _from_blocks(g, table, flat)
    elif form is Form.COLUMNS and (has_integers or g.options.mode.uses_qdq):
        rows = _from_columns(g, table, flat)
    else:
        rows = g.cast(_Picker(g, flat, in_planes=form is Form.ON_EACH_RUN).rows(table), "fp32")
    return reshaped(g, rows, [*sizes_of(g, indices), table.type.dims[1]])


def _unpacked(g: Graph, packed: Tensor, dtype: str) -> Tensor:
    """The fields of each byte, along a new last axis."""
    values = planes.field_values(dtype, 0, BITS[dtype])[byte_fields(BITS[dtype])]
    return g.Gather(g.const(values, "int32"), g.cast(packed, "int32"))


def _from_blocks(g: Graph, table: Constant, indices: Tensor) -> Tensor:
    operands = block_operands(g, table)
    count, dtype = operands.data.sizes[1] or 0, f"uint{operands.bits}"

    def numbers(packed: Tensor) -> Tensor:
        picked = g.Gather(packed, indices)
        return g.cast(picked if operands.bits == 8 else _unpacked(g, picked, dtype), "fp32")

    values = g.Reshape(numbers(operands.data), [-1, count, operands.size])
    if operands.zeros is None:
        zeros = g.like(values, 1 << (operands.bits - 1))
    else:
        zeros = g.Unsqueeze(g.Slice(g.Flatten(numbers(operands.zeros)), [0], [count], [1]), [2])
    return g.Mul(g.Sub(values, zeros), g.Unsqueeze(g.Gather(operands.scales, indices), [2]))


def _from_columns(g: Graph, table: Constant, indices: Tensor) -> Tensor:
    operands, (count, width) = column_operands(g, table), table.type.dims
    blocks_in_a_row = width // operands.size

    def numbers(columns: Tensor, size: int) -> Tensor:
        # A copy by rows, in bytes at least, which is folded at load. ONNX Runtime would not fuse a weight that a
        # Gather reads too.
        root = g.root
        whole = root.Reshape(root.cast(columns, columns.dtype.replace("int4", "int8")), [-1, count])
        picked = g.Gather(root.Transpose(whole, perm=[1, 0]), indices)
        return g.Reshape(g.cast(picked, "fp32"), [-1, blocks_in_a_row, size])

    values = numbers(operands.data, operands.size)
    if operands.zeros is not None:
        values = g.Sub(values, numbers(operands.zeros, 1))
    return g.Mul(values, numbers(operands.scales, 1))


class _Picker:
    """Picks from a table as the source encodes it. With `in_planes`, small fields are stored as `planes` has them."""

    def __init__(self, g: Graph, indices: Tensor, in_planes: bool) -> None:
        self._g, self._indices, self._in_planes = g, indices, in_planes
        self._name = f"{g.model.scope}/table"

    def rows(self, table: Constant) -> Tensor:
        """[picks, width], or anything that reshapes to that."""
        g, (count, width) = self._g, table.type.dims
        if count == 1:  # a scale or an offset that all rows share
            return encode(g.root, table, self._name)
        if isinstance(table, Palette):
            return self._from_palette(table)
        if isinstance(table, Affine):
            return self._from_affine(table)
        bits = BITS[table.type.dtype]
        if bits >= 8:
            return g.Gather(stored(g.root, table, self._name), self._indices)
        if self._in_planes or bits not in (1, 2, 4):
            return self._from_planes(table)
        packed = stored(g.root, as_bytes(table, (count, width * bits // 8)), self._name)
        return _unpacked(g, g.Gather(packed, self._indices), table.type.dtype)

    def _from_palette(self, table: Palette) -> Tensor:
        g, (count, width), (down, across) = self._g, table.type.dims, table.groups
        entries = encode(g.root, algebra.reshape(table.table, (table.table.type.size,)), self._name)
        places = g.cast(self.rows(table.indices), "int32")
        if down > 1:
            rows = g.Mod(self._indices, g.like(self._indices, count))
            group = g.cast(g.Div(rows, g.like(rows, count // down)), "int32")
            first = g.Unsqueeze(g.Mul(group, g.like(group, across * table.entries)), [1])
            places = g.Add(g.Reshape(places, [-1, width]), first)
        if across > 1:
            firsts = np.arange(across).repeat(width // across) * table.entries
            places = g.Add(g.Reshape(places, [-1, width]), g.like(places, firsts))
        return g.Gather(entries, places)

    def _from_affine(self, table: Affine) -> Tensor:
        g, blocks_in_a_row = self._g, table.scale.type.dims[1]

        def blocked(part: Constant, size: int) -> Tensor:
            return g.Reshape(g.cast(self.rows(part), "fp32"), [-1, blocks_in_a_row, size])

        values = blocked(table.data, table.type.dims[1] // blocks_in_a_row)
        if table.offset is not None:
            values = g.Sub(values, blocked(algebra.in_whole_bytes(table.offset), 1))
        return g.Mul(values, blocked(table.scale, 1))

    def _from_planes(self, table: Constant) -> Tensor:
        g, dtype, total = self._g, table.type.dtype, None
        for shift, width in plane_widths(BITS[dtype]):
            packed = g.cast(g.Gather(planes.stored_plane(g, table, shift, width, self._name), self._indices), "int32")
            values = planes.field_values(dtype, shift, width)
            runs = (g.Gather(g.const(values[fields], "int32"), packed) for fields in byte_fields(width).T)
            plane = packed if width == 8 else g.Concat(*runs, axis=1)
            total = plane if total is None else g.Add(total, plane)
        assert total is not None
        return total
