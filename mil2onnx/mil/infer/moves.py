"""Shapes of the ops that rearrange, cut, join and gather."""

import functools

from ..ir import Op
from ..limits import MAX_DIMENSION
from ..ops import kinds_with
from ..sizes import (
    Dim,
    Outline,
    Shape,
    Symbol,
    high,
    known,
    low,
    maximum,
    minimum,
    position,
    product,
    remaining_factor,
    total,
    unknown,
    with_symbols,
)
from ..traits import Trait
from .rules import (
    agreed,
    axes_of,
    axis_of,
    broadcast,
    divided,
    infers,
    integers,
    listed,
    need,
    ranked,
    replaced,
    same,
    show,
)


@infers("identity", "reverse_sequence", "update_cache")
def unchanged(op: Op) -> Shape:
    return op["x"].shape


@infers("reverse")
def reverse(op: Op) -> Shape:
    axes_of(op.settings["axes"], op["x"].rank)
    return op["x"].shape


@infers("shape")
def shape_of(op: Op) -> Shape:
    return (op["x"].rank,)


@infers("reshape")
def reshape(op: Op) -> Shape | None:
    x, given = op["x"].shape, listed(op["shape"])
    count = product(x)
    if given is None or (count == 0 and 0 in given):
        return None
    need(given.count(-1) <= 1 and all((size or 0) >= -1 for size in given), f"has the shape {show(given)}")
    inherited = ((1,) * len(given) + x)[len(x) :]
    sizes = [_reshaped_size(x, given, size, own) for size, own in zip(given, inherited, strict=True)]
    if op.outputs and op.output.rank == len(sizes):
        declared = zip(given, sizes, op.output.outline, strict=True)
        sizes = [number if size is None and isinstance(entry, Symbol) else size for entry, size, number in declared]
    others = [size for size in sizes if size is not None]
    if isinstance(count, int) and (rest := product(others)) and None not in map(known, given):
        need(count % rest == 0 if -1 in given else count == rest, f"cannot turn {show(x)} into {show(given)}")
    if sizes.count(None) != 1 or (-1 not in given and any(low(size) <= 0 for size in others)):
        return with_symbols(sizes)
    return tuple(remaining_factor(x, others) if size is None else size for size in sizes)


def _reshaped_size(x: Shape, given: Shape, entry: Dim, own: Dim) -> Dim | None:
    """A 0 copies the input's `own` size, with both shapes aligned at the right. For an empty input it may mean 0."""
    if entry == 0:
        return own
    is_zero_only_if_empty = entry in x and 0 not in given and all(low(size) >= 0 for size in given)
    return entry if low(entry) > 0 or entry == own or is_zero_only_if_empty else None


@infers("reshape_like")
def reshape_like(op: Op) -> Shape | None:
    parts = [op.many(name) for name in ("ref_tensors", "begins", "ends", "end_masks")]
    need(len({len(part) for part in parts}) == 1, "needs a begin, an end and an end mask for each reference")
    sizes: list[Dim] = []
    for reference, begin, end, mask in zip(*parts, strict=True):
        first, last = integers(begin), integers(end)
        if not (first and last and mask.constant):
            return None
        sizes += reference.shape[first[0] : None if mask.constant.array().any() else last[0]]
    return tuple(sizes)


@infers("expand_dims")
def expand_dims(op: Op) -> Shape:
    rank = op["x"].rank + len(op.settings["axes"])
    axes, sizes = set(axes_of(op.settings["axes"], rank)), iter(op["x"].shape)
    need(len(axes) == len(op.settings["axes"]), "repeats an axis")
    return tuple(1 if axis in axes else next(sizes) for axis in range(rank))


@infers("squeeze")
def squeeze(op: Op) -> Shape:
    x = op["x"].shape
    axes = axes_of(op.settings["axes"], len(x))
    shape = tuple(size for axis, size in enumerate(x) if axis not in axes or known(size) not in (1, None))
    # Whether an unknown size goes was settled when the result was declared.
    kept = tuple(size for axis, size in enumerate(x) if axis not in axes or size != 1)
    return kept if op.outputs and op.output.rank == len(kept) else shape


@infers("flatten2d")
def flatten2d(op: Op) -> Shape:
    x, axis = op["x"].shape, op.settings["axis"]
    return (product(x[:axis]), product(x[axis:]))


