"""Finds attention, as SDPA or spelled out around a KV cache, and makes it one op with its GQA, its cache and its RoPE.

What is not recognised stays plain ops. So does spelled-out attention with no cache, which `fuse` looks for later.
"""

import math
from typing import Any

import numpy as np

from ...mil.ir import Op, Value
from ...mil.trace import source_of
from ...mil.traits import Trait
from ..core.axes import is_pinned
from ..core.driver import Rewriter, Rules
from ..core.patterns import right_operand
from .gqa import unrepeated
from .operands import Entries
from .spelled_out import SPELLED_OUT, batch_and_heads, spelled_out, with_heads

rules = Rules(revisit=False)
run = rules.apply


@rules("scaled_dot_product_attention")
def from_sdpa(b: Rewriter, op: Op) -> Value | None:
    query, keys, values, mask = op["query"], op["key"], op["value"], op.get("attn_mask")
    if not query.shape[-1]:
        return None
    if mask is not None and mask.dtype == "bool":
        mask = b.op("select", cond=mask, a=0.0, b=-np.inf)
    common: dict[str, Any] = {"mask": mask, "scale": 1 / math.sqrt(query.shape[-1])}
    is_broadcast = batch_and_heads(op.output) != batch_and_heads(query)
    cached = None if is_broadcast else _with_cache(b, op, query, keys, values, common)
    return cached or b.op("attention", query=query, keys=keys, values=values, **common)


@rules.on(SPELLED_OUT)
def from_products(b: Rewriter, op: Op, **bindings: Any) -> Value | None:
    found = spelled_out(b, op, **bindings) if right_operand(bindings["product"])[1] else None
    if found is None or found.mask is None:
        return None
    return _with_cache(b, op, found.query, found.keys, found.values, {"mask": found.mask, "scale": found.scale})


def _with_cache(b: Rewriter, op: Op, query: Value, keys: Value, values: Value, common: dict[str, Any]) -> Value | None:
    """The result of `op`, if both the keys and the values are those of a KV cache."""
    keys, values = (unrepeated(b, x) or x for x in (keys, values))
    updates = [_update(b, _matrices(b, x)) for x in (keys, values)]
    (_, heads), (_, groups) = batch_and_heads(query), batch_and_heads(keys)
    if max(x.rank for x in (query, keys, values, op.output, common["mask"] or query)) > 4:
        return None
    if not heads or not groups or heads % groups or batch_and_heads(values)[1] != groups:
        return None
    arguments: dict[str, Any] = {"query": b.with_rank(query, 4), "group_size": heads // groups}
    for role, update in zip(("key", "value"), updates, strict=True):
        if update is None:
            return None
        arguments[f"past_{role}s"], arguments[f"{role}_positions"] = update.past, update.positions
        arguments[f"{role}s"] = b.with_rank(_matrices(b, update.new), 4)
    result = b.op("attention", **common, **arguments | _before_rope(b, query, arguments["keys"]))
    return with_heads(b, result, batch_and_heads(op.output)[1], op.output.rank)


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
