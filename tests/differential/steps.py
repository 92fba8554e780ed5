"""Each step adds ops with drawn parameters to a tensor. It works out their shapes itself, as a third opinion."""

import math

import numpy as np
from hypothesis import strategies as st

STEPS = {}
# Large enough that a nearly constant row does not magnify rounding.
_EPSILON = 0.05
_PAD_TYPES = ("valid", "same", "same_lower", "custom")


def step(function):
    STEPS[function.__name__] = function
    return function


def _reshaped(p, x, shape):
    asked = list(shape)
    if p.flag():
        asked[p.axis(len(shape))] = -1
    return p.op("reshape", shape, x=x, shape=asked)


def _of_rank(p, x, *ranks):
    if x.rank in ranks:
        return x
    rank = p.pick(*ranks)
    if x.rank > rank:
        return _reshaped(p, x, (*x.shape[: rank - 1], math.prod(x.shape[rank - 1 :])))
    axes = sorted(p.draw(st.permutations(range(rank)))[: rank - x.rank])
    return p.op("expand_dims", np.expand_dims(np.empty(x.shape), axes).shape, x=x, axes=axes)


def _maybe(p, value):
    return value if p.flag() else None


@step
def activation(p, x):
    kind = p.pick(
        "relu", "gelu", "silu", "sigmoid", "tanh", "softplus", "abs", "erf", "leaky_relu", "relu6", "identity"
    )
    return p.op(kind, x.shape, x=x)


@step
def arithmetic(p, x):
    shape = [p.pick(size, 1) for size in x.shape[p.number(0, x.rank) :]]
    earlier = [
        y for y in p.tensors if y.rank == x.rank and all(b in (a, 1) for a, b in zip(x.shape, y.shape, strict=True))
    ]
    source = p.pick("earlier", "weight", "input")
    y = p.pick(*earlier) if source == "earlier" else p.weight(*shape) if source == "weight" else p.input(shape)
    x_first = {"x": x, "y": y} if p.flag() else {"x": y, "y": x}
    return p.op(p.pick("add", "mul", "sub", "maximum"), x.shape, **x_first)


@step
def divide(p, x):
    return p.op("real_div", x.shape, x=x, y=p.weight(*(p.pick(size, 1) for size in x.shape), low=0.5, high=2))


@step
def transpose(p, x):
    perm = p.draw(st.permutations(range(x.rank)))
    return p.op("transpose", [x.shape[axis] for axis in perm], x=x, perm=[axis - x.rank * p.flag() for axis in perm])


