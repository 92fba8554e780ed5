"""Attention as two products with a softmax between them, however its scores are scaled, masked and regrouped."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from ...mil.ir import Op, Value
from ...mil.match import Name, Number, P, Pattern, node
from ...mil.sizes import Dim
from ...mil.trace import scalar, source_of
from ...mil.traits import Trait
from ..core.axes import axes_of, is_pinned
from ..core.driver import Rewriter
from ..core.patterns import right_operand


def _perhaps_scaled(scores: Pattern, name: str) -> Pattern:
    return (node(["mul", "real_div"], scores, Number()).named(name) | scores).after(Trait.RESHAPES)


def _perhaps_masked(scores: Pattern, name: str) -> Pattern:
    return ((scores + Name(f"{name}_term")).named(name) | scores).after(Trait.RESHAPES)


_STEPS = {
    "first": _perhaps_scaled,
    "biased": _perhaps_masked,
    "second": _perhaps_scaled,
    "masked": _perhaps_masked,
    "third": _perhaps_scaled,
    "last": _perhaps_scaled,
}


def _pattern() -> Pattern:
    scores: Pattern = P.matmul(transpose_x=False).named("product").after(Trait.RESHAPES)
    for name, step in _STEPS.items():
        scores = step(scores, name)
    return P.matmul(P.softmax(scores).named("softmax").after(Trait.RESHAPES), transpose_x=False)


SPELLED_OUT = _pattern()


@dataclass(frozen=True)
class SpelledOut:
    query: Value  # [batch, heads, tokens, width]
    keys: Value  # as the products take them, with the width last
    values: Value
    mask: Value | None
    scale: float


def spelled_out(b: Rewriter, op: Op, product: Op, softmax: Op, **steps: Any) -> SpelledOut | None:
    """For a match of `SPELLED_OUT`. A source may drop a batch of 1 between steps, or stack heads that share keys."""
    (keys, are_keys_transposed), (values, are_values_transposed) = right_operand(product), right_operand(op)
    if are_values_transposed or axes_of(softmax) != (softmax.output.rank - 1,):
        return None
    chain = [steps[name] for name in _STEPS if name in steps]
    sums = [(steps[name], steps[f"{name}_term"]) for name in _STEPS if f"{name}_term" in steps]
    # Each view between two steps must keep the rows of scores whole.
    for earlier, later in itertools.pairwise([product, *chain, softmax, op]):
        view = next(x for x in later.operands() if source_of(x, Trait.RESHAPES) is earlier.output)
        if view.shape[-1:] != earlier.output.shape[-1:]:
            return None
    scores = sums[0][0].output if sums else product.output
    batch, heads = batch_and_heads(scores)
    if not heads or scores.rank > 4 or not all(_keeps_heads(total, term, scores) for total, term in sums):
        return None
    if not all(_takes_heads_in_order(matmul, batch, heads) for matmul in (product, op)):
        return None
    scale, mask = 1.0, None
    for name in filter(steps.__contains__, _STEPS):
        if (term := steps.get(f"{name}_term")) is not None:
            mask = term if mask is None else b.binary("add", mask, term)
        elif 0 < (factor := _factor(steps[name])) < math.inf:
            scale, mask = scale * factor, mask and b.binary("mul", mask, factor)
        else:
            return None
    query = with_heads(b, product["x"], heads, rank=4)
    if query is None:
        return None
    return SpelledOut(query, keys if are_keys_transposed else b.swapped(keys), values, mask, scale)


def _keeps_heads(total: Op, term: Value, scores: Value) -> bool:
    """Whether a sum has the same matrices as these scores, and its term adds no matrix, row or column."""
    before = total["y" if total["x"] is term else "x"]
    if before.rank < 2 or total.output.rank > 4:
        return False
    sizes = zip(before.shape[-2:], total.output.shape[-2:], strict=True)
    is_stretched = any(old == 1 and new != 1 for old, new in sizes)
    return not is_stretched and batch_and_heads(before) == batch_and_heads(total.output) == batch_and_heads(scores)


def _factor(scaling: Op) -> float:
    number = next(number for value in scaling.operands() if (number := scalar(value)) is not None)
    return number if scaling.kind == "mul" or not number else 1 / number


def batch_and_heads(value: Value) -> tuple[Dim, Dim]:
    batch, heads, _, _ = (1, 1, 1, 1, *value.shape)[-4:]
    return batch, heads


def _takes_heads_in_order(matmul: Op, batch: Dim, heads: int) -> bool:
    """Whether each of its matrices holds one head, or the same number of neighbouring ones."""
    own_batch, count = batch_and_heads(matmul["x"])
    if not all(2 <= operand.rank <= 4 for operand in matmul.operands()) or own_batch != batch or not count:
        return False
    return heads % count == 0 and batch_and_heads(matmul["y"]) in ((batch, count), (batch, 1))


def with_heads(b: Rewriter, x: Value, heads: Dim, rank: int) -> Value | None:
    """The same vectors, in this many matrices for each example."""
    batch, count = batch_and_heads(x)
    if count == heads:
        return b.with_rank(x, rank)
    if not count or not heads:
        return None
    shape = (batch, heads, x.shape[-2] * count // heads, x.shape[-1])[-rank:]
    return b.reshape(x, shape) if is_pinned(shape) else None
