"""Shapes of elementwise ops, reductions, norms, products and recurrent layers."""

import functools

from ..ir import Op
from ..ops import kinds_with
from ..sizes import Dim, Shape, known, maximum, product, unknown, with_symbols
from ..traits import Trait
from ..types import IOS17
from .entries import entries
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
    per_channel,
    ranked,
    replaced,
    same,
)


@infers(*kinds_with(Trait.ELEMENTWISE))
def elementwise(op: Op) -> Shape:
    return functools.reduce(broadcast, [value.shape for value in op.operands()])


@infers("prelu", "softplus_parametric", "l2_norm", "local_response_norm", "rms_norm", "band_part")
def unchanged(op: Op) -> Shape:
    return op["x"].shape


@infers(*kinds_with(Trait.ALONG_AXIS))
def along_an_axis(op: Op) -> Shape:
    axes_of([op.settings["axis"]], op["x"].rank)
    return op["x"].shape


@infers("quantize", "dequantize")
def quantize(op: Op) -> Shape:
    shape = op["input"].shape
    if op.settings["axis"] is not None and op["scale"].rank:
        per_channel(op, shape[axis_of(op.settings["axis"], len(shape))], "scale", "zero_point")
    return shape


@infers("batch_norm", "instance_norm")
def channel_norm(op: Op) -> Shape:
    x = ranked(op, "x", 2)
    per_channel(op, x[1], "mean", "variance", "gamma", "beta")
    return x


@infers("layer_norm")
def layer_norm(op: Op) -> Shape:
    x = op["x"].shape
    per_channel(op, product(x[axis] for axis in set(axes_of(op.settings["axes"], len(x)))), "gamma", "beta")
    return x


@infers(*kinds_with(Trait.REDUCES))
def reduction(op: Op) -> Shape:
    x = op["x"].shape
    axes = axes_of([op.settings["axis"]] if "axis" in op.settings else op.settings["axes"], len(x))
    if op.settings["keep_dims"]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(x))
    return tuple(size for axis, size in enumerate(x) if axis not in axes)


@infers("topk")
def topk(op: Op) -> list[Shape]:
    x, k = op["x"].shape, op.settings.get("k")
    axis = axis_of(op.settings["axis"], len(x))
    return [replaced(x, axis, *with_symbols([x[axis] if k == -1 else k]))] * (2 if op.settings["return_indices"] else 1)


@infers("linear")
def linear(op: Op) -> Shape:
    x, weight = ranked(op, "x", 1), ranked(op, "weight", 2, 2)
    same(x[-1], weight[1], "the last sizes of 'x' and 'weight'")
    per_channel(op, weight[0], "bias")
    return (*x[:-1], weight[0])


@infers("matmul")
def matmul(op: Op) -> Shape:
    x, y = (ranked(op, name, 1) for name in "xy")
    x = (*x[:-2], *x[-2:][::-1]) if op.settings["transpose_x"] else x
    y = (*y[:-2], *y[-2:][::-1]) if op.settings["transpose_y"] else y
    same(x[-1], y[-2:][0], "the inner sizes")
    return (*broadcast(x[:-2], y[:-2]), *x[-2:-1], *y[1:][-1:])


@infers("einsum")
def einsum(op: Op) -> Shape | None:
    given, arrow, result = op.settings["equation"].replace(" ", "").partition("->")
    terms, operands = given.split(","), op.many("values")
    if not arrow or "." in given:
        return None
    need([len(term) for term in terms] == [value.rank for value in operands], "has an equation for other ranks")
    sizes: dict[str, Dim] = {}
    for term, value in zip(terms, operands, strict=True):
        for label, size in zip(term, value.shape, strict=True):
            (sizes[label],) = broadcast((sizes.get(label, 1),), (size,))
    need(set(result) <= set(sizes), "has a label in its result that no operand has")
    return tuple(sizes[label] for label in result)