@step
def reshape(p, x):
    shape, axis = list(x.shape), p.number(0, x.rank - 1)
    if axis and p.flag():
        shape[axis - 1 : axis + 1] = [shape[axis - 1] * shape[axis]]
    elif x.rank < 5 and p.flag():
        first = p.pick(*(n for n in range(1, shape[axis] + 1) if shape[axis] % n == 0))
        shape[axis : axis + 1] = [first, shape[axis] // first]
    else:
        shape = p.draw(st.permutations(shape))
    return _reshaped(p, x, shape)


@step
def squeeze_or_expand(p, x):
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if not ones or x.rank == 1:
        return _of_rank(p, x, min(x.rank + 1, 5))
    axis = p.pick(*ones)
    return p.op("squeeze", x.shape[:axis] + x.shape[axis + 1 :], x=x, axes=[axis])


@step
def linear(p, x):
    width = p.pick(x.shape[-1], 1, 4)
    return p.op(
        "linear", x.resized(-1, width), x=x, weight=p.weight(width, x.shape[-1]), bias=_maybe(p, p.weight(width))
    )


@step
def pointwise(p, x, width=None):
    x = _of_rank(p, x, 3, 4)
    width = width or p.pick(x.shape[1], 1, 4)
    weight = p.weight(width, x.shape[1], *[1] * (x.rank - 2))
    return p.op("conv", x.resized(1, width), x=x, weight=weight, bias=_maybe(p, p.weight(width)))


@step
def parallel_pointwise(p, x):
    x = _of_rank(p, x, 4)
    main, side = pointwise(p, x, 4), pointwise(p, pointwise(p, x, 2) if p.flag() else x, 4)
    return p.op("add", main.shape, x=main, y=side)


@step
def matmul(p, x):
    x = _of_rank(p, x, 2, 3, 4)
    flip_x, flip_y, width = p.flag(), p.flag(), p.number(1, 4)
    rows, depth = x.shape[-2:][:: -1 if flip_x else 1]
    shape = (*p.pick(x.shape[:-2], ()), *((width, depth) if flip_y else (depth, width)))
    y = p.weight(*shape) if p.flag() else p.input(shape)
    return p.op("matmul", (*x.shape[:-2], rows, width), x=x, y=y, transpose_x=flip_x, transpose_y=flip_y)


@step
def einsum(p, x):
    x = _of_rank(p, x, 4)
    y = p.input((x.shape[0], x.shape[3], x.shape[2], p.number(1, 4)))
    return p.op("einsum", x.resized(3, y.shape[3]), values=(x, y), equation="nchw,nwhu->nchu")


@step
def attention(p, x):
    x = _of_rank(p, x, 3, 4)
    key, value = (p.input(x.resized(-2, 3)) for _ in range(2))
    mask = _maybe(p, p.weight(x.shape[-2], 3))
    if p.flag():
        return p.op("scaled_dot_product_attention", x.shape, query=x, key=key, value=value, attn_mask=mask)
    scores = p.op("matmul", x.resized(-1, 3), x=x, y=key, transpose_y=True)
    scores = p.op("mul", scores.shape, x=scores, y=0.5)
    scores = scores if mask is None else p.op("add", scores.shape, x=scores, y=mask)
    weights = p.op("softmax", scores.shape, x=scores, axis=p.pick(-1, -2))
    return p.op("matmul", x.shape, x=weights, y=value)


@step
def softmax(p, x):
    return p.op("softmax", x.shape, x=x, axis=p.axis(x.rank))


@step
def reduce(p, x):
    axes = p.axes(x.rank)
    keep = len(axes) == x.rank or p.flag()
    kind = p.pick("reduce_sum", "reduce_mean", "reduce_max", "reduce_l2_norm", "reduce_log_sum_exp")
    return p.op(kind, np.zeros(x.shape).sum(tuple(axes), keepdims=keep).shape, x=x, axes=axes, keep_dims=keep)


@step
def layer_norm(p, x):
    axes = p.axes(x.rank)
    gamma, beta = (_maybe(p, p.weight(*(x.shape[axis] for axis in axes))) for _ in range(2))
    return p.op("layer_norm", x.shape, x=x, axes=axes, gamma=gamma, beta=beta, epsilon=_EPSILON)


@step
def spelled_out_norm(p, x):
    """Mostly a layer norm or an RMS norm, and sometimes a near miss over two different axes."""
    axis = p.axis(x.rank)
    if p.flag():
        mean = p.op("reduce_mean", x.resized(axis, 1), x=x, axes=[axis], keep_dims=True)
        x = p.op("sub", x.shape, x=x, y=mean)
    axis = p.pick(axis, axis, p.axis(x.rank))
    squares = p.op("mul", x.shape, x=x, y=x) if p.flag() else p.op("square", x.shape, x=x)
    variance = p.op("reduce_mean", x.resized(axis, 1), x=squares, axes=[axis], keep_dims=True)
    variance = p.op("add", variance.shape, x=variance, y=_EPSILON)
    if p.flag():
        return p.op("real_div", x.shape, x=x, y=p.op("sqrt", variance.shape, x=variance))
    return p.op("mul", x.shape, x=x, y=p.op("rsqrt", variance.shape, x=variance, epsilon=p.pick(1e-12, 0.1)))


@step
def channel_norm(p, x):
    x = _of_rank(p, x, 3, 4)
    gamma, beta = (_maybe(p, p.weight(x.shape[1])) for _ in range(2))
    if p.flag():
        return p.op("instance_norm", x.shape, x=x, gamma=gamma, beta=beta, epsilon=_EPSILON)
    statistics = {"mean": p.weight(x.shape[1]), "variance": p.weight(x.shape[1], low=0.5)}
    return p.op("batch_norm", x.shape, x=x, gamma=gamma, beta=beta, **statistics)


@step
def branches(p, x):
    """Split, the same ops on each part or nearly so, and join."""
    axis = p.axis(x.rank)
    count = p.pick(*(n for n in (2, 3, 1) if x.shape[axis] % n == 0))
    shape, width = x.resized(axis, x.shape[axis] // count), x.shape[axis] // count
    if p.flag():
        parts = p.several("split", [shape] * count, x=x, num_splits=count, axis=axis)
    else:
        starts = [[n * width * (other == axis % x.rank) for other in range(x.rank)] for n in range(count)]
        parts = [p.op("slice_by_index", shape, x=x, begin=at, end=np.add(at, shape)) for at in starts]
    along, factors = p.axis(x.rank), p.pick([2.0] * 3, [2.0, 2.0, 3.0], [1.0, 2.0, 3.0])
    parts = [p.op("mul", shape, x=part, y=factor) for part, factor in zip(parts, factors, strict=False)]
    parts = [p.op("softmax", shape, x=part, axis=along) for part in parts][:: p.pick(1, -1)]
    axis = p.pick(axis, p.axis(x.rank))
    joined = parts[0].resized(axis, shape[axis] * count)
    return p.op("concat", joined, values=tuple(parts), axis=axis, interleave=p.pick(False, False, True))


@step
def join(p, x):
    if x.rank < 5 and p.flag():
        axis = p.axis(x.rank + 1)
        return p.op("stack", np.stack([np.empty(x.shape)] * 2, axis).shape, values=(x, p.input(x.shape)), axis=axis)
    axis = p.axis(x.rank)
    y = p.input(x.resized(axis, 2)) if p.flag() else p.weight(*x.resized(axis, 2))
    return p.op("concat", x.resized(axis, x.shape[axis] + 2), values=(x, y)[:: p.pick(1, -1)], axis=axis)


@step
def slice_or_update(p, x):
    cuts = [p.draw(st.slices(size).filter(lambda cut, size=size: range(size)[cut])) for size in x.shape]
    bounds = {"begin": [cut.start or 0 for cut in cuts], "end": [cut.stop or 0 for cut in cuts]}
    bounds |= {"begin_mask": [cut.start is None for cut in cuts], "end_mask": [cut.stop is None for cut in cuts]}
    bounds["stride"] = [cut.step or 1 for cut in cuts]
    shape = np.empty(x.shape)[tuple(cuts)].shape
    if p.flag():
        return p.op("slice_update", x.shape, x=x, update=p.input(shape), **bounds)
    return p.op("slice_by_index", shape, x=x, **bounds)


@step
def pad(p, x):
    mode = p.pick("constant", "reflect", "replicate")
    count = p.number(1, x.rank if mode == "constant" else min(x.rank, 2))
    pairs = [[p.number(0, min(2, size - (mode == "reflect"))) for _ in range(2)] for size in x.shape[-count:]]
    shape = (*x.shape[:-count], *(size + sum(pair) for size, pair in zip(x.shape[-count:], pairs, strict=True)))
    return p.op("pad", shape, x=x, pad=np.ravel(pairs), mode=mode, constant_val=p.pick(0.0, -1.0))


@step
def gather(p, x):
    axis = p.axis(x.rank)
    if p.flag():
        return p.op("gather", x.resized(axis, 3), x=x, indices=p.indices(3, x.shape[axis]), axis=axis)
    indices = p.indices(x.resized(axis, 2), x.shape[axis])
    return p.op("gather_along_axis", indices.shape, x=x, indices=indices, axis=axis)


@step
def scatter(p, x):
    axis, mode = p.axis(x.rank), p.pick("update", "add", "sub", "mul", "max", "min")
    updates = p.input(x.resized(axis, 3))
    kind, shape = p.pick(("scatter", 3), ("scatter_along_axis", updates.shape))
    return p.op(kind, x.shape, data=x, indices=p.indices(shape, x.shape[axis]), updates=updates, axis=axis, mode=mode)


@step
def along_an_axis(p, x):
    axis, kind = p.axis(x.rank), p.pick("cumsum", "reverse", "tile", "topk")
    if kind == "cumsum":
        return p.op(kind, x.shape, x=x, axis=axis, exclusive=p.flag(), reverse=p.flag())
    if kind == "reverse":
        return p.op(kind, x.shape, x=x, axes=[axis])
    if kind == "tile":
        shape = x.resized(axis, 2 * x.shape[axis])
        return p.op(kind, shape, x=x, reps=np.floor_divide(shape, x.shape))
    k = p.number(1, x.shape[axis])
    return p.op(kind, x.resized(axis, k), x=x, k=k, axis=axis, ascending=p.flag(), return_indices=False)


def _window(p, x, most_dilation):
    """A kernel, its dilations, the other settings, and the sizes that come out."""
    pad_type, axes = p.pick(*_PAD_TYPES), []
    for size in x.shape[2:]:
        stride, dilation = p.number(1, 3), p.number(1, most_dilation)
        kernel = p.number(1, 3 if pad_type.startswith("same") else min(3, (size - 1) // dilation + 1))
        pads = [p.number(0, kernel - 1) if pad_type == "custom" else 0 for _ in range(2)]
        room = size - 1 if pad_type.startswith("same") else size + sum(pads) - (kernel - 1) * dilation - 1
        axes.append((kernel, dilation, stride, pads, room // stride + 1))
    kernel, dilations, strides, pads, sizes = map(list, zip(*axes, strict=True))
    return kernel, dilations, {"strides": strides, "pad_type": pad_type, "pad": np.ravel(pads)}, sizes


@step
def conv(p, x):
    x = _of_rank(p, x, 3, 4, 5)
    groups = p.pick(*(n for n in (1, 2, x.shape[1]) if x.shape[1] % n == 0))
    kernel, dilations, settings, sizes = _window(p, x, 2)
    width = groups * p.pick(1, 2, max(16 // groups, 1))
    operands = {"x": x, "weight": p.weight(width, x.shape[1] // groups, *kernel), "bias": _maybe(p, p.weight(width))}
    return p.op("conv", (x.shape[0], width, *sizes), **operands, dilations=dilations, groups=groups, **settings)


@step
def conv_transpose(p, x):
    x = _of_rank(p, x, 3, 4)
    groups = p.pick(*(n for n in (1, 2) if x.shape[1] % n == 0))
    kernel, strides, dilations = ([p.number(1, most) for _ in x.shape[2:]] for most in (3, 3, 2))
    sizes = (np.array(x.shape[2:]) - 1) * strides + (np.array(kernel) - 1) * dilations + 1
    pad_type = p.pick("valid", "same", "custom")
    pads = np.array([[p.number(0, (n - 1) // 2 * (pad_type == "custom")) for _ in range(2)] for n in sizes.tolist()])
    sizes = np.multiply(x.shape[2:], strides) if pad_type == "same" else sizes - pads.sum(1)
    operands = {"x": x, "weight": p.weight(x.shape[1], 2, *kernel), "bias": _maybe(p, p.weight(2 * groups))}
    settings = {"strides": strides, "dilations": dilations, "groups": groups, "pad_type": pad_type, "pad": pads.ravel()}
    return p.op("conv_transpose", (x.shape[0], 2 * groups, *sizes.tolist()), **operands, **settings)


@step
def pool(p, x):
    x = _of_rank(p, x, 3, 4)
    kernel, _, settings, sizes = _window(p, x, 1)
    kind = p.pick("avg_pool", "max_pool", "l2_pool")
    excluded = p.flag() if kind == "avg_pool" else None
    return p.op(
        kind, (*x.shape[:2], *sizes), x=x, kernel_sizes=kernel, exclude_padding_from_average=excluded, **settings
    )


@step
def resize(p, x):
    x = _of_rank(p, x, 3, 4)
    height, width = p.number(1, 8), p.number(1, 8)
    modes = ("DEFAULT", "STRICT_ALIGN_CORNERS", "ALIGN_CORNERS", "OFFSET_CORNERS", "UNALIGN_CORNERS")
    mode = p.pick(None, *modes)
    sizes = {"target_size_height": height, "target_size_width": width, "sampling_mode": mode}
    return p.op("resize_bilinear" if mode else "resize_nearest_neighbor", (*x.shape[:-2], height, width), x=x, **sizes)


@step
def upsample(p, x):
    x = _of_rank(p, x, 3, 4)
    scales = [p.pick(1.0, 2.0, 1.5) for _ in range(2)]
    shape = (*x.shape[:-2], *(int(size * scale) for size, scale in zip(x.shape[-2:], scales, strict=True)))
    aligned = p.pick(None, True, False)
    kind = "upsample_nearest_neighbor" if aligned is None else "upsample_bilinear"
    return p.op(kind, shape, x=x, scale_factor_height=scales[0], scale_factor_width=scales[1], align_corners=aligned)
