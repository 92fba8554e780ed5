"""Layers that reshape, reorder, join and cut."""

import math

from .graph import AXES
from .layer import Layer, Step, decompiles

_LAST_FIRST = AXES[::-1]  # Espresso numbers the axes in this order
_BATCH = AXES.index("n")


@decompiles("reshape")
def reshape(layer: Layer) -> list[Step]:
    layer.usual(version=1, dynamic_shape=False)
    if len(layer.inputs) == 2:
        return _computed_reshape(layer)
    if "dst_nd_rank" in layer:
        layer.usual(mode=0)
        return [("reshapeStatic", {"targetShape": layer.sizes("dst_", rank=layer.integer("dst_nd_rank"))})]
    layer.usual(dst_n=0)
    steps, _, *image = layer.sizes("dst_")
    is_channels_last = layer.flag("mode")
    layer.inferred("a reshape with channels last", is_channels_last)
    before = layer.graph.shapes.get(layer.inputs[0]) if layer.inputs else None
    keeps_steps = steps == -1 and before is not None and math.prod(before.sizes[-3:]) == math.prod(image)
    return [("reshape", {"targetShape": image if keeps_steps else [steps, *image], "mode": int(is_channels_last)})]


def _computed_reshape(layer: Layer) -> list[Step]:
    layer.usual(mode=0, nd_mode=1)
    layer.ignore(*(f"dst_{axis}" for axis in AXES))
    layer.inferred("a reshape to a computed shape")
    shape = layer.graph.shapes.get(layer.inputs[1])
    rank = math.prod(shape.sizes) if shape else 0
    if not 0 < rank <= len(AXES):
        raise layer.unknown("it reshapes to an unknown rank")
    layer.graph.stale.update(layer.outputs)
    layer.decompiler.computed_ranks[layer.outputs[0]] = rank
    if not layer.decompiler.blobs.are_missing:
        return [("reshapeDynamic", {})]
    # Some of the sizes are among the weights, and seeded values cannot stand in for those.
    layer.inputs.pop()
    return [("reshapeStatic", {"targetShape": [1] * (rank - 1) + [-1]})]


@decompiles("flatten")
def flatten(layer: Layer) -> list[Step]:
    layer.usual(nd_axis=0)
    return [("flatten", {"mode": int(layer.flag("mode"))})]


@decompiles("transpose")
def transpose(layer: Layer) -> list[Step]:
    numbers = {number: AXES.index(axis) for number, axis in enumerate(_LAST_FIRST)}
    order = [layer.code(f"axis_{axis}", numbers, _LAST_FIRST.index(axis)) for axis in AXES]
    unused = len(AXES) - layer.rank
    if not unused and order[_BATCH] == _BATCH:
        return [("permute", {"axis": [max(axis - 1, 0) for axis in order if axis != _BATCH]})]
    if sorted(order[unused:]) != list(range(unused, len(AXES))):
        raise layer.unknown(f"it orders the axes of a tensor of rank {layer.rank} as {order}")
    return [("transpose", {"axes": [axis - unused for axis in order[unused:]]})]


@decompiles("squeeze")
def squeeze(layer: Layer) -> list[Step]:
    layer.usual(version=1)
    return [("squeeze", {"axes": _listed_axes(layer), "squeezeAll": layer.flag("squeeze_all")})]


@decompiles("expand_dims")
def expand_dims(layer: Layer) -> list[Step]:
    return [("expandDims", {"axes": _listed_axes(layer)})]


def _listed_axes(layer: Layer) -> list[int]:
    layer.usual(nd_axis=0)
    return layer.series("axes_", layer.integer("size_of_axes"), least=-len(AXES))


@decompiles("concat")
def concat(layer: Layer) -> list[Step]:
    return [("concat", {})]


@decompiles("sequence_concat")
def sequence_concat(layer: Layer) -> list[Step]:
    layer.usual(simple_concat=1)
    return [("concat", {"sequenceConcat": True})]


@decompiles("general_concat")
def general_concat(layer: Layer) -> list[Step]:
    layer.code("nd_mode", {1: None}, 0)
    return [("concatND", {"axis": layer.signed("axis")})]


@decompiles("stack_nd")
def stack(layer: Layer) -> list[Step]:
    return [("stack", {"axis": layer.signed("nd_axis")})]


@decompiles("tensor_zero_pad")
def pad(layer: Layer) -> list[Step]:
    layer.code("nd_mode", {1: None}, 0)
    return [("constantPad", {"value": layer.number("value", 0), "padAmounts": layer.series("pads_", 2 * layer.rank)})]


@decompiles("slice")
def slice_one_axis(layer: Layer) -> list[Step]:
    axis = layer.code("axis", {2: 0, 1: 1, 0: 2})
    layer.inferred("a slice along the height or the width", axis)
    return [
        ("slice", {"startIndex": layer.signed("start"), "endIndex": layer.signed("end"), "stride": 1, "axis": axis})
    ]


@decompiles("general_slice")
def general_slice(layer: Layer) -> list[Step]:
    """Here the suffix w is the first axis, whatever the rank."""
    layer.usual(use_static_sizes=False)
    layer.ignore(*(f"static_sizes_{axis}" for axis in AXES))
    layer.inferred("a slice of other than two axes", layer.rank != 2)
    numbers = {"beginIds": "begin", "endIds": "end", "strides": "stride"}
    masks = {"beginMasks": "begin_mask", "endMasks": "end_mask", "squeezeMasks": "squeeze_mask"}
    columns = {field: [layer.signed(f"{name}_{axis}") for axis in _LAST_FIRST] for field, name in numbers.items()}
    columns |= {field: [layer.flag(f"{name}_{axis}") for axis in _LAST_FIRST] for field, name in masks.items()}
    return [("sliceStatic", columns)]


@decompiles("split_nd")
def split(layer: Layer) -> list[Step]:
    layer.inferred("a split")
    sizes = layer.series("begin_", layer.integer("num_splits", len(layer.outputs)))
    return [("splitND", {"axis": layer.signed("nd_axis"), "splitSizes": sizes if any(sizes) else []})]


@decompiles("get_shape")
def get_shape(layer: Layer) -> list[Step]:
    layer.usual(axis=-1, nd_mode=1)
    layer.inferred("a tensor's shape")
    layer.graph.stale.update(layer.outputs)
    return [("getShape", {})]


@decompiles("gather_nd")
def gather(layer: Layer) -> list[Step]:
    layer.usual(mode=0, batch_dims=0)
    layer.inferred("a gather")
    return [("gather", {"axis": layer.signed("axis")})]
