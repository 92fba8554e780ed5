"""Matrix products and embeddings."""

from typing import Any

from ....mil.ir import Value
from ....mil.sizes import product
from ..builder import LayerBuilder
from ..problems import need, need_count
from ..registry import translates
from ..weights import bias, weight


@translates("innerProduct")
def inner_product(b: LayerBuilder, p: Any, x: Value) -> Value:
    """From rank 4, the last three axes together are a row."""
    row_rank = 3 if x.rank >= 4 else 1
    need_count(product(x.shape[-row_rank:]), p.inputChannels, "each row of the product")
    rows = x if row_rank == 1 else b.reshape(x, [*b.sizes(x)[:-3], p.inputChannels])
    result = _linear(b, p, rows, p.inputChannels, p.outputChannels)
    return result if row_rank == 1 else b.expand(result, [-2, -1])


@translates("batchedMatmul")
def batched_matmul(b: LayerBuilder, p: Any, x: Value, y: Value | None = None) -> Value:
    if y is None:
        return _linear(b, p, x, p.weightMatrixFirstDimension, p.weightMatrixSecondDimension)
    columns = b.expand(y, [1]) if y.rank == 1 else y
    return b.op("matmul", x=b.with_rank(x, 2), y=columns, transpose_x=p.transposeA, transpose_y=p.transposeB)


def _linear(b: LayerBuilder, p: Any, x: Value, inputs: int, outputs: int) -> Value:
    return b.op("linear", x=x, weight=weight(b, p.weights, (outputs, inputs)), bias=bias(b, p, outputs))


@translates("dot")
def dot(b: LayerBuilder, p: Any, x: Value, y: Value) -> Value:
    along_channels = {"axes": (-3,), "keep_dims": True}
    total = b.op("reduce_sum", x=b.binary("mul", x, y), **along_channels)
    if not p.cosineSimilarity:
        return total
    lengths = [b.op("reduce_l2_norm", x=vector, **along_channels) for vector in (x, y)]
    return b.binary("real_div", total, b.binary("mul", *lengths))


@translates("embedding")
def embedding(b: LayerBuilder, p: Any, x: Value) -> Value:
    return b.expand(_looked_up(b, p, x, 3, p.inputDim, p.outputChannels), [-2, -1])


@translates("embeddingND")
def embedding_nd(b: LayerBuilder, p: Any, x: Value) -> Value:
    return _looked_up(b, p, x, 1, p.vocabSize, p.embeddingSize)


def _looked_up(b: LayerBuilder, p: Any, x: Value, unit_axes: int, count: int, width: int) -> Value:
    """`x` ends in axes of size 1, which one axis of `width` replaces."""
    need(x.rank >= unit_axes and set(x.outline[-unit_axes:]) <= {1, None}, f"{x!r} must end in {unit_axes} sizes of 1")
    indices = b.squeeze(b.integers(x), range(-unit_axes, 0))
    # It is stored with a column for each entry. Only rows can be picked from a table that stays compressed.
    table = weight(b, p.weights, (width, count), swap_first_axes=True)
    rows, biases = b.op("gather", x=table, indices=indices), bias(b, p, width)
    return rows if biases is None else b.binary("add", rows, biases)
