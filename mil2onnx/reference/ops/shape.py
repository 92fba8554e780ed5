"""Ops that move elements without changing them."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...errors import InvalidModelError, RunError
from ...mil.ir import Op
from ...mil.types import IOS17, Array
from ..interpreter import Machine
from ..registry import evaluates
from ..values import along, expect_shape, integers
from ..windows import padded
from .reduction import Axes, axis_tuple

Mask = tuple[bool, ...] | None


@evaluates("identity")
def identity(x: Array) -> Array:
    return x


@evaluates("shape")
def shape_of(x: Array) -> Array:
    return np.array(x.shape, np.int64)


@evaluates("reshape")
def reshape(op: Op, x: Array, shape: Array) -> Array:
    sizes = integers(shape)
    if x.size == 0 and -1 not in sizes and op.output.tensor.admits(tuple(sizes)) and 0 in sizes:
        return x.reshape(sizes)  # a computed shape of an empty tensor means its zeros
    if 0 in sizes and op.opset < IOS17 and len(sizes) != x.ndim:
        raise RunError(f"has a 0 in the shape {sizes}, which before ios17 needs an input of the same rank")
    # A 0 copies the input's size, with both shapes aligned at the right.
    inherited = ((1,) * len(sizes) + x.shape)[x.ndim :]
    return x.reshape([size or own for size, own in zip(sizes, inherited, strict=True)])


@evaluates("reshape_like")
def reshape_like(
    x: Array,
    ref_tensors: tuple[Array, ...],
    begins: tuple[Array, ...],
    ends: tuple[Array, ...],
    end_masks: tuple[Array, ...],
) -> Array:
    sizes: list[int] = []
    for reference, begin, end, to_the_end in zip(ref_tensors, begins, ends, end_masks, strict=True):
        sizes += reference.shape[begin.item() : None if to_the_end else end.item()]
    return x.reshape(sizes)


@evaluates("expand_dims")
def expand_dims(x: Array, axes: Axes) -> Array:
    return np.expand_dims(x, axes)


@evaluates("squeeze")
def squeeze(op: Op, x: Array, axes: Axes | None) -> Array:
    # As in PyTorch, an axis of another size is left alone.
    chosen = [axis for axis in axis_tuple(axes, x.ndim) if x.ndim and x.shape[axis] == 1]
    if x.ndim - len(chosen) < op.output.rank:  # the result's rank was fixed without counting on an unknown size
        chosen = [axis for axis in chosen if op["x"].outline[axis] is not None]
    return x.squeeze(tuple(chosen))


@evaluates("flatten2d")
def flatten2d(x: Array, axis: int) -> Array:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@evaluates("transpose")
def transpose(x: Array, perm: Axes) -> Array:
    return x.transpose(perm)


@evaluates("reverse")
def reverse(x: Array, axes: Axes | None) -> Array:
    return np.flip(x, axes)


@evaluates("reverse_sequence")
def reverse_sequence(x: Array, lengths: Array, seq_axis: int, batch_axis: int) -> Array:
    size = x.shape[seq_axis]
    if lengths.size and not 0 <= lengths.min() <= lengths.max() <= size:
        raise RunError(f"has lengths from {lengths.min()} to {lengths.max()}, for sequences of {size}")
    position = along(np.arange(size), seq_axis, x.ndim)
    length = along(expect_shape("lengths", lengths, x.shape[batch_axis]).astype(np.int64), batch_axis, x.ndim)
    return np.take_along_axis(x, np.where(position < length, length - 1 - position, position), seq_axis)


def _region(
    x: Array, begin: Array, end: Array, stride: Axes | None, begin_mask: Mask, end_mask: Mask, squeeze_mask: Mask
) -> tuple[int | slice, ...]:
    starts, stops = integers(begin), integers(end)
    region: list[int | slice] = []
    for axis in range(x.ndim):
        start = None if begin_mask and begin_mask[axis] else starts[axis]
        stop = None if end_mask and end_mask[axis] else stops[axis]
        if squeeze_mask and squeeze_mask[axis]:
            region.append(start or 0)
        else:
            region.append(slice(start, stop, stride[axis] if stride else 1))
    return tuple(region)


@evaluates("slice_by_index")
def slice_by_index(
    x: Array, begin: Array, end: Array, stride: Axes | None, begin_mask: Mask, end_mask: Mask, squeeze_mask: Mask
) -> Array:
    return x[_region(x, begin, end, stride, begin_mask, end_mask, squeeze_mask)]


@evaluates("slice_update")
def slice_update(
    op: Op,
    machine: Machine,
    x: Array,
    update: Array,
    begin: Array,
    end: Array,
    stride: Axes | None,
    begin_mask: Mask,
    end_mask: Mask,
    squeeze_mask: Mask,
) -> Array:
    result = machine.writable(op, "x", x)
    region = _region(x, begin, end, stride, begin_mask, end_mask, squeeze_mask)
    result[region] = expect_shape("update", update, *x[region].shape)
    return result


@evaluates("slice_by_size")
def slice_by_size(x: Array, begin: Array, size: Array) -> Array:
    region = []
    for start, count, length in zip(integers(begin), integers(size), x.shape, strict=True):
        first = max(start + length, 0) if start < 0 else start
        region.append(slice(first, None if count < 0 else first + count))
    return x[tuple(region)]


@evaluates("sliding_windows")
def sliding_windows(x: Array, axis: int, size: int, stride: int) -> Array:
    view = sliding_window_view(x, size, axis)
    axis %= x.ndim
    return np.moveaxis(view, -1, axis + 1)[(slice(None),) * axis + (slice(None, None, stride),)]


@evaluates("concat")
def concat(values: tuple[Array, ...], axis: int, interleave: bool) -> Array:
    parts = [np.atleast_1d(value) for value in values]
    if not interleave:
        return np.concatenate(parts, axis)
    shape = list(parts[0].shape)
    shape[axis] *= len(parts)
    return np.stack(parts, axis % len(shape) + 1).reshape(shape)


@evaluates("stack")
def stack(values: tuple[Array, ...], axis: int) -> Array:
    return np.stack(values, axis)


@evaluates("split")
def split(x: Array, num_splits: int | None, split_sizes: Axes | None, axis: int) -> list[Array]:
    if split_sizes is not None:
        if sum(split_sizes) != x.shape[axis]:
            raise RunError(f"cannot split {x.shape[axis]} elements into {list(split_sizes)}")
        return np.split(x, np.cumsum(split_sizes)[:-1], axis)
    if num_splits is None:
        raise InvalidModelError("needs num_splits or split_sizes")
    return np.split(x, num_splits, axis)


@evaluates("tile")
def tile(x: Array, reps: Array) -> Array:
    return np.tile(x, integers(reps))


@evaluates("pad")
def pad(x: Array, pad: Array, mode: str, constant_val: float) -> Array:
    amounts = integers(pad)
    pairs = [(0, 0)] * (x.ndim - len(amounts) // 2) + list(zip(amounts[::2], amounts[1::2], strict=True))
    numpy_mode = {"constant": None, "reflect": "reflect", "replicate": "edge"}[mode]
    if numpy_mode is None:
        return padded(x, pairs, constant_val)
    if numpy_mode == "reflect" and any(max(pair) >= max(size, 1) for pair, size in zip(pairs, x.shape, strict=True)):
        raise RunError(f"cannot reflect {amounts} elements of the shape {list(x.shape)}")
    grown = np.pad(x, np.maximum(pairs, 0), numpy_mode)  # type: ignore[call-overload]
    return padded(grown, [(min(before, 0), min(after, 0)) for before, after in pairs])


@evaluates("depth_to_space")
def depth_to_space(x: Array, block_size: int) -> Array:
    (n, c, h, w), b = x.shape, block_size
    return x.reshape(n, b, b, c // b**2, h, w).transpose(0, 3, 4, 1, 5, 2).reshape(n, c // b**2, h * b, w * b)


@evaluates("space_to_depth")
def space_to_depth(x: Array, block_size: int) -> Array:
    (n, c, h, w), b = x.shape, block_size
    return x.reshape(n, c, h // b, b, w // b, b).transpose(0, 3, 5, 1, 2, 4).reshape(n, c * b**2, h // b, w // b)


@evaluates("pixel_shuffle")
def pixel_shuffle(x: Array, upscale_factor: int) -> Array:
    (n, c, h, w), b = x.shape, upscale_factor
    return x.reshape(n, c // b**2, b, b, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c // b**2, h * b, w * b)


@evaluates("pixel_unshuffle")
def pixel_unshuffle(x: Array, downscale_factor: int) -> Array:
    (n, c, h, w), b = x.shape, downscale_factor
    return x.reshape(n, c, h // b, b, w // b, b).transpose(0, 1, 3, 5, 2, 4).reshape(n, c * b**2, h // b, w // b)


@evaluates("space_to_batch")
def space_to_batch(x: Array, block_shape: Axes, paddings: Axes) -> Array:
    top, bottom, left, right = paddings
    x = padded(x, [(top, bottom), (left, right)])
    (n, c, h, w), (a, b) = x.shape, block_shape
    return x.reshape(n, c, h // a, a, w // b, b).transpose(3, 5, 0, 1, 2, 4).reshape(n * a * b, c, h // a, w // b)


@evaluates("batch_to_space")
def batch_to_space(x: Array, block_shape: Axes, crops: Axes) -> Array:
    top, bottom, left, right = crops
    (n, c, h, w), (a, b) = x.shape, block_shape
    whole = x.reshape(a, b, n // (a * b), c, h, w).transpose(2, 3, 4, 0, 5, 1).reshape(n // (a * b), c, h * a, w * b)
    return padded(whole, [(-top, -bottom), (-left, -right)])
