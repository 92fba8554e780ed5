"""Ops with a batch axis of their own: convolutions, pools, norms over channels, and images. The rows go onto it."""

from ...mil.ir import Op, Value
from ...mil.ops import SCHEMAS
from ...mil.traits import Trait
from ..builder import Entry, RowBuilder, Rows, every_axis
from ..registry import batches

_CONVOLUTIONS = [kind for kind, schema in SCHEMAS.items() if schema.family == "conv"]


def merged(b: RowBuilder, value: Value) -> Value:
    """[rows * examples, ...], where the value is [examples, ...]."""
    if value.shape[0] == 1:
        return b.held(value, range(1, value.rank))
    examples, *rest = b.sizes_of(value)
    return b.reshape(b.whole(value), [b.product([b.count, examples]), *rest])


def parted(b: RowBuilder, tensor: Value, examples: Entry) -> Rows:
    """The reverse of `merged`."""
    if examples == 1:
        return Rows(tensor, every_axis(tensor)[1:])
    return Rows(b.reshape(tensor, [b.count, examples, *b.sizes_of(tensor)[1:]]), every_axis(tensor))


def _on_examples(b: RowBuilder, op: Op, **others: Value) -> Rows | None:
    if op["x"].rank < 2 or 0 in op["x"].shape:
        return None
    x = merged(b, op["x"])
    (result,) = b.like(op, [(x.shape[0], *op.output.shape[1:])], x=x, **others)
    return parted(b, result, b.size_of(op["x"], 0))


@batches(*_CONVOLUTIONS, Trait.POOLS, varying="x")
@batches("batch_norm", "instance_norm", "local_response_norm", "prelu", "softplus_parametric", varying="x")
@batches("depth_to_space", "space_to_depth", "pixel_shuffle", "pixel_unshuffle")
@batches("crop", "resize_nearest_neighbor", "upsample_nearest_neighbor", "resize_bilinear", "upsample_bilinear")
def each_example(b: RowBuilder, op: Op) -> Rows | None:
    return _on_examples(b, op)


@batches("resize")
def resize(b: RowBuilder, op: Op) -> Rows | None:
    """If each row gives its own sizes, they are those that the result declares, or else it is ragged."""
    count = op.settings["resized_dims"]
    if count >= op["x"].rank:
        return None
    shape = b.const(op.output.tensor.dims[-count:]) if op["shape"] in b.varying else op["shape"]
    return _on_examples(b, op, shape=shape)


@batches("resample")
def resample(b: RowBuilder, op: Op) -> Rows | None:
    return _on_examples(b, op, coordinates=merged(b, op["coordinates"]))


@batches("affine")
def affine(b: RowBuilder, op: Op) -> Rows | None:
    """One matrix may serve for all of a row's examples."""
    matrices = op["transform_matrix"]
    if matrices.shape[0] != op["x"].shape[0]:
        return None
    return _on_examples(b, op, transform_matrix=merged(b, matrices))


@batches("space_to_batch")
def space_to_batch(b: RowBuilder, op: Op) -> Rows:
    """Its result is [blocks * examples, ...], so the rows come out between those two."""
    blocks, examples, x = b.product(op.settings["block_shape"]), b.size_of(op["x"], 0), merged(b, op["x"])
    (result,) = b.like(op, [(None, *op.output.shape[1:])], x=x)
    rest = b.sizes_of(result)[1:]
    by_row = b.moved(b.reshape(result, [blocks, b.count, examples, *rest]), 1, 0)
    return Rows(b.reshape(by_row, [b.count, b.product([blocks, examples]), *rest]), every_axis(op.output))


@batches("batch_to_space")
def batch_to_space(b: RowBuilder, op: Op) -> Rows | None:
    blocks, examples = b.product(op.settings["block_shape"]), op.output.outline[0]
    if examples is None:
        return None
    rest = b.sizes_of(op["x"])[1:]
    by_block = b.moved(b.reshape(b.whole(op["x"]), [b.count, blocks, examples, *rest]), 0, 1)
    x = b.reshape(by_block, [b.product([blocks, b.count, examples]), *rest])
    (result,) = b.like(op, [(b.size * examples, *op.output.shape[1:])], x=x)
    return parted(b, result, examples)