@infers("transpose")
def transpose(op: Op) -> Shape:
    x, perm = op["x"].shape, op.settings["perm"]
    axes = axes_of(perm, len(x))
    need(sorted(axes) == list(range(len(x))), f"has the perm {list(perm)} for a tensor of rank {len(x)}")
    return tuple(x[axis] for axis in axes)


def _per_axis(op: Op, parameter: str) -> Shape:
    rank = op["x"].rank
    given = listed(op[parameter])
    if given is None:
        return tuple(unknown(-MAX_DIMENSION) for _ in range(rank))
    need(len(given) >= rank, f"needs {rank} values for '{parameter}', not {len(given)}")
    return given[:rank]


@infers("slice_by_index")
def slice_by_index(op: Op) -> Shape:
    x, begin, end = op["x"].shape, _per_axis(op, "begin"), _per_axis(op, "end")
    strides = op.settings["stride"] or (1,) * len(x)
    masks = [op.settings[name] or (False,) * len(x) for name in ("begin_mask", "end_mask", "squeeze_mask")]
    need(all(strides) and min(map(len, (strides, *masks))) >= len(x), "needs a stride and masks for every axis")
    sizes: list[Dim] = []
    for size, start, stop, stride, from_first, to_last, squeezed in zip(x, begin, end, strides, *masks, strict=False):
        if not squeezed:
            sizes.append(_slice_length(size, None if from_first else start, None if to_last else stop, stride))
    return tuple(sizes)


