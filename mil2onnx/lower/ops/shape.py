"""Ops that move elements without computing: reshaping, joining, splitting and padding."""

from typing import Any

from ...mil.ir import Op, Value
from ...mil.types import IOS17
from ..graph import Graph, Tensor
from ..helpers.sizes import Size, all_static, arange, entries, integers, product, shape_of, size_of, sizes_of, vector
from ..helpers.slicing import Cut, block_indices, cuts_of, run_end, sliced, squeezed_axes
from ..helpers.views import along, cropped, flipped, normalized, padded, reshaped, transposed, unsqueezed
from ..registry import lowers


@lowers("identity")
def identity(g: Graph, x: Tensor) -> Tensor:
    return x


@lowers("shape")
def shape(g: Graph, x: Tensor) -> Tensor:
    return g.Shape(x) if None in x.sizes else g.const(x.sizes, "int32")


def _to_declared(g: Graph, op: Op, x: Tensor) -> Tensor | None:
    """A reshape with a constant operand, where the declared result leaves at most one size open."""
    declared = op.output.outline
    if (known := all_static(declared)) is not None:
        return reshaped(g, x, known)
    if declared.count(None) == 1 and 0 not in declared:
        return g.Reshape(x, [-1 if size is None else size for size in declared])
    return None


def _is_measured(value: Value, depth: int = 8) -> bool:
    """Whether a zero among these integers can only be the size of an empty tensor, and so is meant as it stands."""
    if value.constant is not None:
        return bool(value.constant.array().all())
    op = value.op
    if op is None or depth == 0:
        return False
    if op.kind in ("cast", "expand_dims", "gather", "slice_by_index", "slice_by_size", "squeeze"):
        return _is_measured(op["x"], depth - 1)
    if op.kind in ("concat", "mul", "stack"):
        return all(_is_measured(operand, depth - 1) for operand in op.operands())
    return op.kind == "shape"


@lowers("reshape")
def reshape(g: Graph, op: Op, x: Tensor, shape: Tensor) -> Tensor:
    if (result := _to_declared(g, op, x)) is not None:
        return result
    rank, wanted = op.output.rank, g.cast(shape, "int64")
    if _is_measured(op["shape"]):
        return g.Reshape(x, wanted, allowzero=1)
    if rank == x.rank or op.opset < IOS17:
        return g.Reshape(x, wanted)
    # A zero copies the size at the same place counted from the end, where ONNX counts from the front.
    copied = vector(g, [size_of(g, x, axis) if axis >= -x.rank else 1 for axis in range(-rank, 0)])
    return g.Reshape(x, g.Where(g.Equal(wanted, 0), copied, wanted), allowzero=1)


@lowers("reshape_like")
def reshape_like(
    g: Graph,
    op: Op,
    x: Tensor,
    ref_tensors: tuple[Tensor, ...],
    begins: tuple[Tensor, ...],
    ends: tuple[Tensor, ...],
    end_masks: tuple[Tensor, ...],
) -> Tensor:
    sizes: list[Size] = []
    for reference, *bounds in zip(ref_tensors, begins, ends, end_masks, strict=True):
        begin, end, to_the_end = (entry for bound in bounds for entry in integers(bound) or ())
        sizes += sizes_of(g, reference, range(reference.rank)[begin : None if to_the_end else end])
    return reshaped(g, x, sizes)


