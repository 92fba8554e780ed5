"""Attends only to the positions of a KV cache up to the last one that the mask leaves visible.

A model with fixed shapes reads its whole cache, and masks what is still empty. Whether the mask hides a position
depends on its score, and a NaN shows through any mask. So on each call a layer takes the norms of its queries, keys and
values, and skips the end of the cache only if they prove that this changes nothing. A prefill gains most.
"""

import math
from dataclasses import dataclass, replace

from ...mil.ir import Value
from ...mil.sizes import low, unknown
from ..caches.narrowing import first_positions
from ..core.driver import Rewriter
from .operands import Entries, Operands

_SHORTEST_CACHE = 256  # positions. Up to here, fixed shapes are worth more than what is saved
HIDDEN = 8192.0  # how far below its row's largest entry a mask must be, to be worth a proof. Exporters use 1e4 and more
_UNDERFLOW = 128.0  # the exponential of a score that is this far below the largest is zero in fp32
_ROUNDING = 1 / 64  # of a norm, a product or a sum: far more than fp32 loses


def filled_part(b: Rewriter, whole: Operands) -> Operands | None:
    """softmax(q K' + mask) V  ->  softmax(q K[:n]' + mask[:n]) V[:n]"""
    keys, values, mask = whole.keys, whole.values, whole.mask
    # On a GPU, a size that depends on data makes every layer wait for the device.
    if b.options.precision != "fp32" or mask is None or mask.constant is not None or not mask.rank:
        return None
    length = mask.shape[-1]
    if not length or length < _SHORTEST_CACHE or any(low(size) <= 0 for size in (*whole.query.shape, *mask.shape)):
        return None
    if not all(
        x.past and x.positions and x.past.tensor.is_static and x.past.shape[-2] == length for x in (keys, values)
    ):
        return None
    written = tuple(dict.fromkeys(x.positions for x in (keys, values) if x.positions))
    count = _proven_count(b, _candidate(b, mask, written, length), whole, length)
    count.entries = (unknown(1, length),)
    keys, values = (replace(x, past=_past(b, x, count)) for x in (keys, values))
    return replace(whole, keys=keys, values=values, mask=first_positions(b, mask, mask.rank - 1, count))


def _past(b: Rewriter, entries: Entries, count: Value) -> Value:
    assert entries.past is not None
    return first_positions(b, entries.past, entries.past.rank - 2, count)


@dataclass(frozen=True)
class _Candidate:
    """What the mask suggests, which is computed once for all the layers that share it."""

    count: Value  # of the positions up to the last that is visible or written
    depth: Value  # how far a later position's score may exceed the visible ones, and still get no weight
    measured: Value  # the whole length. One position if too few are hidden to pay for the norms: then `depth` is 0.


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
    measured = b.op("select", cond=pays, a=length, b=1)
    return _Candidate(count, b.op("select", cond=pays, a=depth, b=0.0), measured)


def _proven_count(b: Rewriter, candidate: _Candidate, whole: Operands, length: int) -> Value:
    """The candidate's count, or else the whole length. A NaN or an infinity among the norms fails the comparison."""
    longest_query = b.op("reduce_max", x=b.op("reduce_l2_norm", x=whole.query, axes=[whole.query.rank - 1]))
    old_keys = b.op("reduce_l2_norm", x=_past(b, whole.keys, candidate.measured))
    keys = b.binary("add", old_keys, b.op("reduce_l2_norm", x=whole.keys.new))
    # No score is larger than the product of the norms. The 1 makes up for squares that underflow.
    largest = b.binary("mul", b.binary("add", longest_query, 1.0), b.binary("add", keys, 1.0))
    spread = b.binary("mul", largest, 2 * (1 + _ROUNDING) * whole.scale)
    # A weight of zero leaves a NaN or an infinity among the values a NaN.
    total = b.op("reduce_sum", x=_past(b, whole.values, candidate.measured))
    is_proven = b.binary("less", b.binary("add", spread, b.binary("sub", total, total)), candidate.depth)
    return b.op("select", cond=is_proven, a=candidate.count, b=length)
