"""Ops with a batch axis of their own: convolutions, pools, norms over channels, and images. The examples go onto it."""

from ...mil.ir import Op, Value
from ...mil.ops import SCHEMAS
from ...mil.traits import Trait
from ..builder import BatchBuilder, Entry, Examples, every_axis
from ..registry import batches

_CONVOLUTIONS = [kind for kind, schema in SCHEMAS.items() if schema.family == "conv"]


def merged(b: BatchBuilder, value: Value) -> Value:
    """[examples * own_batch, ...], where the value is [own_batch, ...]."""
    if value.shape[0] == 1:
        return b.held(value, range(1, value.rank))
    own_batch, *rest = b.sizes_of(value)
    return b.reshape(b.whole(value), [b.product([b.count, own_batch]), *rest])


def parted(b: BatchBuilder, tensor: Value, own_batch: Entry) -> Examples:
    """The reverse of `merged`."""
    if own_batch == 1:
        return Examples(tensor, every_axis(tensor)[1:])
    return Examples(b.reshape(tensor, [b.count, own_batch, *b.sizes_of(tensor)[1:]]), every_axis(tensor))


def _on_own_batch(b: BatchBuilder, op: Op, **others: Value) -> Examples | None:
    if op["x"].rank < 2 or 0 in op["x"].shape:
        return None
    x = merged(b, op["x"])
    (result,) = b.like(op, [(x.shape[0], *op.output.shape[1:])], x=x, **others)
    return parted(b, result, b.size_of(op["x"], 0))


@batches(*_CONVOLUTIONS, Trait.POOLS, varying="x")
@batches("batch_norm", "instance_norm", "local_response_norm", "prelu", "softplus_parametric", varying="x")
@batches("depth_to_space", "space_to_depth", "pixel_shuffle", "pixel_unshuffle")
@batches("crop", "resize_nearest_neighbor", "upsample_nearest_neighbor", "resize_bilinear", "upsample_bilinear")
def each_entry(b: BatchBuilder, op: Op) -> Examples | None:
    return _on_own_batch(b, op)


@batches("resize")
def resize(b: BatchBuilder, op: Op) -> Examples | None:
    """If each example gives its own sizes, they are those that the result declares, or else it is ragged."""
    count = op.settings["resized_dims"]
    if count >= op["x"].rank:
        return None
    shape = b.const(op.output.tensor.dims[-count:]) if op["shape"] in b.varying else op["shape"]
    return _on_own_batch(b, op, shape=shape)


@batches("resample")
def resample(b: BatchBuilder, op: Op) -> Examples | None:
    return _on_own_batch(b, op, coordinates=merged(b, op["coordinates"]))


@batches("affine")
def affine(b: BatchBuilder, op: Op) -> Examples | None:
    """One matrix may serve for all of the entries of an example's own batch."""
    matrices = op["transform_matrix"]
    if matrices.shape[0] != op["x"].shape[0]:
        return None
    return _on_own_batch(b, op, transform_matrix=merged(b, matrices))


@batches("space_to_batch")
def space_to_batch(b: BatchBuilder, op: Op) -> Examples:
    """Its result is [blocks * own_batch, ...], so the examples come out between those two."""
    blocks, own_batch, x = b.product(op.settings["block_shape"]), b.size_of(op["x"], 0), merged(b, op["x"])
    (result,) = b.like(op, [(None, *op.output.shape[1:])], x=x)
    rest = b.sizes_of(result)[1:]
    by_example = b.moved(b.reshape(result, [blocks, b.count, own_batch, *rest]), 1, 0)
    return Examples(b.reshape(by_example, [b.count, b.product([blocks, own_batch]), *rest]), every_axis(op.output))


@batches("batch_to_space")
def batch_to_space(b: BatchBuilder, op: Op) -> Examples | None:
    blocks, own_batch = b.product(op.settings["block_shape"]), op.output.outline[0]
    if own_batch is None:
        return None
    rest = b.sizes_of(op["x"])[1:]
    by_block = b.moved(b.reshape(b.whole(op["x"]), [b.count, blocks, own_batch, *rest]), 0, 1)
    x = b.reshape(by_block, [b.product([blocks, b.count, own_batch]), *rest])
    (result,) = b.like(op, [(b.size * own_batch, *op.output.shape[1:])], x=x)
    return parted(b, result, own_batch)