@infers("scaled_dot_product_attention")
def attention(op: Op) -> Shape:
    query, key, value = (ranked(op, name, 2) for name in ("query", "key", "value"))
    same(query[-1], key[-1], "the last sizes of 'query' and 'key'")
    scores = (*broadcast(query[:-2], key[:-2]), query[-2], same(key[-2], value[-2], "the lengths of 'key' and 'value'"))
    if mask := op.get("attn_mask"):
        scores = broadcast(scores, mask.shape)
    return (*broadcast(scores[:-2], value[:-2]), scores[-2], value[-1])


@infers(*kinds_with(Trait.RECURRENT))
def recurrent(op: Op) -> list[Shape]:
    steps, batch, features = ranked(op, "x", 3, 3)
    (rows, columns), (_, hidden) = ranked(op, "weight_ih", 2, 2), ranked(op, "weight_hh", 2, 2)
    same(features, columns, "the last sizes of 'x' and 'weight_ih'")
    hidden = same(hidden, divided(rows, {"rnn": 1, "gru": 3, "lstm": 4}[op.kind]), "the hidden sizes")
    width = product((hidden, 2 if op.settings["direction"] == "bidirectional" else 1))
    same(width, ranked(op, "initial_h", 2, 2)[1], "the hidden size and that of 'initial_h'")
    sequence = (steps if op.settings["output_sequence"] else 1, batch, width)
    return [sequence, *[(batch, width)] * (2 if op.kind == "lstm" else 1)]


@infers("fill", "random_bernoulli", "random_normal", "random_uniform")
def from_shape(op: Op) -> Shape | None:
    return listed(op["shape"])


@infers("fill_like")
def fill_like(op: Op) -> Shape:
    return op["ref_tensor"].shape


@infers("random_categorical")
def random_categorical(op: Op) -> Shape:
    return with_symbols((*ranked(op, "x", 1)[:-1], op.settings["size"]))


@infers("range_1d")
def range_1d(op: Op) -> Shape:
    start, end, step = entries(op["start"]), entries(op["end"]), integers(op["step"])
    if not (start and end and step):
        return (unknown(),)
    need(step[0], "has a step of 0")
    distance = end[0] - start[0] if step[0] > 0 else start[0] - end[0]
    return (maximum(-(-distance // abs(step[0])), 0),)


@infers("one_hot")
def one_hot(op: Op) -> Shape:
    indices, depth = op["indices"].shape, integers(op["one_hot_vector_size"])
    axis = axis_of(op.settings["axis"], len(indices) + 1)
    return (*indices[:axis], depth[0] if depth else unknown(), *indices[axis:])


@infers("non_zero")
def non_zero(op: Op) -> Shape:
    return (unknown(), op["x"].rank)


@infers("non_maximum_suppression")
def non_maximum_suppression(op: Op) -> list[Shape]:
    boxes, scores, count = ranked(op, "boxes", 3, 3), ranked(op, "scores", 3, 3), op.settings["max_boxes"]
    if op.opset >= IOS17:
        return [(boxes[0], 4, count), (boxes[0], scores[1], count), (boxes[0], count)]
    return [(boxes[0], count, 4), (boxes[0], count, scores[2]), (boxes[0], count), boxes[:1]]


@infers("read_state")
def read_state(op: Op) -> Shape:
    """A flexible state may have been given another size since the function began."""
    return with_symbols(op["input"].outline)


@infers("write_state")
def write_state(op: Op) -> list[Shape]:
    agreed(op["input"].shape, op["data"].shape)
    return []


@infers("classify")
def classify(op: Op) -> list[Shape]:
    shape = op["probabilities"].shape
    return [(example_count(shape, len(op.settings["classes"])),), shape]


def example_count(probabilities: Shape, classes: int) -> Dim:
    """A flexible axis that is the only one to hold the classes is no batch."""
    holds_one = classes > 1 and [known(size) for size in probabilities if size != 1] == [None]
    return 1 if holds_one else product(probabilities) // classes


@infers("suppress_detections")
def suppress_detections(op: Op) -> list[Shape]:
    count = op.settings["min_boxes"] if op.settings["min_boxes"] == op.settings["max_boxes"] else unknown()
    return [(count, op["confidence"].shape[-1]), (count, 4)]
