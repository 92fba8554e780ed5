"""Gives each `attention` op its form: two products, over the whole KV cache or over its filled part.

For onnxruntime-genai the op stays, and `genai/rewriting.py` makes it that runtime's kernel.
"""

from dataclasses import replace

import numpy as np

from ...mil.ir import Function, Op, Value
from ...mil.sizes import low
from ...options import Options
from ..core.driver import Rewriter, Rules
from .filled_part import filled_part
from .gqa import grouped_product, share_groups
from .operands import Entries, Operands, operands_of

rules = Rules()
rules("matmul")(share_groups)


def run(function: Function, options: Options) -> None:
    if not options.keeps_own_cache:
        rules.apply(function, options)


@rules("attention")
def as_products(b: Rewriter, op: Op) -> Value:
    whole = operands_of(b, op)
    return _products(b, filled_part(b, whole) or _on_copies(b, whole), op.settings["group_size"])


def _on_copies(b: Rewriter, whole: Operands) -> Operands:
    """A layer that reads a whole state puts its entries into a copy. The state itself can then be written in place."""

    def copied(entries: Entries) -> Entries:
        past = entries.past
        if past is None or not b.local(past, "read_state"):
            return entries
        every = b.op("range_1d", start=0, end=past.tensor.dims[-2], step=1)
        return replace(entries, past=b.op("gather", x=past, indices=every, axis=past.rank - 2))

    return replace(whole, keys=copied(whole.keys), values=copied(whole.values))


def _products(b: Rewriter, given: Operands, group_size: int) -> Value:
    # A KV cache has at least the positions that are put into it.
    has_columns = all(low(size) > 0 for x in (given.keys, given.values) for size in x.new.shape[-2:])

    def product(x: Value, y: Value, transpose_y: bool) -> Value:
        if group_size == 1:
            return b.matmul(x, y, transpose_y=transpose_y)
        return grouped_product(b, x, y, transpose_y, has_columns=has_columns)

    scores = product(given.query, given.keys.updated(b), transpose_y=True)
    if given.scale != 1:
        scores = b.binary("mul", scores, given.scale)
    if given.mask is not None:
        scores = b.binary("add", scores, given.mask)
    return product(b.op("softmax", x=scores, axis=-1), given.values.updated(b), transpose_y=False)


@rules("update_cache")
def update_a_copy(b: Rewriter, op: Op) -> Value | None:
    """The first positions of a cache are a copy, which ONNX Runtime overwrites if it is scattered by elements."""
    axis, new = op.settings["axis"], op["entries"]
    if op["x"].tensor.is_static:
        return None
    counts = [1 if other == axis else size for other, size in enumerate(new.shape)]
    column = b.reshape(op["positions"], [size if other == axis else 1 for other, size in enumerate(new.shape)])
    indices = b.op("tile", x=column, reps=np.array(counts, np.int32), result_shape=new.shape)
    return b.op("scatter_along_axis", data=op["x"], indices=indices, updates=new, axis=axis, mode="update")
