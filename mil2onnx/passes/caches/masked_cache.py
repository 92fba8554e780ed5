"""Attends to a cache and to its new entry apart, in place of merging them with masks first.

A decoder without states writes its new key into the cache with a mask, which rewrites the whole cache three times.
The masks vary only along the positions, so they can go on the few tokens that the cache is multiplied by:

    q (C a + k b)  =  (q C) a + (q k) b          p (C a + v b)'  =  (p a) C' + (p b) v'
"""

from dataclasses import dataclass

from ...mil.ir import Op, Value
from ...mil.match import Matcher
from ...mil.sizes import Shape
from ...mil.traits import Trait
from ..core.driver import Rewriter, Rules
from ..core.patterns import MatrixProduct, product_orders
from .blends import BLEND

rules = Rules(revisit=False)
run = rules.apply

# The other operand has at most one token for this many of the cache's positions, or of its width. With more, masking it
# saves too little.
_LEAST_GAIN = 8


@dataclass(frozen=True)
class _MaskedUpdate:
    """cache * keep_mask + entry * write_mask, with the positions on the last axis."""

    cache: Value
    keep_mask: Value
    entry: Value
    write_mask: Value


_MERGED = BLEND.named("total").after(Trait.RESHAPES)


def _masked_update(b: Rewriter, operand: Value) -> _MaskedUpdate | None:
    for found in Matcher(b).matches(_MERGED, operand):
        updated = found.pop("total").output
        update = _MaskedUpdate(**found)
        if updated.tensor.is_static and updated.shape[-1:] == operand.shape[-1:] and _fits(update, updated.shape):
            return _MaskedUpdate(
                keep_mask=b.reshape(update.keep_mask, operand.shape[-1:]),
                write_mask=b.reshape(update.write_mask, operand.shape[-1:]),
                cache=b.reshape(update.cache, operand.shape),
                entry=b.reshape(update.entry, (*operand.shape[:-1], 1)),
            )
    return None


def _fits(update: _MaskedUpdate, shape: Shape) -> bool:
    """Whether the entry is one position of the cache, and each mask a vector along the positions."""
    masks = (update.keep_mask, update.write_mask)
    are_vectors = all(mask.shape[-1:] == shape[-1:] and set(mask.shape[:-1]) <= {1} for mask in masks)
    return are_vectors and update.cache.shape == shape and update.entry.shape == (*shape[:-1], 1)


@rules("matmul")
def multiply_apart(b: Rewriter, op: Op) -> Value | None:
    if not all(value.tensor.is_static and value.tensor.size for value in op.operands()):
        return None
    for product in product_orders(op):
        if (result := _apart(b, product)) is not None:
            return b.swapped(result) if product.is_transposed else result
    return None


def _apart(b: Rewriter, product: MatrixProduct) -> Value | None:
    tokens = product.x.tensor.dims[-1 if product.transpose_x else -2]
    width, positions = product.y.tensor.dims[-2:]
    update = _masked_update(b, product.y) if _LEAST_GAIN * tokens <= min(width, positions) else None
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
