"""Resizing, cropping and sampling of images."""

from collections.abc import Callable, Sequence

import numpy as np

from ...errors import RunError
from ...mil.ir import Op
from ...mil.types import Array
from ..registry import evaluates
from ..values import along, expect_shape, integers, positions
from ..windows import padded

# Where output pixels `i` of `m` fall among `n` input pixels. Multiplying before dividing keeps exact points exact.
_GRIDS: dict[str, Callable[[Array, float, int], Array]] = {
    "DEFAULT": lambda i, n, m: i * n / m,
    "STRICT_ALIGN_CORNERS": lambda i, n, m: i * (n - 1) / max(m - 1, 1),
    "ALIGN_CORNERS": lambda i, n, m: i * (n - 1) / (m - 1) if m > 1 else i + (n - 1) / 2,
    "OFFSET_CORNERS": lambda i, n, m: (i + 0.5) * max(n - 1, 1) / m,
    "UNALIGN_CORNERS": lambda i, n, m: (i + 0.5) * n / m - 0.5,
}
# A sample this close to the edge of an image is inside it, whatever the rounding of its box.
_EDGE = 1e-4


def _grid(sampling_mode: str, size: float, count: int) -> Array:
    return np.clip(_GRIDS[sampling_mode](np.arange(count), size, count), 0, size - 1)


def _interpolated(x: Array, points: Array, axis: int) -> Array:
    low, high = np.floor(points).astype(np.int64), np.ceil(points).astype(np.int64)
    share = along((points - low).astype(np.result_type(x, np.float32)), axis, x.ndim)
    first = x.take(low, axis)
    return np.where(share == 0, first, first * (1 - share) + x.take(high, axis) * share)


def _linear(x: Array, sizes: Sequence[int], sampling_mode: str) -> Array:
    for axis, size in enumerate(sizes, -len(sizes)):
        x = _interpolated(x, _grid(sampling_mode, x.shape[axis], size), axis)
    return x


def _nearest(x: Array, sizes: Sequence[int], sampling_mode: str) -> Array:
    for axis, size in enumerate(sizes, -len(sizes)):
        x = x.take(np.floor(_grid(sampling_mode, x.shape[axis], size) + 0.5 + 1e-9).astype(np.int64), axis)
    return x


def _scaled(op: Op, x: Array, scales: tuple[float, float]) -> list[int]:
    """A declared size wins: coremltools computed it before the scale was rounded to its stored type."""
    sizes = [int(np.float32(scale) * np.float32(size)) for scale, size in zip(scales, x.shape[-2:], strict=True)]
    declared = op.output.outline[-2:]
    return [d if d is not None and abs(d - size) <= 1 else size for d, size in zip(declared, sizes, strict=True)]


@evaluates("resize_bilinear")
def resize_bilinear(x: Array, target_size_height: int, target_size_width: int, sampling_mode: str) -> Array:
    return _linear(x, (target_size_height, target_size_width), sampling_mode)


@evaluates("resize_nearest_neighbor")
def resize_nearest_neighbor(x: Array, target_size_height: int, target_size_width: int) -> Array:
    # coremltools writes this op for TensorFlow's half-pixel centers.
    return _nearest(x, (target_size_height, target_size_width), "UNALIGN_CORNERS")


@evaluates("resize")
def resize(x: Array, shape: Array, resized_dims: int, interpolation_mode: str, sampling_mode: str) -> Array:
    if not 0 <= resized_dims <= min(shape.size, x.ndim):
        raise RunError(f"cannot resize {resized_dims} axes of {list(x.shape)} to {integers(shape)}")
    wanted = integers(shape)
    sizes = [wanted[axis] or x.shape[axis] for axis in range(-resized_dims, 0)]
    if interpolation_mode == "LINEAR":
        return _linear(x, sizes, sampling_mode)
    # With the default mode this op stands in for resize_nearest_neighbor, when sizes are computed.
    return _nearest(x, sizes, "UNALIGN_CORNERS" if sampling_mode == "DEFAULT" else sampling_mode)


@evaluates("upsample_bilinear")
def upsample_bilinear(
    op: Op,
    x: Array,
    scale_factor_height: float,
    scale_factor_width: float,
    align_corners: bool,
    half_pixel_centers: bool | None,
) -> Array:
    unaligned = "DEFAULT" if half_pixel_centers is False else "UNALIGN_CORNERS"
    mode = "STRICT_ALIGN_CORNERS" if align_corners else unaligned
    return _linear(x, _scaled(op, x, (scale_factor_height, scale_factor_width)), mode)


