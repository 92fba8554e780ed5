"""Attends only to the positions of a KV cache up to the last one that the mask leaves visible.

A model with fixed shapes reads its whole cache, and masks what is still empty. Whether the mask hides a position
depends on its score, and a NaN shows through any mask. So on each call a layer takes the norms of its queries, keys and
values, and skips the end of the cache only if they prove that this changes nothing. A prefill gains most.
"""

import math
from dataclasses import dataclass

from ...mil.ir import Function, Op, Value
from ...mil.sizes import low
from ...mil.trace import operand_orders, scalar
from ...options import Options
from ..core.axes import axes_of
from ..core.driver import Rewriter, Rules
from ..core.patterns import MatrixProduct, product_orders
from .narrowing import Along, Prefix, before_views, narrowed

rules = Rules(revisit=False)

_SHORTEST_CACHE = 256  # positions. Up to here, fixed shapes are worth more than what is saved
HIDDEN = 8192.0  # how far below its row's largest entry a mask must be, to be worth a proof. Exporters use 1e4 and more
_UNDERFLOW = 128.0  # the exponential of a score that is this far below the largest is zero in fp32
_ROUNDING = 1 / 64  # of a norm, a product or a sum: far more than fp32 loses


def run(function: Function, options: Options) -> None:
    # On a GPU, a size that depends on data makes every layer wait for the device.
    if options.precision == "fp32":
        rules.apply(function, options)


@dataclass(frozen=True)
class _Cache:
    """A layer's keys or values: those of a state, with the new ones put in."""

    old: Along
    updates: tuple[Op, ...]


@dataclass(frozen=True)
class _Scores:
    """scale * queries keys'"""

    queries: Along  # their width
    keys: _Cache
    scale: float


def _cache(b: Rewriter, operand: Along) -> _Cache | None:
    value, axis = before_views(b, operand)
    updates = []
    while (put := b.local(value, "update_cache")) is not None and put.settings["axis"] == axis:
        updates.append(put)
        value = put["x"]
    return _Cache(Along(value, axis), tuple(updates)) if updates else None


def _summed(product: MatrixProduct) -> tuple[Along, Along]:
    """Each operand's axis that the product sums over."""
    x, y = product.x, product.y
    return Along(x, x.rank - (2 if product.transpose_x else 1)), Along(y, y.rank - (1 if product.transpose_y else 2))


def _unscaled(b: Rewriter, scores: Along) -> tuple[Along, float]:
    """What the scores are before any constant factors, and the size of those."""
    scale = 1.0
    while True:
        scores = before_views(b, scores)
        op = b.local(scores.value, "mul", "real_div")
        orders = operand_orders(op) if op else ()
        found = [(x, abs(number)) for x, y in orders if y.rank <= x.rank and (number := scalar(y))]
        if op is None or not found:
            return scores, scale
        x, number = found[0]
        scores = Along(x, scores.axis)
        scale *= number if op.kind == "mul" else 1 / number


def _scores(b: Rewriter, scaled: Value) -> _Scores | None:
    (value, axis), scale = _unscaled(b, Along(scaled, scaled.rank - 1))
    matmul = b.local(value, "matmul")
    for product in product_orders(matmul) if matmul else ():
        queries, _ = _summed(product)
        has_keys_on_the_axis = axis == value.rank - (2 if product.is_transposed else 1)
        keys = _cache(b, Along(product.y, product.y.rank - (2 if product.transpose_y else 1)))
        if has_keys_on_the_axis and keys and _has_elements(queries.value):
            return _Scores(queries, keys, scale)
    return None


def _has_elements(value: Value) -> bool:
    return all(low(size) > 0 for size in value.shape)


@rules("matmul")
def attend_to_visible(b: Rewriter, op: Op) -> Value | None:
    """softmax(q K' + mask) V  ->  softmax(q K[:n]' + mask[:n]) V[:n]"""
    for product in product_orders(op):
        weights, cached = _summed(product)
        values = _cache(b, cached)
        prefix = values and _prefix(b, before_views(b, weights), values)
        if prefix:
            x, y = (narrowed(b, *operand, prefix) for operand in (weights, cached))
            return b.again(op, x=y, y=x) if product.is_transposed else b.again(op, x=x, y=y)
    return None


