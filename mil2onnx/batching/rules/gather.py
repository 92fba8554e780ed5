"""Gathers and scatters."""

from ...mil.ir import Op, Value
from ..builder import BatchBuilder, Examples, every_axis, place
from ..registry import batches


@batches("gather")
def gather(b: BatchBuilder, op: Op) -> Examples | list[Examples]:
    x, indices, batch_dims = op["x"], op["indices"], op.settings["batch_dims"]
    axis = op.settings["axis"] % x.rank
    if batch_dims or {x, indices} <= b.varying:
        operands = {"x": b.whole(x), "indices": b.whole(indices)}
        return b.again(op, every_axis(op.output), axis=axis + 1, batch_dims=batch_dims + 1, **operands)
    x_axes = b.axes(x, also=[axis]) if x in b.varying else every_axis(x)
    index_axes = b.axes(indices) if indices in b.varying else every_axis(indices)
    axes = (
        *(other for other in x_axes if other < axis),
        *(axis + other for other in index_axes),
        *(other + indices.rank - 1 for other in x_axes if other > axis),
    )
    if x in b.varying:
        return b.again(op, axes, x=b.held(x, x_axes), axis=place(axis, x_axes))
    size, *sizes = b.shape(op.output, axes)
    (picked,) = b.like(op, [(*sizes[:axis], size, *sizes[axis:])], indices=b.held(indices, index_axes))
    return Examples(b.moved(picked, axis, 0), axes)


@batches("embedding", varying="indices")
def embedding(b: BatchBuilder, op: Op) -> list[Examples]:
    indices = op["indices"]
    return b.again(op, (*b.axes(indices), indices.rank), indices=b.held(indices, b.axes(indices)))


@batches("gather_along_axis", "scatter_along_axis")
def along_axis(b: BatchBuilder, op: Op) -> list[Examples]:
    axis = op.settings["axis"] % op.output.rank
    axes = b.axes(op.output, *op.operands(), also=[axis])
    return b.again(op, axes, axis=place(axis, axes), **{name: b.held(op[name], axes) for name in op.inputs})


@batches("gather_nd")
def gather_nd(b: BatchBuilder, op: Op) -> list[Examples]:
    x, indices, batch_dims = op["x"], b.whole(op["indices"]), op.settings["batch_dims"]
    if x not in b.varying and not batch_dims:
        return b.again(op, every_axis(op.output), indices=indices)
    return b.again(op, every_axis(op.output), x=b.whole(x), indices=indices, batch_dims=batch_dims + 1)


@batches("scatter")
def scatter(b: BatchBuilder, op: Op) -> list[Examples] | None:
    data, indices, updates = op["data"], op["indices"], b.whole(op["updates"])
    axes, axis = every_axis(data), op.settings["axis"] % data.rank
    if indices not in b.varying:
        return b.again(op, axes, data=b.whole(data), updates=updates, axis=axis + 1)
    if indices.rank != 1:
        return None
    zeros = b.op("fill_like", ref_tensor=updates, value=0)
    along = b.op("cast", x=b.view(b.examples[indices].shifted(axis), axes), dtype="int32")
    settings = op.settings | {"axis": axis + 1}
    places = b.op("add", x=zeros, y=along)
    return [Examples(b.op("scatter_along_axis", data=b.whole(data), indices=places, updates=updates, **settings), axes)]


@batches("scatter_nd")
def scatter_nd(b: BatchBuilder, op: Op) -> Examples | list[Examples]:
    if 0 in op["indices"].shape[:-1]:
        return Examples(b.whole(op["data"]), every_axis(op.output))
    indices = with_example_numbers(b, b.op("cast", x=b.whole(op["indices"]), dtype="int32"))
    return b.again(op, every_axis(op.output), data=b.whole(op["data"]), indices=indices, updates=b.whole(op["updates"]))


def with_example_numbers(b: BatchBuilder, indices: Value) -> Value:
    """The number of its example becomes the first coordinate of each index."""
    numbers = b.op("range_1d", start=0, end=b.scalar(b.count), step=1)
    column = b.op("expand_dims", x=numbers, axes=range(1, indices.rank))
    repeats = b.vector([1, *b.sizes_of(indices)[1:-1], 1])
    first = b.op("tile", x=column, reps=repeats, result_shape=(*indices.shape[:-1], 1))
    return b.op("concat", values=[first, indices], axis=-1)
