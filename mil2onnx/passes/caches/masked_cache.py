"""Attends to a cache and to its new entry apart, in place of merging them with masks first.

A decoder without states writes its new key into the cache with a mask, which rewrites the whole cache three times.
The masks vary only along the positions, so they can go on the few rows that the cache is multiplied by:

    q (C a + k b)  =  (q C) a + (q k) b          p (C a + v b)'  =  (p a) C' + (p b) v'
"""

from dataclasses import dataclass

from ...mil.ir import Op, Value
from ..core.driver import Rewriter, Rules
from ..core.patterns import MatrixProduct, operand_orders, product_orders

rules = Rules(revisit=False)
run = rules.apply

# The other operand has at most one row for this many of the cache's. With more, masking it saves too little.
_LEAST_GAIN = 8


@dataclass(frozen=True)
class _MaskedUpdate:
    """cache * keep_mask + entry * write_mask, with the positions on the last axis."""

    cache: Value
    keep_mask: Value
    entry: Value
    write_mask: Value


def _masked(b: Rewriter, value: Value, shape: tuple[int, ...], positions: int) -> tuple[Value, Value] | None:
    """x and the mask, if `value` is an x of this shape times a vector along the positions."""
    op = b.sole(value, "mul")
    if op is None:
        return None
    for x, mask in operand_orders(op):
        if x.shape == shape and mask.shape[-1:] == (positions,) and set(mask.shape[:-1]) <= {1}:
            return x, mask
    return None


def _masked_update(b: Rewriter, operand: Value) -> _MaskedUpdate | None:
    updated = b.unreshaped(operand)
    total = b.sole(updated, "add")
    if total is None or not updated.tensor.is_static or updated.shape[-1:] != operand.shape[-1:]:
        return None
    *outer, positions = updated.tensor.dims
    for old, new in operand_orders(total):
        kept = _masked(b, old, (*outer, positions), positions)
        written = _masked(b, new, (*outer, 1), positions)
        if kept and written:
            (cache, keep_mask), (entry, write_mask) = kept, written
            keep_mask, write_mask = b.reshape(keep_mask, (positions,)), b.reshape(write_mask, (positions,))
            cache, entry = b.reshape(cache, operand.shape), b.reshape(entry, (*operand.shape[:-1], 1))
            return _MaskedUpdate(cache, keep_mask, entry, write_mask)
    return None


@rules("matmul")
def multiply_apart(b: Rewriter, op: Op) -> Value | None:
    if not all(value.tensor.is_static and value.tensor.size for value in op.operands()):
        return None
    for product in product_orders(op):
        if (result := _apart(b, product)) is not None:
            return b.swapped(result) if product.is_transposed else result
    return None


def _apart(b: Rewriter, product: MatrixProduct) -> Value | None:
    rows = product.x.tensor.dims[-1 if product.transpose_x else -2]
    width, positions = product.y.tensor.dims[-2:]
    update = _masked_update(b, product.y) if _LEAST_GAIN * rows <= min(width, positions) else None
    if update is None:
        return None
    x = b.swapped(product.x) if product.transpose_x else product.x
    if product.transpose_y:  # the sum runs over the positions
        old = b.matmul(b.binary("mul", x, update.keep_mask), update.cache, transpose_y=True)
        new = b.binary("mul", b.matmul(x, b.reshape(update.write_mask, (positions, 1))), b.swapped(update.entry))
    else:
        old = b.binary("mul", b.matmul(x, update.cache), update.keep_mask)
        new = b.binary("mul", b.matmul(x, update.entry), update.write_mask)
    return b.binary("add", old, new)
