"""Finds attention, as SDPA or spelled out around a KV cache, and makes it one op with its GQA, its cache and its RoPE.

What is not recognised stays plain ops. So does spelled-out attention with no cache, which has no other form.
"""

import math
from typing import Any

import numpy as np

from ...mil.ir import Op, Value
from ...mil.match import Name, Number, P, Pattern, node
from ...mil.sizes import Dim
from ...mil.trace import scalar, source_of
from ...mil.traits import Trait
from ..core.axes import axes_of, is_pinned
from ..core.driver import Rewriter, Rules
from ..core.patterns import right_operand
from .gqa import unrepeated
from .operands import Entries

rules = Rules(revisit=False)
run = rules.apply


def _perhaps_scaled(scores: Pattern, name: str) -> Pattern:
    return (node(["mul", "real_div"], scores, Number()).named(name) | scores).after(Trait.RESHAPES)


_PRODUCT = P.matmul(transpose_x=False).named("product").after(Trait.RESHAPES)
_SCORES = _perhaps_scaled(_perhaps_scaled(_PRODUCT, "first"), "second")
_MASKED = (_SCORES + Name("mask")).named("masked").after(Trait.RESHAPES)
_WEIGHTS = P.softmax(_perhaps_scaled(_MASKED, "last")).named("softmax").after(Trait.RESHAPES)
SPELLED_OUT = P.matmul(_WEIGHTS, transpose_x=False)


@rules("scaled_dot_product_attention")
def from_sdpa(b: Rewriter, op: Op) -> Value | None:
    query, keys, values, mask = op["query"], op["key"], op["value"], op.get("attn_mask")
    if not query.shape[-1]:
        return None
    if mask is not None and mask.dtype == "bool":
        mask = b.op("select", cond=mask, a=0.0, b=-np.inf)
    common: dict[str, Any] = {"mask": mask, "scale": 1 / math.sqrt(query.shape[-1])}
    is_broadcast = _batch_and_heads(op.output) != _batch_and_heads(query)
    cached = None if is_broadcast else _with_cache(b, op, query, keys, values, common)
    return cached or b.op("attention", query=query, keys=keys, values=values, **common)


@rules.on(SPELLED_OUT)
def from_products(
    b: Rewriter, op: Op, product: Op, masked: Op, mask: Value, softmax: Op, **scalings: Op
) -> Value | None:
    """Between its steps a source may drop a batch axis of size 1, or stack the heads that share keys."""
    scores = masked["y" if masked["x"] is mask else "x"]
    (keys, are_keys_transposed), (values, are_values_transposed) = right_operand(product), right_operand(op)
    if not are_keys_transposed or are_values_transposed or axes_of(softmax) != (softmax.output.rank - 1,):
        return None
    views = [(product.output, scores), (masked.output, softmax.output), (softmax.output, op["x"])]
    if any(old.shape[-1:] != new.shape[-1:] for old, new in views):
        return None
    batch, heads = _batch_and_heads(scores)
    if not heads or masked.output.rank > 4 or _batch_and_heads(masked.output) != (batch, heads):
        return None
    if not all(_takes_heads_in_order(matmul, batch, heads) for matmul in (product, op)):
        return None
    factors = {name: _factor(scaling) for name, scaling in scalings.items()}
    if not all(0 < factor < math.inf for factor in factors.values()):
        return None
    if "last" in factors:
        mask = b.binary("mul", mask, factors["last"])
    query = _with_heads(b, product["x"], heads, rank=4)
    common = {"mask": mask, "scale": math.prod(factors.values(), start=1.0)}
    return query and _with_cache(b, op, query, keys, values, common)


def _factor(scaling: Op) -> float:
    number = next(number for value in scaling.operands() if (number := scalar(value)) is not None)
    return number if scaling.kind == "mul" or not number else 1 / number


def _batch_and_heads(value: Value) -> tuple[Dim, Dim]:
    batch, heads, _, _ = (1, 1, 1, 1, *value.shape)[-4:]
    return batch, heads


