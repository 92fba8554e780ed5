"""Attends only to the positions of a cache up to the last one that the mask leaves visible.

A model with fixed shapes reads its whole cache, and masks what is still empty. Those positions get a probability of
exactly zero, unless their scores are thousands above every other.
"""

from ...mil.ir import Function, Op, Value
from ...mil.sizes import Dim, low
from ...mil.traits import Trait
from ...options import Options
from ..core.axes import axes_of, perm_of
from ..core.driver import Rewriter, Rules
from ..core.patterns import operand_orders
from .narrowing import Prefix, kept_axis, narrowed

rules = Rules(revisit=False)

_SHORTEST_CACHE = 256  # positions. Up to here, fixed shapes are worth more than what is saved
HIDDEN = 8192.0  # how far below its row's largest entry a mask must be. Exporters use 1e4 and more
_DEEPEST = 12  # ops between a cache and its scores, or between the probabilities and their product


def run(function: Function, options: Options) -> None:
    # On a GPU, a size that depends on data makes every layer wait for the device.
    if options.precision == "fp32":
        rules.apply(function, options)


def _cache_updates(b: Rewriter, scores: Value, depth: int = _DEEPEST) -> set[Value] | None:
    """If a value is a product with a cache: the positions that were put into that cache."""
    op = scores.op if scores.op and depth and b.local(scores, Trait.ARITHMETIC, Trait.MOVES, "matmul") else None
    if op is None:
        return None
    if op.kind == "matmul":
        updates = [_updates_of(b, op[name], scores.shape[-1]) for name in "xy"]
    else:
        updates = [_cache_updates(b, operand, depth - 1) for operand in op.operands()]
    return next((positions for positions in updates if positions is not None), None)


def _updates_of(b: Rewriter, value: Value, length: Dim) -> set[Value] | None:
    """None unless the value is only cut and rearranged from a state or an input, with an axis of that length."""
    positions = set()
    while (op := b.local(value, Trait.MOVES, "put_rows")) is not None and "x" in op.inputs and length in value.shape:
        if op.kind == "put_rows":
            positions.add(op["positions"])
        value = op["x"]
    is_cache = b.local(value, "read_state") or (value.op is None and value.constant is None)
    return positions if is_cache and length in value.shape else None


def _visible_count(b: Rewriter, mask: Value, length: int) -> Value:
    """In a row that is all masked, or that holds a NaN, every position counts as visible."""
    least = b.binary("sub", b.op("reduce_max", x=mask, axes=[-1], keep_dims=True), HIDDEN)
    counts = b.op(
        "select", cond=b.binary("less", mask, least), a=1, b=b.op("range_1d", start=1, end=length + 1, step=1)
    )
    return b.reshape(b.op("reduce_max", x=counts), (1,))


@rules("softmax")
def softmax_of_visible(b: Rewriter, op: Op) -> Value | None:
    """softmax(scores + mask)  ->  pad(softmax(scores[:n] + mask[:n]))"""
    x, length = op["x"], op["x"].shape[-1] if op["x"].rank else None
    total = b.local(b.unreshaped(x), "add")
    if not total or not length or length < _SHORTEST_CACHE or axes_of(op) != (x.rank - 1,):
        return None
    for scores, mask in operand_orders(total):
        if mask.constant is not None or not scores.shape[-1:] == mask.shape[-1:] == (length,):
            continue
        positions = _cache_updates(b, scores)
        if positions is None or _cache_updates(b, mask) is not None or min(map(low, mask.shape)) < 1:
            continue
        count = _visible_count(b, mask, length)
        for written in sorted(positions, key=lambda value: value.name):
            ends = b.op("concat", values=[b.binary("add", written, 1), count], axis=0)
            count = b.op("reduce_max", x=ends, axes=[0], keep_dims=True)
        visible = narrowed(b, x, -1, Prefix(count, frozenset(positions)))
        padded = b.op("pad_to", x=b.again(op, visible.shape, x=visible), count=count, size=length)
        b.memo[padded] = frozenset(positions)
        return padded
    return None


def _zeros_beyond(b: Rewriter, value: Value, axis: int, depth: int = _DEEPEST) -> Prefix | None:
    """The positions along an axis beyond which a value is probabilities of zero."""
    op = b.local(value, "pad_to", "mul", "transpose", Trait.RESHAPES) if depth else None
    if op is None:
        return None
    if op.kind == "pad_to":
        return Prefix(op["count"], b.memo.get(value, frozenset())) if axis == value.rank - 1 else None
    if op.kind == "mul":
        operands = (x for x in op.operands() if x.rank == value.rank and x.shape[axis] == value.shape[axis])
        return next(filter(None, (_zeros_beyond(b, x, axis, depth - 1) for x in operands)), None)
    source_axis = perm_of(op)[axis] if op.kind == "transpose" else kept_axis(op["x"].outline, value.outline, axis)
    return None if source_axis is None else _zeros_beyond(b, op["x"], source_axis, depth - 1)


@rules("matmul")
def product_of_visible(b: Rewriter, op: Op) -> Value | None:
    """pad(p) V  ->  p V[:n]"""
    x, y = op["x"], op["y"]
    if min(x.rank, y.rank) < 2:
        return None
    x_axis = x.rank - (2 if op.settings["transpose_x"] else 1)
    y_axis = y.rank - (1 if op.settings["transpose_y"] else 2)
    prefix = _zeros_beyond(b, x, x_axis) or _zeros_beyond(b, y, y_axis)
    if prefix is None or x.shape[x_axis] != y.shape[y_axis]:
        return None
    return b.again(op, x=narrowed(b, x, x_axis, prefix), y=narrowed(b, y, y_axis, prefix))