@lowers("expand_dims")
def expand_dims(g: Graph, op: Op, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return unsqueezed(g, x, normalized(axes, op.output.rank))


@lowers("squeeze")
def squeeze(g: Graph, op: Op, x: Tensor, axes: tuple[int, ...] | None) -> Tensor:
    if op.output.rank == x.rank:
        return x
    # A listed axis whose size is not 1 stays. The declared rank tells whether the unknown ones count as 1.
    listed = normalized(axes, x.rank)
    ones = [axis for axis in listed if x.sizes[axis] == 1]
    if x.rank - len(ones) != op.output.rank:
        ones = [axis for axis in listed if x.sizes[axis] in (1, None)]
    return g.Squeeze(x, ones)


@lowers("flatten2d")
def flatten2d(g: Graph, x: Tensor, axis: int) -> Tensor:
    return g.Flatten(x, axis=len(x.sizes[:axis]))


@lowers("transpose")
def transpose(g: Graph, x: Tensor, perm: tuple[int, ...]) -> Tensor:
    return transposed(g, x, perm)


@lowers("reverse")
def reverse(g: Graph, x: Tensor, axes: tuple[int, ...] | None) -> Tensor:
    return flipped(g, x, normalized(axes, x.rank))


@lowers("reverse_sequence")
def reverse_sequence(g: Graph, x: Tensor, lengths: Tensor, seq_axis: int, batch_axis: int) -> Tensor:
    # ONNX's ReverseSequence takes only the first two axes, and zeroes a sequence of length 0 in some releases.
    steps = along(g, arange(g, size_of(g, x, seq_axis)), seq_axis, x.rank)
    last = g.Sub(along(g, g.cast(lengths, "int64"), batch_axis, x.rank), 1)
    sources = g.Where(g.Greater(steps, last), steps, g.Sub(last, steps))
    return g.GatherElements(x, g.Expand(sources, shape_of(g, x)), axis=seq_axis % x.rank)


@lowers("concat")
def concat(g: Graph, op: Op, values: tuple[Tensor, ...], axis: int, interleave: bool) -> Tensor:
    if values[0].rank == 0:
        return stack(g, values, 0)
    if len(values) == 1:
        return values[0]
    axis %= values[0].rank
    if not interleave:
        return g.Concat(*values, axis=axis)
    sizes = sizes_of(g, values[0])
    sizes[axis] *= len(values)
    return reshaped(g, stack(g, values, axis + 1), sizes)


@lowers("stack")
def stack(g: Graph, values: tuple[Tensor, ...], axis: int) -> Tensor:
    axis %= values[0].rank + 1
    parts = [unsqueezed(g, value, [axis]) for value in values]
    return g.Concat(*parts, axis=axis) if len(parts) > 1 else parts[0]


@lowers("split")
def split(
    g: Graph, op: Op, x: Tensor, num_splits: int | None, split_sizes: tuple[int, ...] | None, axis: int
) -> list[Tensor]:
    count = len(op.outputs)
    if count == 1:
        return [x]
    sizes = split_sizes or all_static(output.outline[axis] for output in op.outputs)
    return g.node("Split", [x, sizes], [x.dtype] * count, axis=axis % x.rank, num_outputs=None if sizes else count)


@lowers("tile")
def tile(g: Graph, x: Tensor, reps: Tensor) -> Tensor:
    counts = integers(reps)
    if counts is not None and all(count == 1 for count in counts):
        return x
    if counts is not None and all(1 in pair for pair in zip(counts, x.sizes, strict=True)):
        return g.Expand(x, counts)
    return g.Tile(x, g.cast(reps, "int64"))


@lowers("pad")
def pad(g: Graph, op: Op, x: Tensor, pad: Tensor, mode: str, constant_val: float) -> Tensor:
    mode = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}[mode]
    amounts = entries(g, op["pad"])
    if mode == "constant" or all(amount == 0 for amount in amounts):
        return padded(g, x, amounts[::2], amounts[1::2], constant_val)
    rest = [0] * (x.rank - len(amounts) // 2)
    return g.Pad(x, vector(g, [*rest, *amounts[::2], *rest, *amounts[1::2]]), mode=mode)


@lowers("sliding_windows")
def sliding_windows(g: Graph, x: Tensor, axis: int, size: int, stride: int) -> Tensor:
    count = (size_of(g, x, axis) - size) // stride + 1
    starts = g.Mul(unsqueezed(g, arange(g, count), [1]), stride)
    return g.Gather(x, g.Add(starts, arange(g, size)), axis=axis % x.rank)


@lowers("depth_to_space")
def depth_to_space(g: Graph, x: Tensor, block_size: int) -> Tensor:
    return g.DepthToSpace(x, blocksize=block_size, mode="DCR")


@lowers("space_to_depth")
def space_to_depth(g: Graph, x: Tensor, block_size: int) -> Tensor:
    return g.SpaceToDepth(x, blocksize=block_size)


@lowers("pixel_shuffle")
def pixel_shuffle(g: Graph, x: Tensor, upscale_factor: int) -> Tensor:
    return g.DepthToSpace(x, blocksize=upscale_factor, mode="CRD")


@lowers("pixel_unshuffle")
def pixel_unshuffle(g: Graph, x: Tensor, downscale_factor: int) -> Tensor:
    factor = downscale_factor
    batch, channels, height, width = sizes_of(g, x)
    height, width = height // factor, width // factor
    blocks = transposed(g, reshaped(g, x, [batch, channels, height, factor, width, factor]), [0, 1, 3, 5, 2, 4])
    return reshaped(g, blocks, [batch, channels * factor**2, height, width])


@lowers("space_to_batch")
def space_to_batch(g: Graph, x: Tensor, block_shape: tuple[int, ...], paddings: tuple[int, ...]) -> Tensor:
    x = padded(g, x, paddings[::2], paddings[1::2])
    (rows, columns), (batch, channels, height, width) = block_shape, sizes_of(g, x)
    height, width = height // rows, width // columns
    blocks = transposed(g, reshaped(g, x, [batch, channels, height, rows, width, columns]), [3, 5, 0, 1, 2, 4])
    return reshaped(g, blocks, [batch * product(block_shape), channels, height, width])


@lowers("batch_to_space")
def batch_to_space(g: Graph, x: Tensor, block_shape: tuple[int, ...], crops: tuple[int, ...]) -> Tensor:
    (rows, columns), (batch, channels, height, width) = block_shape, sizes_of(g, x)
    batch //= product(block_shape)
    blocks = transposed(g, reshaped(g, x, [rows, columns, batch, channels, height, width]), [2, 3, 4, 0, 5, 1])
    return cropped(g, reshaped(g, blocks, [batch, channels, height * rows, width * columns]), crops, [2, 3])


@lowers("slice_by_index")
def slice_by_index(g: Graph, op: Op, x: Tensor, **_: Any) -> Tensor:
    result = sliced(g, x, cuts_of(g, op))
    squeezed = squeezed_axes(op)
    return g.Squeeze(result, squeezed) if squeezed else result


@lowers("slice_by_size")
def slice_by_size(g: Graph, op: Op, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    runs = zip(entries(g, op["begin"], x.rank), entries(g, op["size"], x.rank), strict=True)
    return sliced(g, x, [Cut(axis, start, run_end(g, start, length)) for axis, (start, length) in enumerate(runs)])


@lowers("slice_update")
def slice_update(g: Graph, op: Op, x: Tensor, update: Tensor, **_: Any) -> Tensor:
    cuts = cuts_of(g, op)
    update = unsqueezed(g, update, squeezed_axes(op))
    partial = [
        cut
        for cut, size, new in zip(cuts, x.sizes, update.sizes, strict=True)
        if not (cut.is_whole(size) or (cut.step > 0 and size is not None and size == new))
    ]
    if not partial:
        return reshaped(g, update, sizes_of(g, x))
    last = partial[-1]
    taken = last.taken(x.sizes[last.axis])
    if len(partial) == 1 and last.step == 1 and taken:
        rest = [(0, taken.start), (taken.stop, x.sizes[last.axis])]
        before, after = ([g.Slice(x, [a], [b], [last.axis])] if a != b else [] for a, b in rest)
        return g.Concat(*before, update, *after, axis=last.axis)
    return g.ScatterND(x, block_indices(g, x, cuts[: last.axis + 1]), update)
