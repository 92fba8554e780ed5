"""Looks up fields of less than a byte, quickly enough to do it on each run.

Shifts, masks and Gather each take longer than GatherElements. So a byte is never taken apart: it indexes a table of 256
entries once for each of its fields. `RowPlane` stores a row so that those results need only be put side by side.
"""

import math

import numpy as np

from ...mil.constants import Constant
from ...mil.types import BITS, NUMPY, Array
from ...weights import algebra
from ...weights.recipes import RowRange
from ...weights.storage import RowPlane, byte_fields, plane_widths, stored_bits
from ..graph import Graph, Tensor

_SHORTEST_ROW = 64  # shorter ones would lose too much to padding, so the tensor is stored as one row
_SHARES = 8  # GatherElements gives each thread whole rows


def as_matrix(constant: Constant) -> tuple[int, int]:
    """The rows and columns in which a tensor's planes are stored."""
    rows = constant.type.dims[0] if constant.type.rank > 1 else 1
    return (rows, constant.type.size // rows) if constant.type.size >= _SHORTEST_ROW * rows else (1, constant.type.size)


def stored_plane(g: Graph, constant: Constant, shift: int, width: int, name: str) -> Tensor:
    shape = as_matrix(constant)
    key = (algebra.origin(constant), shape, shift, width)
    return g.once(key, lambda: g.initializer(RowPlane(algebra.reshape(constant, shape), shift, width), name))


def _plane_on_each_run(g: Graph, constant: Constant, shift: int, width: int, name: str) -> Tensor:
    if isinstance(constant, RowRange) and g.model.plan.is_cut_on_each_run(constant):
        return g.rows_on_each_run(stored_plane(g, constant.source, shift, width, name), constant.range)
    return g.on_each_run(stored_plane(g, constant, shift, width, name))


def field_values(dtype: str, shift: int, width: int) -> Array:
    """What each value of a plane adds to the number."""
    values = np.arange(1 << width)
    if NUMPY[dtype].kind == "i" and shift + width == BITS[dtype]:
        values -= (values >> (width - 1)) << width
    return values << shift


def looked_up(g: Graph, indices: Constant, tables: Tensor, name: str) -> Tensor:
    """`tables` is [groups, entries], with a table for each run of rows. The result has the shape of `indices`."""
    width = stored_bits(indices.type.dtype)
    if width in (1, 2, 4):
        values = _through_bytes(g, indices, _plane_on_each_run(g, indices, 0, width, name), width, tables)
    else:
        values = gathered(g, tables, numbers(g, indices, "int32", name), as_matrix(indices)[0])
    return g.Reshape(values, indices.type.dims)


def numbers(g: Graph, constant: Constant, dtype: str, name: str) -> Tensor:
    """The fields themselves."""
    total = None
    for shift, width in plane_widths(BITS[constant.type.dtype]):
        values = g.const(field_values(constant.type.dtype, shift, width)[None], dtype)
        plane = _plane_on_each_run(g, constant, shift, width, name)
        part = g.cast(plane, dtype) if width == 8 else _through_bytes(g, constant, plane, width, values)
        total = part if total is None else g.Add(total, part)
    assert total is not None
    return g.Reshape(total, constant.type.dims)


def _shared_out(g: Graph, tables: Tensor, rows: int) -> Tensor:
    groups, entries = tables.sizes
    shares = math.gcd(rows, _SHARES)
    return g.Tile(tables, [shares, 1]).shaped((shares, entries)) if groups == 1 and shares > 1 else tables


def gathered(g: Graph, tables: Tensor, indices: Tensor, rows: int) -> Tensor:
    """The same for indices that are numbers already. The result needs a reshape."""
    tables = _shared_out(g, tables, rows)
    return g.GatherElements(tables, g.Reshape(indices, [tables.sizes[0] or 1, -1]), axis=1)


def _through_bytes(g: Graph, constant: Constant, plane: Tensor, width: int, tables: Tensor) -> Tensor:
    runs, columns = _runs(g, constant, plane, width, tables), as_matrix(constant)[1]
    joined = g.Concat(*runs, axis=1)
    return g.Slice(joined, [0], [columns], [1]) if columns % len(runs) else joined


def halves(g: Graph, fields: Constant, tables: Tensor, name: str) -> list[Tensor]:
    """The left and the right half of a 4-bit matrix. Multiplying by each saves the copy that would join them."""
    return _runs(g, fields, _plane_on_each_run(g, fields, 0, 4, name), 4, tables)


def _runs(g: Graph, constant: Constant, plane: Tensor, width: int, tables: Tensor) -> list[Tensor]:
    rows = as_matrix(constant)[0]
    tables = _shared_out(g, tables, rows)
    groups, entries = (size or 1 for size in tables.sizes)
    indices = g.Reshape(g.cast(plane, "int32"), [groups, -1])
    parts = []
    for place in range(8 // width):
        by_byte = g.GatherElements(tables, _field_of_each_byte(g, width, place, groups, entries), axis=1)
        parts.append(g.Reshape(g.GatherElements(by_byte, indices, axis=1), [rows, -1]))
    return parts


def _field_of_each_byte(g: Graph, width: int, place: int, groups: int, entries: int) -> Tensor:
    fields = byte_fields(width)[None, :, place] % entries  # a padded field has no higher value
    return g.once(("fields", width, place, groups, entries), lambda: g.Tile(g.const(fields, "int32"), [groups, 1]))
