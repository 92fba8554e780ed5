"""Resizing, cropping and sampling of images."""

from typing import Any

import numpy as np

from ...errors import InvalidModelError
from ...mil.ir import Op
from ..graph import Graph, Tensor
from ..helpers.arithmetic import scaled
from ..helpers.sampling import box_samples, sample_offsets, sampled
from ..helpers.sizes import Size, Unknown, arange, entries, scalar, size_of, sizes_of, static, vector
from ..helpers.views import along, cropped, reshaped, transposed
from ..registry import lowers

_TRANSFORMS = {
    "DEFAULT": "asymmetric",
    "STRICT_ALIGN_CORNERS": "align_corners",
    "ALIGN_CORNERS": "align_corners",
    "UNALIGN_CORNERS": "half_pixel",
}


def _positions(g: Graph, size: Size, count: Size, mode: str) -> Tensor:
    last = scalar(g, size - 1, "fp32")
    return g.Clip(sample_offsets(g, last, count, mode), g.like(last, 0), last)


def _changes(x: Tensor, targets: list[Size]) -> dict[int, Size]:
    """The new size of each of the last axes, unless it is known to be the old one."""
    first = x.rank - len(targets)
    return {axis: count for axis, count in enumerate(targets, first) if count != x.sizes[axis]}