def _slice_length(size: Dim, start: Dim | None, stop: Dim | None, stride: int) -> Dim:
    if stride < 0:  # the same positions, counted from the other end
        start, stop = (None if bound is None else -1 - bound for bound in (start, stop))
    first = 0 if start is None else position(start, size)
    last = size if stop is None else position(stop, size)
    distance = last if first == 0 else maximum(last - first, 0)
    return -(-distance // abs(stride))


@infers("slice_update")
def slice_update(op: Op) -> Shape:
    slice_by_index(op)
    return op["x"].shape


@infers("slice_by_size")
def slice_by_size(op: Op) -> Shape:
    sizes: list[Dim] = []
    for size, start, count in zip(op["x"].shape, _per_axis(op, "begin"), _per_axis(op, "size"), strict=True):
        rest = _slice_length(size, start, None, 1)
        if high(count) < 0:
            sizes.append(rest)
        else:
            sizes.append(minimum(count, rest) if low(count) >= 0 else unknown(0, high(rest)))
    return tuple(sizes)


@infers("sliding_windows")
def sliding_windows(op: Op) -> Shape:
    x, size, stride = op["x"].shape, op.settings["size"], op.settings["stride"]
    length = x[axis := axis_of(op.settings["axis"], len(x))]
    need(
        size > 0 and stride > 0 and (isinstance(length, Symbol) or size <= length),
        f"cannot take windows of {size} by {stride}",
    )
    return replaced(x, axis, (length - size) // stride + 1, size)


@infers("concat")
def concat(op: Op) -> Shape:
    shapes = [value.shape or (1,) for value in op.many("values")]
    need(len(set(map(len, shapes))) == 1, "needs operands of one rank")
    axis = axis_of(op.settings["axis"], len(shapes[0]))
    others = functools.reduce(agreed, [replaced(shape, axis, 0) for shape in shapes])
    return replaced(others, axis, total(shape[axis] for shape in shapes))


@infers("stack")
def stack(op: Op) -> Shape:
    shape = functools.reduce(agreed, [value.shape for value in op.many("values")])
    axis = axis_of(op.settings["axis"], len(shape) + 1)
    return (*shape[:axis], len(op.many("values")), *shape[axis:])


@infers("split")
def split(op: Op) -> list[Shape]:
    x, sizes, count = op["x"].shape, op.settings.get("split_sizes"), op.settings["num_splits"]
    axis = axis_of(op.settings["axis"], len(x))
    if sizes is None:
        need(count is not None, "needs num_splits or split_sizes")
        need(count == len(op.outputs) or not op.outputs, f"has {count} results, but declares {len(op.outputs)}")
        sizes = [divided(x[axis], count)] * count
    same(x[axis], total(sizes), "the size of the axis and the sum of the parts")
    return [replaced(x, axis, size) for size in sizes]


@infers("tile")
def tile(op: Op) -> Shape | None:
    x, reps = op["x"].shape, listed(op["reps"])
    return None if reps is None or len(reps) != len(x) else tuple(map(product, zip(x, reps, strict=True)))


@infers("pad")
def pad(op: Op) -> Shape:
    x = op["x"].shape
    amounts = listed(op["pad"])
    if amounts is None:
        return with_symbols([None] * len(x))
    need(len(amounts) % 2 == 0 and len(amounts) <= 2 * len(x), f"has {len(amounts)} amounts for rank {len(x)}")
    amounts = (0,) * (2 * len(x) - len(amounts)) + amounts
    return tuple(map(total, zip(x, amounts[::2], amounts[1::2], strict=True)))


@infers("depth_to_space", "pixel_shuffle")
def depth_to_space(op: Op) -> Shape:
    (n, c, h, w), (b,) = ranked(op, "x", 4, 4), op.settings.values()
    return (n, divided(divided(c, b), b), product((h, b)), product((w, b)))


@infers("space_to_depth", "pixel_unshuffle")
def space_to_depth(op: Op) -> Shape:
    (n, c, h, w), (b,) = ranked(op, "x", 4, 4), op.settings.values()
    return (n, product((c, b, b)), divided(h, b), divided(w, b))


@infers("space_to_batch", "batch_to_space")
def between_space_and_batch(op: Op) -> Shape | None:
    x, blocks = op["x"].shape, op.settings["block_shape"]
    amounts = op.settings.get("paddings") or op.settings.get("crops") or ()
    if len(x) != 2 + len(blocks) or len(amounts) != 2 * len(blocks):
        return None
    axes = list(zip(x[2:], blocks, amounts[::2], amounts[1::2], strict=True))
    if op.kind == "space_to_batch":
        return (product((x[0], *blocks)), x[1], *(divided(total((n, *pair)), block) for n, block, *pair in axes))
    batch = functools.reduce(divided, blocks, x[0])
    return (batch, x[1], *(total((product((n, block)), -before, -after)) for n, block, before, after in axes))


@infers("gather")
def gather(op: Op) -> Shape:
    x, indices, batch = op["x"].shape, op["indices"].shape, op.settings["batch_dims"]
    axis = axis_of(op.settings["axis"], len(x))
    need(0 <= batch <= min(axis, len(indices)), f"cannot have {batch} batch_dims")
    return replaced(x, axis, *indices[batch:])


@infers("gather_along_axis")
def gather_along_axis(op: Op) -> Shape:
    axis_of(op.settings["axis"], op["x"].rank)
    return ranked(op, "indices", op["x"].rank, op["x"].rank)


@infers("gather_nd")
def gather_nd(op: Op) -> Shape | None:
    x, (*picks, depth), batch = op["x"].shape, ranked(op, "indices", 1), op.settings["batch_dims"]
    if isinstance(depth, Symbol):
        return None
    need(0 <= batch <= min(len(x) - depth, len(picks)), f"has {depth} coordinates and {batch} batch_dims")
    return (*picks, *x[batch + depth :])


@infers("rotary")
def rotary(op: Op) -> Shape:
    *leading, width = ranked(op, "x", 1)
    return (*functools.reduce(broadcast, [op["cos"].shape[:-1], op["sin"].shape[:-1]], tuple(leading)), width)


def is_by_position(x: Outline, angles: Outline) -> bool:
    """Whether `rotary` has one row of angles for each position on the last axis but one, and shares it otherwise."""
    return angles[-2:-1] == x[-2:-1] and set(angles[:-2]) <= {1}


@infers("attention")
def attention(op: Op) -> Shape:
    leading = [op[name].shape[:-1] for name in ("query", "mask", "cos", "sin") if name in op.inputs]
    for name in ("past_keys", "past_values") if "past_keys" in op.inputs else ("keys", "values"):
        outer = op[name].shape[:-2]
        leading.append((*outer[-2:-1], 1, 1) if "past_keys" in op.inputs else (*outer, 1))
    return (*functools.reduce(broadcast, leading), op["values"].shape[-1])


@infers("fused_attention")
def fused_attention(op: Op) -> Shape:
    return (*op["query"].shape[:-1], op["values"].shape[-1])


@infers("cached_attention")
def cached_attention(op: Op) -> list[Shape]:
    cache = op["past_keys"].shape
    grown = with_symbols(op["past_keys"].outline)
    return [(*op.many("parts")[0].shape[:2], product([op.settings["heads"], cache[-1]])), grown, grown]


@infers("embedding")
def embedding(op: Op) -> Shape:
    return (*op["indices"].shape, *op["x"].shape[1:])


@infers(*kinds_with(Trait.SCATTERS))
def scatter(op: Op) -> Shape:
    axis_of(op.settings.get("axis", 0), op["data"].rank)
    return op["data"].shape
