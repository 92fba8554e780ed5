"""Gives attention to the runtime's own kernel, once the passes that would save arithmetic have had their turn.

ONNX's Attention takes any mask. ONNX Runtime's MultiHeadAttention gets only attention with none: it then never holds
all the scores, and with a mask it gains nothing.
"""

from typing import Any

from ...mil.ir import Function, Op, Value
from ...mil.match import P
from ...mil.trace import producer, source_of
from ...mil.traits import Trait
from ...mil.types import is_float
from ...options import Options
from ..core.axes import is_free, is_pinned, perm_of
from ..core.driver import Rewriter, Rules
from .reassociate_late import flexible_match
from .spelled_out import SPELLED_OUT, batch_and_heads, spelled_out, with_heads

rules = Rules(revisit=False)


def run(function: Function, options: Options) -> None:
    if (options.has_transformer_ops or options.runtime.has_block_kernels) and not options.keeps_own_cache:
        rules.apply(function, options)


@rules.on(P.transpose(P.matmul().after(Trait.RESHAPES)))
def as_view(b: Rewriter, op: Op) -> Value | None:
    """`layout` may leave a transpose of axes of size 1 between a product and its softmax."""
    shape = op.output.shape
    return b.reshape(op["x"], shape) if is_free(op["x"].shape, perm_of(op)) and is_pinned(shape) else None


@rules.on(SPELLED_OUT)
def fuse(b: Rewriter, op: Op, **bindings: Any) -> Value | None:
    products = (bindings["product"], op)
    if any(flexible_match(b, product) for product in products) or not (found := spelled_out(b, op, **bindings)):
        return None
    query, keys, values = (b.with_rank(x, 4) for x in (found.query, found.keys, found.values))
    if not all(is_float(x.dtype) and x.shape[-1] and 0 not in x.shape for x in (query, keys, values)):
        return None
    if keys.shape[1] != values.shape[1]:
        return None
    # Keys that are stored head by head, as in a KV cache, are not worth a copy.
    is_tokens_first = producer(source_of(keys, Trait.RESHAPES), "transpose") is not None
    is_plain = found.mask is None and query.shape[1] == keys.shape[1] and is_tokens_first
    if not (b.options.has_transformer_ops or is_plain):
        return None
    order = (0, 2, 1, 3) if is_tokens_first else (0, 1, 2, 3)
    query, keys, values = (b.transpose(x, order) for x in (query, keys, values))
    mask, scale, head_axis = found.mask and b.with_rank(found.mask, 4), found.scale, order.index(1)
    result = b.op("fused_attention", query=query, keys=keys, values=values, mask=mask, scale=scale, head_axis=head_axis)
    return with_heads(b, b.transpose(result, order), batch_and_heads(op.output)[1], op.output.rank)