def _prefix(b: Rewriter, weights: Along, values: _Cache) -> Prefix | None:
    softmax, length = b.sole(weights.value, "softmax"), weights.value.outline[weights.axis]
    if softmax is None or axes_of(softmax) != (weights.axis,) or length is None or length < _SHORTEST_CACHE:
        return None
    masked, axis = before_views(b, Along(softmax["x"], weights.axis))
    total = b.local(masked, "add")
    if total is None or axis != masked.rank - 1:
        return None
    for scaled, mask in operand_orders(total):
        fits = scaled.shape[-1:] == mask.shape[-1:] == (length,) and mask.constant is None and _has_elements(mask)
        if fits and (scores := _scores(b, scaled)) is not None:
            written = tuple(dict.fromkeys(put["positions"] for put in scores.keys.updates + values.updates))
            count = _proven_count(b, _candidate(b, mask, written, length), scores, values, length)
            return Prefix(count, frozenset(written), softmax)
    return None


@dataclass(frozen=True)
class _Candidate:
    """What the mask suggests, which is computed once for all the layers that share it."""

    count: Value  # of the positions up to the last that is visible or written
    depth: Value  # how far a later position's score may exceed the visible ones, and still get no weight
    measured: Prefix  # the whole cache. One position if too few are hidden to pay for the norms: then `depth` is 0.


def _candidate(b: Rewriter, mask: Value, written: tuple[Value, ...], length: int) -> _Candidate:
    """In a row that is all masked, every position counts as visible."""
    largest = b.op("reduce_max", x=mask, axes=[-1], keep_dims=True)
    margin = b.binary("add", b.binary("mul", b.op("abs", x=largest), _ROUNDING), _UNDERFLOW)
    depths = b.binary("sub", b.binary("sub", largest, margin), mask)
    is_hidden = b.binary("greater", depths, HIDDEN)
    depth = b.op("reduce_min", x=b.op("select", cond=is_hidden, a=depths, b=math.inf))

    counts = b.op("select", cond=is_hidden, a=1, b=b.op("range_1d", start=1, end=length + 1, step=1))
    ends = [b.reshape(b.op("reduce_max", x=counts), (1,)), *(b.binary("add", positions, 1) for positions in written)]
    count = b.op("reduce_max", x=b.op("concat", values=ends, axis=0), axes=[0], keep_dims=True)

    pays = b.binary("less", count, length // 2)
    measured = Prefix(b.op("select", cond=pays, a=length, b=1), frozenset())
    return _Candidate(count, b.op("select", cond=pays, a=depth, b=0.0), measured)


def _proven_count(b: Rewriter, candidate: _Candidate, scores: _Scores, values: _Cache, length: int) -> Value:
    """The candidate's count, or else the whole length. A NaN or an infinity among the norms fails the comparison."""
    queries, width = scores.queries
    longest_query = b.op("reduce_max", x=b.op("reduce_l2_norm", x=queries, axes=[width]))
    keys = b.op("reduce_l2_norm", x=narrowed(b, *scores.keys.old, candidate.measured))
    for put in scores.keys.updates:
        keys = b.binary("add", keys, b.op("reduce_l2_norm", x=put["entries"]))
    # No score is larger than the product of the norms. The 1 makes up for squares that underflow.
    largest = b.binary("mul", b.binary("add", longest_query, 1.0), b.binary("add", keys, 1.0))
    spread = b.binary("mul", largest, 2 * (1 + _ROUNDING) * scores.scale)
    # A weight of zero leaves a NaN or an infinity among the values a NaN.
    total = b.op("reduce_sum", x=narrowed(b, *values.old, candidate.measured))
    is_proven = b.binary("less", b.binary("add", spread, b.binary("sub", total, total)), candidate.depth)
    return b.op("select", cond=is_proven, a=candidate.count, b=length)
