"""Finds a KV cache that takes its new entry through a one-hot mask: cache * (1 - mask) + entry * mask."""

from dataclasses import dataclass

from ...mil.infer.rules import replaced
from ...mil.ir import Op, Value
from ...mil.match import Matcher, Name
from ...mil.trace import producer, scalar, source_of
from ...mil.traits import Trait
from ..core.driver import Rewriter

BLEND = Name("cache") * Name("keep_mask") + Name("entry") * Name("write_mask")


@dataclass(frozen=True)
class Blend:
    cache: Value
    entry: Value  # one position of it
    mask: Value  # a vector
    axis: int


def find_blend(b: Rewriter, total: Op) -> Blend | None:
    for found in Matcher(b, total).matches(BLEND, total.output) if total.output.tensor.is_static else ():
        cache, entry, keep_mask, write_mask = (found[name] for name in ("cache", "entry", "keep_mask", "write_mask"))
        axis = _only_axis(write_mask, cache.rank)
        rest = producer(source_of(keep_mask, Trait.RESHAPES), "sub")
        if axis is None or _only_axis(keep_mask, cache.rank) != axis or rest is None or scalar(rest["x"]) != 1:
            continue
        mask, entry = source_of(write_mask, Trait.RESHAPES), source_of(entry, "tile")
        is_one_position = entry.shape == replaced(cache.shape, axis, 1) and cache.shape == total.output.shape
        if is_one_position and source_of(rest["y"], Trait.RESHAPES) is mask:
            return Blend(cache, entry, b.reshape(mask, (cache.shape[axis],)), axis)
    return None


def _only_axis(mask: Value, rank: int) -> int | None:
    axes = [axis + rank - mask.rank for axis, size in enumerate(mask.shape) if size != 1]
    return axes[0] if len(axes) == 1 and mask.rank <= rank else None


def only_position(b: Rewriter, mask: Value) -> Value:
    """Where the one is. For a mask that is not one-hot, a position past the end, which no op takes."""
    place = b.op("reduce_argmax", x=mask, axis=0, keep_dims=True)
    one_hot = b.op("cast", x=b.binary("equal", _places(b, mask), place), dtype=mask.dtype)
    distance = b.op("reduce_l1_norm", x=b.binary("sub", mask, one_hot), keep_dims=True)
    return b.op("select", cond=b.binary("equal", distance, 0.0), a=place, b=mask.tensor.size)


def changed_positions(b: Rewriter, mask: Value) -> Value:
    """Those where a mask of any values is not zero. There is at least one, as some kernels refuse an empty tensor."""
    is_largest = b.binary("equal", _places(b, mask), b.op("reduce_argmax", x=mask, axis=0, keep_dims=True))
    is_changed = b.binary("logical_or", b.binary("not_equal", mask, 0.0), is_largest)
    return b.reshape(b.op("non_zero", x=is_changed), (None,))


def _places(b: Rewriter, mask: Value) -> Value:
    return b.op("range_1d", start=0, end=mask.tensor.size, step=1)


def blended(b: Rewriter, blend: Blend, old: Value, positions: Value) -> Value:
    """The new entries at these positions, from the `old` ones there."""
    weights = b.op("gather", x=blend.mask, indices=positions)
    weights = b.reshape(weights, replaced((1,) * old.rank, blend.axis, positions.shape[0]))
    kept = b.binary("mul", old, b.op("sub", x=1.0, y=weights))
    return b.binary("add", kept, b.binary("mul", blend.entry, weights))
