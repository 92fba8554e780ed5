"""Reading an image at computed coordinates."""

from ...mil.ir import Op
from ..graph import Graph, Tensor
from .arithmetic import scaled, shifted
from .sizes import Size, arange, scalar, size_of, sizes_of, static, vector
from .views import filled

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


def sampled(g: Graph, op: Op, x: Tensor, coordinates: Tensor) -> Tensor:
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


def box_samples(g: Graph, op: Op, first: Tensor, second: Tensor, size: Size, count: int) -> tuple[Tensor, Tensor]:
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


def sample_offsets(g: Graph, length: Tensor, count: Size, mode: str) -> Tensor:
    """Where `count` samples fall in a run of pixels, from its first one. Its last one is `length` further on."""
    steps, total = arange(g, count, "fp32"), scalar(g, count, "fp32")
    one, half = g.like(length, 1), g.like(length, 0.5)
    if mode == "DEFAULT":
        return g.Div(g.Mul(steps, g.Add(length, one)), total)
    if mode == "UNALIGN_CORNERS":
        return g.Sub(g.Div(g.Mul(g.Add(steps, half), g.Add(length, one)), total), half)
    if mode == "OFFSET_CORNERS":
        return g.Div(g.Mul(g.Add(steps, half), g.Max(length, one)), total)
    if mode == "ALIGN_CORNERS" and static(count) in (1, None):
        steps = g.Where(g.Equal(total, one), half, steps)
    return g.Div(g.Mul(steps, length), g.Max(g.Sub(total, one), one))