def _takes_heads_in_order(matmul: Op, batch: Dim, heads: int) -> bool:
    """Whether each of its matrices holds one head, or the same number of neighbouring ones."""
    own_batch, count = _batch_and_heads(matmul["x"])
    if not all(2 <= operand.rank <= 4 for operand in matmul.operands()) or own_batch != batch or not count:
        return False
    return heads % count == 0 and _batch_and_heads(matmul["y"]) in ((batch, count), (batch, 1))


def _with_heads(b: Rewriter, x: Value, heads: Dim, rank: int) -> Value | None:
    """The same vectors, in this many matrices for each example."""
    batch, count = _batch_and_heads(x)
    if count == heads:
        return b.with_rank(x, rank)
    if not count or not heads:
        return None
    shape = (batch, heads, x.shape[-2] * count // heads, x.shape[-1])[-rank:]
    return b.reshape(x, shape) if is_pinned(shape) else None


def _with_cache(b: Rewriter, op: Op, query: Value, keys: Value, values: Value, common: dict[str, Any]) -> Value | None:
    """The result of `op`, if both the keys and the values are those of a KV cache."""
    keys, values = (unrepeated(b, x) or x for x in (keys, values))
    updates = [_update(b, _matrices(b, x)) for x in (keys, values)]
    (_, heads), (_, groups) = _batch_and_heads(query), _batch_and_heads(keys)
    if max(x.rank for x in (query, keys, values, op.output, common["mask"] or query)) > 4:
        return None
    if not heads or not groups or heads % groups or _batch_and_heads(values)[1] != groups:
        return None
    arguments: dict[str, Any] = {"query": b.with_rank(query, 4), "group_size": heads // groups}
    for role, update in zip(("key", "value"), updates, strict=True):
        if update is None:
            return None
        arguments[f"past_{role}s"], arguments[f"{role}_positions"] = update.past, update.positions
        arguments[f"{role}s"] = b.with_rank(_matrices(b, update.new), 4)
    result = b.op("attention", **common, **arguments | _before_rope(b, query, arguments["keys"]))
    return _with_heads(b, result, _batch_and_heads(op.output)[1], op.output.rank)


def _update(b: Rewriter, cache: Value) -> Entries | None:
    """New entries that are put into a KV cache, or joined onto an input, along the axis before the last."""
    op = b.local(cache, "update_cache", "concat")
    if op is None or op.settings["axis"] % cache.rank != cache.rank - 2:
        return None
    if op.kind == "update_cache":
        return None if op.settings["layers"] else Entries(op["entries"], op["x"], op["positions"])
    past, *new = op.many("values")
    whole = source_of(past, Trait.RESHAPES, Trait.SLICES, "split")
    is_input = whole.op is None and whole.constant is None
    return Entries(new[0], past, None) if is_input and len(new) == 1 and not op.settings["interleave"] else None


def _matrices(b: Rewriter, value: Value) -> Value:
    """The value before any ops that only add or drop leading axes of size 1."""

    def is_trivial(view: Op) -> bool:
        rank = max(view["x"].rank, view.output.rank)
        old, new = ((1,) * (rank - x.rank) + x.outline for x in (view["x"], view.output))
        return b.is_local(view) and old == new and is_pinned(view.output.shape) and view["x"].rank >= 2

    return source_of(value, Trait.RESHAPES, only=is_trivial)


def _before_rope(b: Rewriter, query: Value, keys: Value) -> dict[str, Any]:
    """The arguments that change, if one RoPE turns both the query and the new keys."""
    first, second = b.local(query, "rotary"), b.local(keys, "rotary")
    if not first or not second or first.settings != second.settings or not first["x"].rank == second["x"].rank == 4:
        return {}
    if any(first[name] is not second[name] for name in ("cos", "sin")):
        return {}
    return {"query": first["x"], "keys": second["x"], "cos": first["cos"], "sin": first["sin"], **first.settings}
