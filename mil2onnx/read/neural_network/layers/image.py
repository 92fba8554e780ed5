"""Padding, cropping and resizing of the last two axes."""

from typing import Any

import numpy as np

from ....mil.ir import Value
from ..builder import LayerBuilder
from ..problems import chosen, height_and_width, need
from ..registry import translates
from .windows import borders

_SAMPLING_MODES = ["STRICT_ALIGN_CORNERS", "ALIGN_CORNERS", "DEFAULT", "OFFSET_CORNERS"]
_BOX_MODES = ["CORNERS_HEIGHT_FIRST", "CORNERS_WIDTH_FIRST", "CENTER_SIZE_HEIGHT_FIRST", "CENTER_SIZE_WIDTH_FIRST"]
_LINEAR_MODES = [
    {"align_corners": False, "half_pixel_centers": False},
    {"align_corners": True},
    {"align_corners": False},
]


@translates("padding")
def padding(b: LayerBuilder, p: Any, x: Value) -> Value:
    amounts = b.vector(borders(p.paddingAmounts))
    if p.HasField("reflection") or p.HasField("replication"):
        return b.op("pad", x=x, pad=amounts, mode="reflect" if p.HasField("reflection") else "replicate")
    return b.op("pad", x=x, pad=amounts, constant_val=p.constant.value)


@translates("crop")
def crop(b: LayerBuilder, p: Any, x: Value, like: Value | None = None) -> Value:
    if like is None:
        amounts = borders(p.cropAmounts)
        return b.op("crop", x=x, crop_height=amounts[:2], crop_width=amounts[2:])
    for axis, offset in zip((-2, -1), height_and_width(p.offset, 0, "offset"), strict=True):
        x = b.take(x, axis, offset, b.size(like, axis))
    return x


@translates("upsample")
def upsample(b: LayerBuilder, p: Any, x: Value) -> Value:
    height, width = height_and_width(p.fractionalScalingFactor or p.scalingFactor, 1, "scaling factor")
    need(0 < height < 2**31 and 0 < width < 2**31, f"cannot scale by {height} and {width}")
    settings: dict[str, Any] = {"scale_factor_height": height, "scale_factor_width": width}
    kind = chosen(p.mode, ["upsample_nearest_neighbor", "upsample_bilinear"], "mode")
    if kind == "upsample_bilinear":
        settings |= chosen(p.linearUpsampleMode, _LINEAR_MODES, "linear mode")

    def upsampled(images: Value) -> Value:
        batch, channels, rows, columns = images.outline
        shape = (batch, channels, _scaled(rows, height), _scaled(columns, width))
        return b.op(kind, x=images, result_shape=shape, **settings)

    return b.on_images(x, upsampled)


def _scaled(size: int | None, factor: float) -> int | None:
    if size is None:
        return None
    return size * factor if isinstance(factor, int) else int(np.float32(size) * np.float32(factor))


@translates("resizeBilinear")
def resize_bilinear(b: LayerBuilder, p: Any, x: Value) -> Value:
    height, width = height_and_width(p.targetSize, 1, "target size")
    mode = chosen(p.mode.samplingMethod, _SAMPLING_MODES, "sampling mode")
    settings = {"target_size_height": height, "target_size_width": width, "sampling_mode": mode}
    return b.on_images(x, lambda images: b.op("resize_bilinear", x=images, **settings))


@translates("cropResize")
def crop_resize(b: LayerBuilder, p: Any, x: Value, boxes: Value) -> Value:
    """A box of five numbers starts with the index of its image. One of four is cut from every image."""
    boxes = b.with_rank(boxes, 5)
    has_one_step = x.rank == 4 or (x.rank == 5 and x.outline[0] in (1, None))
    need(has_one_step and boxes.outline[2] in (4, 5, None), f"cannot cut {boxes!r} from {x!r}")
    images = b.squeeze(x, range(x.rank - 4))
    height, width = height_and_width(p.targetSize, 1, "target size")
    images_per_box = {4: images.outline[0], 5: 1, None: None}[boxes.outline[2]]
    return b.op(
        "crop_resize",
        x=images,
        roi=boxes,
        target_height=height,
        target_width=width,
        normalized_coordinates=p.normalizedCoordinates,
        spatial_scale=p.spatialScale or 1.0,
        box_coordinate_mode=chosen(p.boxIndicesMode.boxMode, _BOX_MODES, "box mode"),
        sampling_mode=chosen(p.mode.samplingMethod, _SAMPLING_MODES, "sampling mode"),
        result_shape=(None, images_per_box, None, None, None),
    )


@translates("reorganizeData")
def reorganize_data(b: LayerBuilder, p: Any, x: Value) -> Value:
    kind = chosen(p.mode, ["space_to_depth", "depth_to_space", "pixel_shuffle"], "mode")
    setting = "upscale_factor" if kind == "pixel_shuffle" else "block_size"
    return b.on_images(x, lambda images: b.op(kind, x=images, **{setting: p.blockSize}))
