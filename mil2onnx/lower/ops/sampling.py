"""The image ops that read at computed coordinates."""

from typing import Any

import numpy as np

from ...mil.ir import Op
from ..graph import Graph, Tensor
from ..registry import lowers
from .elementwise import scaled, shifted
from .image import sample_offsets
from .sizes import Size, arange, scalar, size_of, sizes_of, vector
from .views import filled, reshaped, transposed

# ONNX's mode, and the align_corners that it needs: ONNX mirrors about wherever -1 and 1 lie.
_PADDINGS = {
    "constant": ("zeros", None),
    "border": ("border", None),
    "reflection": ("reflection", True),
    "symmetric": ("reflection", False),
}


def _to_pixels(g: Graph, grid: Tensor, sizes: Tensor, aligned: bool) -> Tensor:
    fraction = scaled(g, shifted(g, grid, 1), 0.5)
    return g.Mul(fraction, shifted(g, sizes, -1)) if aligned else shifted(g, g.Mul(fraction, sizes), -0.5)


def _to_grid(g: Graph, pixels: Tensor, sizes: Tensor, aligned: bool) -> Tensor:
    if aligned:
        return shifted(g, g.Div(scaled(g, pixels, 2), g.Max(shifted(g, sizes, -1), g.like(sizes, 1))), -1)
    return shifted(g, g.Div(shifted(g, scaled(g, pixels, 2), 1), sizes), -1)


def _mirrored(g: Graph, pixels: Tensor, sizes: Tensor, aligned: bool) -> Tensor:
    """Core ML and PyTorch mirror a point into the image and then round it. ONNX rounds first, which moves ties."""
    margin = 0 if aligned else 0.5
    period = g.Max(scaled(g, shifted(g, sizes, 2 * margin - 1), 2), g.like(sizes, 1))
    phase = g.Mod(g.Abs(shifted(g, pixels, margin)), period, fmod=1)
    return shifted(g, g.Min(phase, g.Sub(period, phase)), -margin)


def _sampled(g: Graph, op: Op, x: Tensor, coordinates: Tensor) -> Tensor:
    """Read `x` at points (x, y), with the settings that resample and affine share."""
    mode = {"bilinear": "linear", "nearest": "nearest"}[op.settings["sampling_mode"]]
    padding, needs_aligned = _PADDINGS[op.settings["padding_mode"]]
    units = op.settings["coordinates_mode"]
    given_aligned = op.settings["align_corners"] and units != "unnormalized"
    aligned = given_aligned if needs_aligned is None else needs_aligned
    grid = shifted(g, scaled(g, coordinates, 2), -1) if units == "normalized_zero_to_one" else coordinates
    sizes = g.cast(vector(g, sizes_of(g, x, (3, 2))), "fp32")
    mirrors_first = mode == "nearest" and padding == "reflection"
    if units == "unnormalized" or aligned != given_aligned or mirrors_first:
        pixels = grid if units == "unnormalized" else _to_pixels(g, grid, sizes, given_aligned)
        if mirrors_first:
            pixels, padding = _mirrored(g, pixels, sizes, aligned), "border"
        # Rounding first keeps the change of units from deciding a tie.
        grid = _to_grid(g, g.Round(pixels) if mode == "nearest" else pixels, sizes, aligned)
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": int(aligned)}
    result = g.GridSample(x, grid, **attributes)
    value = op.settings["padding_value"]
    if padding != "zeros" or value == 0:
        return result
    inside = g.GridSample(filled(g, [size_of(g, x, 0), 1, *sizes_of(g, x, (2, 3))], 1), grid, **attributes)
    return g.Add(result, scaled(g, g.Sub(g.like(x, 1), inside), value))


@lowers("resample")
def resample(g: Graph, op: Op, x: Tensor, coordinates: Tensor, coordinates_format: str, **_: Any) -> Tensor:
    if coordinates_format == "yx":
        coordinates = g.Gather(coordinates, [1, 0], axis=3)
    return _sampled(g, op, x, g.cast(coordinates, "fp32"))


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
    return _sampled(g, op, x, g.Expand(grid, vector(g, [size_of(g, x, 0), 1, 1, 1])))


def _box_samples(g: Graph, op: Op, first: Tensor, second: Tensor, size: Size, count: int) -> tuple[Tensor, Tensor]:
    """Along one axis: the positions [boxes, count] that are read, and whether each is outside the image."""
    last = scalar(g, size - 1, "fp32")
    if op.settings["box_coordinate_mode"].startswith("CENTER"):
        half = scaled(g, second, 0.5)
        first, second = g.Sub(first, half), g.Add(first, half)
    if op.settings["normalized_coordinates"]:
        first, second = g.Mul(first, last), g.Mul(second, last)
    mode = op.settings["sampling_mode"]
    if mode == "UNALIGN_CORNERS":
        # The documentation forbids a box that runs back from beyond the image. Apple's test expects all of it.
        whole = g.Greater(first, g.Max(second, shifted(g, last, 1e-4)))
        first, second = g.Where(whole, g.like(last, 0), first), g.Where(whole, last, second)
    extent = g.Sub(second, first)
    positions = g.Add(first, g.Mul(g.Sign(extent), sample_offsets(g, g.Abs(extent), count, mode)))
    # Samples stay within their box, as those of resize_bilinear stay within the image.
    positions = g.Min(g.Max(positions, g.Min(first, second)), g.Max(first, second))
    inside = g.Clip(positions, g.like(last, 0), last)
    # A box that ends on the last pixel must not lose it to rounding.
    return inside, g.Greater(g.Abs(g.Sub(positions, inside)), g.like(last, 1e-4))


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
    given = roi or boxes
    assert given is not None
    count = size_of(g, given, 0)
    table = g.Flatten(g.cast(given, "fp32"))
    # Each box is read from the images in its row of `images`.
    if roi is None:
        images = g.Unsqueeze(arange(g, count) if box_indices is None else g.cast(box_indices, "int64"), [1])
    elif roi.sizes[2] == 5:
        images, table = g.cast(g.Slice(table, [0], [1], [1]), "int64"), g.Slice(table, [1], [5], [1])
    else:
        images = g.Unsqueeze(arange(g, batch), [0])
    columns = g.node("Split", [scaled(g, table, spatial_scale), [1] * 4], ["fp32"] * 4, axis=1)
    y = int(box_coordinate_mode.endswith("WIDTH_FIRST"))
    rows, rows_outside = _box_samples(g, op, columns[y], columns[y + 2], height, target_height)
    across, across_outside = _box_samples(g, op, columns[1 - y], columns[3 - y], width, target_width)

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