def _whole_scales(x: Tensor, targets: list[Size]) -> list[int] | None:
    pairs = zip(x.sizes[x.rank - len(targets) :], targets, strict=True)
    scales = [new // old for old, new in pairs if old and isinstance(new, int) and new % old == 0]
    return scales if len(scales) == len(targets) else None


def _resized(g: Graph, x: Tensor, scales: list[int], transform: str, **attributes: str) -> Tensor:
    if set(scales) == {1}:
        return x
    factors = g.const([1] * (x.rank - len(scales)) + scales, "fp32")
    return g.Resize(x, None, factors, coordinate_transformation_mode=transform, **attributes)


def _repeated(g: Graph, x: Tensor, scales: list[int]) -> Tensor:
    return _resized(g, x, scales, "asymmetric", mode="nearest", nearest_mode="floor")


def _nearest(g: Graph, x: Tensor, targets: list[Size], centred: bool) -> Tensor:
    """Each new pixel takes the old one that its centre, or else its near edge, falls in."""
    if (scales := _whole_scales(x, targets)) is not None:
        return _repeated(g, x, scales)
    # Resize works in floats, and so can miss a position that falls exactly between two pixels.
    result = x
    for axis, count in _changes(x, targets).items():
        halves = g.Add(g.Mul(arange(g, count), 2), int(centred))
        sources = g.Div(g.Mul(halves, vector(g, [size_of(g, x, axis)])), vector(g, [count * 2]))
        result = g.Gather(result, sources, axis=axis)
    return result


def _linear(g: Graph, x: Tensor, targets: list[Size], mode: str) -> Tensor:
    changes = _changes(x, targets)
    if mode == "OFFSET_CORNERS":
        # This mode moves the samples even when their number stays.
        changes = dict(enumerate(targets, x.rank - len(targets)))
    if not changes:
        return x
    x = g.cast(x, "fp32")
    may_centre = mode == "ALIGN_CORNERS" and any(static(count) in (1, None) for count in changes.values())
    # ONNX Runtime interpolates only the spatial axes of an image or a volume.
    if mode in _TRANSFORMS and not may_centre and x.rank in (4, 5) and min(changes) >= 2:
        if (scales := _whole_scales(x, targets)) is not None:
            return _resized(g, x, scales, _TRANSFORMS[mode], mode="linear")
        sizes = vector(g, [*sizes_of(g, x, range(x.rank - len(targets))), *targets])
        return g.Resize(x, None, None, sizes, mode="linear", coordinate_transformation_mode=_TRANSFORMS[mode])
    result = x
    for axis, count in changes.items():
        positions = _positions(g, size_of(g, x, axis), count, mode)
        below, above = g.Floor(positions), g.Ceil(positions)
        low, high = (g.Gather(result, g.cast(side, "int64"), axis=axis) for side in (below, above))
        share = along(g, g.Sub(positions, below).shaped((None,)), axis, x.rank)
        result = g.Add(low, g.Mul(g.Sub(high, low), share))
    return result


def _scaled_sizes(g: Graph, op: Op, x: Tensor, factors: list[float]) -> list[Size]:
    sizes: list[Size] = []
    for axis, factor in zip((-2, -1), factors, strict=True):
        size = op.output.outline[axis]
        if size is not None:
            sizes.append(size)
            continue
        exact = g.Mul(g.cast(vector(g, [size_of(g, x, axis)]), "fp32"), g.const(factor, "fp32"))
        sizes.append(Unknown(g, g.cast(g.Floor(exact), "int64")))
    return sizes


@lowers("upsample_nearest_neighbor")
def upsample_nearest(g: Graph, op: Op, x: Tensor, scale_factor_height: float, scale_factor_width: float) -> Tensor:
    factors = [scale_factor_height, scale_factor_width]
    if all(factor == int(factor) for factor in factors):
        return _repeated(g, x, [int(factor) for factor in factors])
    return _nearest(g, x, _scaled_sizes(g, op, x, factors), centred=False)


@lowers("upsample_bilinear")
def upsample_bilinear(
    g: Graph,
    op: Op,
    x: Tensor,
    scale_factor_height: float,
    scale_factor_width: float,
    align_corners: bool,
    half_pixel_centers: bool | None,
) -> Tensor:
    unaligned = "DEFAULT" if half_pixel_centers is False else "UNALIGN_CORNERS"
    mode = "STRICT_ALIGN_CORNERS" if align_corners else unaligned
    factors = [scale_factor_height, scale_factor_width]
    if x.rank == 4 and all(factor == int(factor) for factor in factors):
        return _resized(g, x, [int(factor) for factor in factors], _TRANSFORMS[mode], mode="linear")
    return _linear(g, x, _scaled_sizes(g, op, x, factors), mode)


@lowers("resize_nearest_neighbor")
def resize_nearest_neighbor(g: Graph, x: Tensor, target_size_height: int, target_size_width: int) -> Tensor:
    return _nearest(g, x, [target_size_height, target_size_width], centred=True)


@lowers("resize_bilinear")
def resize_bilinear(g: Graph, x: Tensor, target_size_height: int, target_size_width: int, sampling_mode: str) -> Tensor:
    return _linear(g, x, [target_size_height, target_size_width], sampling_mode)


@lowers("resize")
def resize(
    g: Graph, op: Op, x: Tensor, shape: Tensor, resized_dims: int, interpolation_mode: str, sampling_mode: str
) -> Tensor:
    mode = sampling_mode
    asked = entries(g, op["shape"], resized_dims)
    if resized_dims > min(len(asked), x.rank):
        raise InvalidModelError(f"resized_dims is {resized_dims}, which is more than the axes given")
    targets: list[Size] = []
    for axis in range(-resized_dims, 0):
        count, size = asked[axis], size_of(g, x, axis)
        if isinstance(count, Unknown):
            count = Unknown(g, g.Where(g.Equal(count.tensor, 0), vector(g, [size]), count.tensor))
        targets.append(count or size)
    if interpolation_mode == "LINEAR":
        return _linear(g, x, targets, mode)
    if mode in ("DEFAULT", "UNALIGN_CORNERS"):
        # Apple's tests have DEFAULT behave as resize_nearest_neighbor does.
        return _nearest(g, x, targets, centred=True)
    result = x
    for axis, count in enumerate(targets, x.rank - resized_dims):
        nearest = g.Floor(g.Add(_positions(g, size_of(g, x, axis), count, mode), g.const(0.5, "fp32")))
        result = g.Gather(result, g.cast(nearest, "int64"), axis=axis)
    return result


@lowers("crop")
def crop(g: Graph, x: Tensor, crop_height: tuple[int, ...], crop_width: tuple[int, ...]) -> Tensor:
    return cropped(g, x, crop_height + crop_width, [x.rank - 2, x.rank - 1])


@lowers("resample")
def resample(g: Graph, op: Op, x: Tensor, coordinates: Tensor, coordinates_format: str, **_: Any) -> Tensor:
    if coordinates_format == "yx":
        coordinates = g.Gather(coordinates, [1, 0], axis=3)
    return sampled(g, op, x, g.cast(coordinates, "fp32"))


@lowers("affine")
def affine(
    g: Graph, op: Op, x: Tensor, transform_matrix: Tensor, output_height: int, output_width: int, **_: Any
) -> Tensor:
    def ticks(count: int) -> Tensor:
        edge = 1 if op.settings["align_corners"] else 1 - 1 / count
        return g.const(np.linspace(-edge, edge, count)[:, None], "fp32")

    matrices = g.Reshape(transform_matrix, [-1, 1, 1, 2, 3])
    across, down, origin = (g.Gather(matrices, column, axis=4) for column in range(3))
    rows = g.Add(g.Mul(g.Unsqueeze(ticks(output_height), [1]), down), origin)
    grid = g.Add(g.Mul(ticks(output_width), across), rows)
    return sampled(g, op, x, g.Expand(grid, vector(g, [size_of(g, x, 0), 1, 1, 1])))


@lowers("crop_resize")
def crop_resize(
    g: Graph,
    op: Op,
    x: Tensor,
    roi: Tensor | None,
    boxes: Tensor | None,
    box_indices: Tensor | None,
    target_height: int,
    target_width: int,
    spatial_scale: float,
    box_coordinate_mode: str,
    pad_value: float,
    **_: Any,
) -> Tensor:
    batch, channels, height, width = sizes_of(g, x)
    regions = roi or boxes
    assert regions is not None
    count = size_of(g, regions, 0)
    table = g.Flatten(g.cast(regions, "fp32"))
    # Each box is read from the images in its row of `images`.
    if roi is None:
        images = g.Unsqueeze(arange(g, count) if box_indices is None else g.cast(box_indices, "int64"), [1])
    elif roi.sizes[2] == 5:
        images, table = g.cast(g.Slice(table, [0], [1], [1]), "int64"), g.Slice(table, [1], [5], [1])
    else:
        images = g.Unsqueeze(arange(g, batch), [0])
    columns = g.node("Split", [scaled(g, table, spatial_scale), [1] * 4], ["fp32"] * 4, axis=1)
    y = int(box_coordinate_mode.endswith("WIDTH_FIRST"))
    rows, rows_outside = box_samples(g, op, columns[y], columns[y + 2], height, target_height)
    across, across_outside = box_samples(g, op, columns[1 - y], columns[3 - y], width, target_width)

    # From here the axes are box, image, row, column and channel.
    pixels = reshaped(g, transposed(g, x, [0, 2, 3, 1]), [batch * height * width, channels])
    rows, across = g.Unsqueeze(rows, [1, 3]), g.Unsqueeze(across, [1, 2])
    first_rows = g.Mul(g.Unsqueeze(images, [2, 3]), vector(g, [height]))

    def blend(positions: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return g.Add(low, g.Mul(g.Sub(high, low), g.Unsqueeze(g.Sub(positions, g.Floor(positions)), [4])))

    def line(row: Tensor) -> Tensor:
        start = g.Mul(g.Add(first_rows, g.cast(row, "int64")), vector(g, [width]))
        sides = (g.cast(side, "int64") for side in (g.Floor(across), g.Ceil(across)))
        return blend(across, *(g.Gather(pixels, g.Add(start, side)) for side in sides))

    outside = g.Or(g.Unsqueeze(rows_outside, [1, 3, 4]), g.Unsqueeze(across_outside, [1, 2, 4]))
    crops = g.Where(outside, g.like(x, pad_value), blend(rows, line(g.Floor(rows)), line(g.Ceil(rows))))
    crops = g.Transpose(crops, perm=[0, 1, 4, 2, 3])
    return crops if roi is not None else g.Squeeze(crops, [1])
