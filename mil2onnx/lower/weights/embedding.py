"""Rows of a large table, expanded only after they are picked: the table stays compressed, and mostly on disk."""

import numpy as np

from ...mil.constants import Constant
from ...mil.types import BITS, NUMPY
from ...weights import algebra
from ...weights.recipes import Affine, Palette
from ...weights.storage import byte_fields
from ..graph import Graph, Tensor
from ..helpers.sizes import sizes_of
from ..helpers.views import reshaped
from .encodings import as_bytes, encode, stored


def picked_rows(g: Graph, x: Tensor, indices: Tensor) -> Tensor:
    assert x.constant is not None
    rows = g.cast(_picked(g, x.constant, g.Reshape(indices, [-1])), "fp32")
    return reshaped(g, rows, [*sizes_of(g, indices), x.constant.type.dims[1]])


def _picked(g: Graph, table: Constant, indices: Tensor) -> Tensor:
    """[picks, width], or anything that reshapes to that."""
    name, (count, width) = f"{g.model.scope}/table", table.type.dims
    if count == 1:  # a scale or an offset that all rows share
        return encode(g.root, table, name)
    if isinstance(table, Palette):
        entries = encode(g.root, algebra.reshape(table.table, (table.entries,)), name)
        return g.Gather(entries, g.cast(_picked(g, table.indices, indices), "int32"))
    if isinstance(table, Affine):
        blocks = table.scale.type.dims[1]

        def blocked(part: Constant, size: int) -> Tensor:
            return g.Reshape(g.cast(_picked(g, part, indices), "fp32"), [-1, blocks, size])

        values = blocked(table.data, width // blocks)
        if table.offset is not None:
            values = g.Sub(values, blocked(algebra.in_whole_bytes(table.offset), 1))
        return g.Mul(values, blocked(table.scale, 1))
    bits = BITS[table.type.dtype]
    if bits >= 8:
        return g.Gather(stored(g.root, table, name), indices)
    fields = byte_fields(bits).astype(np.int32)
    if NUMPY[table.type.dtype].kind == "i":
        fields -= (fields >> (bits - 1)) << bits
    packed = g.Gather(stored(g.root, as_bytes(table, (count, width * bits // 8)), name), indices)
    return g.Gather(g.const(fields), g.cast(packed, "int32"))