@evaluates("upsample_nearest_neighbor")
def upsample_nearest_neighbor(op: Op, x: Array, scale_factor_height: float, scale_factor_width: float) -> Array:
    for axis, size in enumerate(_scaled(op, x, (scale_factor_height, scale_factor_width)), -2):
        x = x.take(np.arange(size) * x.shape[axis] // size, axis)
    return x


@evaluates("crop")
def crop(x: Array, crop_height: tuple[int, int], crop_width: tuple[int, int]) -> Array:
    return padded(x, [(-before, -after) for before, after in (crop_height, crop_width)])


def _corners(boxes: Array, box_coordinate_mode: str) -> Array:
    """[box, start or end, height or width]."""
    pairs = boxes.astype(np.float64).reshape(-1, 2, 2)
    if "WIDTH" in box_coordinate_mode:
        pairs = pairs[:, :, ::-1]
    if "CENTER" in box_coordinate_mode:
        pairs = np.stack([pairs[:, 0] - pairs[:, 1] / 2, pairs[:, 0] + pairs[:, 1] / 2], 1)
    return pairs


def _patch(images: Array, box: Array, sizes: tuple[int, int], sampling_mode: str, pad_value: float) -> Array:
    inside = np.ones(sizes, bool)
    for axis, (start, end), count in zip((-2, -1), box.T, sizes, strict=True):
        last = images.shape[axis] - 1
        if start > max(end, last + _EDGE) and sampling_mode == "UNALIGN_CORNERS":
            # The documentation forbids a box that runs back from beyond the image. Apple's test expects all of it.
            start, end = 0, last
        points = start + np.copysign(_grid(sampling_mode, abs(end - start) + 1, count), end - start)
        inside &= along((points >= -_EDGE) & (points <= last + _EDGE), axis, 2)
        images = _interpolated(images, np.clip(np.nan_to_num(points), 0, last), axis)
    return np.where(inside, images, pad_value)


@evaluates("crop_resize")
def crop_resize(
    x: Array,
    roi: Array | None,
    boxes: Array,
    box_indices: Array | None,
    target_height: int,
    target_width: int,
    normalized_coordinates: bool,
    spatial_scale: float,
    box_coordinate_mode: str,
    sampling_mode: str,
    pad_value: float,
) -> Array:
    if roi is not None:
        rows = roi.reshape(len(roi), roi.shape[2])
        boxes = rows[:, -4:]
        # Without an index of its own, a box is cut from every image.
        sources = rows[:, :1] if rows.shape[1] == 5 else np.tile(np.arange(len(x)), (len(rows), 1))
    else:
        sources = np.arange(len(boxes)) if box_indices is None else box_indices
    corners = _corners(boxes, box_coordinate_mode) * spatial_scale
    if normalized_coordinates:
        corners *= np.array(x.shape[2:]) - 1
    sizes = target_height, target_width
    result = np.empty((*sources.shape, x.shape[1], *sizes), x.dtype)
    for n, (source, box) in enumerate(zip(positions(sources, len(x), validate=True), corners, strict=True)):
        result[n] = _patch(x[source], box, sizes, sampling_mode, pad_value)
    return result


def _pixels(coordinates: Array, size: int, coordinates_mode: str, align_corners: bool) -> Array:
    lowest = {"unnormalized": None, "normalized_minus_one_to_one": -1, "normalized_zero_to_one": 0}
    low = lowest[coordinates_mode]
    if low is None:
        return coordinates
    unit = (coordinates - low) / (1 - low)
    return np.asarray(unit * (size - 1) if align_corners else unit * size - 0.5)


def _mirrored(points: Array, size: int, padding_mode: str) -> Array:
    """Where mirrors put each point. Apple's tests, like PyTorch, settle a tie after that."""
    if padding_mode not in ("reflection", "symmetric"):
        return points
    low, high = (0, size - 1) if padding_mode == "reflection" else (-0.5, size - 0.5)
    bounces, rest = np.divmod(np.abs(points - low), max(high - low, 1))
    return np.clip(np.where(bounces % 2 == 0, low + rest, high - rest), 0, size - 1)


def _taps(points: Array, sampling_mode: str) -> list[tuple[Array, Array]]:
    """The pixels that contribute along one axis, with their weights."""
    if sampling_mode == "nearest":
        pairs = [(np.rint(points), np.ones_like(points))]
    else:
        low = np.floor(points)
        pairs = [(low, 1 - (points - low)), (low + 1, points - low)]
    return [(np.clip(np.nan_to_num(at), -(2**62), 2**62).astype(np.int64), w) for at, w in pairs]


@evaluates("resample")
def resample(
    x: Array,
    coordinates: Array,
    sampling_mode: str,
    padding_mode: str,
    padding_value: float,
    coordinates_mode: str,
    align_corners: bool,
    coordinates_format: str = "xy",
) -> Array:
    across, down = {"xy": (0, 1), "yx": (1, 0)}[coordinates_format]
    batch, channels, height, width = x.shape
    coordinates = expect_shape("coordinates", coordinates, batch, *coordinates.shape[1:3], 2).astype(x.dtype)
    rows, columns = (
        _taps(_mirrored(_pixels(along_axis, size, coordinates_mode, align_corners), size, padding_mode), sampling_mode)
        for along_axis, size in ((coordinates[..., down], height), (coordinates[..., across], width))
    )
    image = along(np.arange(batch), 0, 3)
    result = np.zeros((batch, *coordinates.shape[1:3], channels), x.dtype)
    for row, row_weight in rows:
        for column, column_weight in columns:
            i, j = np.clip(row, 0, height - 1), np.clip(column, 0, width - 1)
            values = x[image, :, i, j]
            if padding_mode == "constant":
                values = np.where(((i == row) & (j == column))[..., None], values, padding_value)
            result += values * (row_weight * column_weight)[..., None]
    return result.transpose(0, 3, 1, 2)


@evaluates("affine")
def affine(
    x: Array,
    transform_matrix: Array,
    output_height: int,
    output_width: int,
    sampling_mode: str,
    padding_mode: str,
    padding_value: float,
    coordinates_mode: str,
    align_corners: bool,
) -> Array:

    def centers(count: int) -> Array:
        return np.linspace(-1, 1, count) if align_corners else (2 * np.arange(count) + 1) / count - 1

    across, down = np.meshgrid(centers(output_width), centers(output_height))
    points = np.stack([across, down, np.ones_like(down)], -1)
    coordinates = points @ transform_matrix.reshape(-1, 1, 2, 3).swapaxes(2, 3)
    coordinates = np.broadcast_to(coordinates, (len(x), *coordinates.shape[1:]))
    return resample(x, coordinates, sampling_mode, padding_mode, padding_value, coordinates_mode, align_corners)
