"""Resizing, cropping and sampling of images."""

from ..schema import Family, choice, flag, integer, integers, number, operand, optional
from ..traits import EXACT, INTERPOLATED, MOVES, NONE, Role
from ..types import IOS16, IOS17

op = Family("image")

_GRID = choice("sampling_mode", "DEFAULT STRICT_ALIGN_CORNERS ALIGN_CORNERS OFFSET_CORNERS UNALIGN_CORNERS", "DEFAULT")
_SCALES = [number("scale_factor_height", 1), number("scale_factor_width", 1)]
_SAMPLING = [
    choice("sampling_mode", "bilinear nearest"),
    choice("padding_mode", "constant border reflection symmetric"),
    number("padding_value"),
]
_BOX_MODES = "CORNERS_HEIGHT_FIRST CORNERS_WIDTH_FIRST CENTER_SIZE_HEIGHT_FIRST CENTER_SIZE_WIDTH_FIRST"

op("crop", ["x", integers("crop_height"), integers("crop_width")], MOVES, EXACT)
op("resize_nearest_neighbor", ["x", integer("target_size_height"), integer("target_size_width")], MOVES, EXACT)
op("upsample_nearest_neighbor", ["x", *_SCALES], MOVES, EXACT)
op(
    "resize_bilinear",
    ["x", integer("target_size_height", 1), integer("target_size_width", 1), _GRID],
    NONE,
    INTERPOLATED,
)
op(
    "upsample_bilinear",
    ["x", *_SCALES, flag("align_corners", True), flag("half_pixel_centers", None, since=IOS16)],
    NONE,
    INTERPOLATED,
)
op(
    "resize",
    [
        "x",
        operand("shape", Role.SIZE),
        integer("resized_dims"),
        choice("interpolation_mode", "LINEAR NEAREST_NEIGHBOR", "LINEAR"),
        _GRID,
    ],
    NONE,
    INTERPOLATED,
    since=IOS17,
)
op(
    "crop_resize",
    [
        "x",
        operand("roi", until=IOS16),
        operand("boxes", since=IOS17),
        optional("box_indices", Role.INDEX, since=IOS17),
        integer("target_height", 1),
        integer("target_width", 1),
        flag("normalized_coordinates", False),
        number("spatial_scale", 1.0),
        choice("box_coordinate_mode", _BOX_MODES, "CORNERS_HEIGHT_FIRST"),
        _GRID,
        number("pad_value", 0.0, since=IOS16),
    ],
    NONE,
    INTERPOLATED,
)
op(
    "affine",
    [
        "x",
        operand("transform_matrix"),
        integer("output_height"),
        integer("output_width"),
        *_SAMPLING,
        choice("coordinates_mode", "normalized_minus_one_to_one"),
        flag("align_corners"),
    ],
    NONE,
    INTERPOLATED,
)
op(
    "resample",
    [
        "x",
        operand("coordinates"),
        *_SAMPLING,
        choice("coordinates_mode", "unnormalized normalized_minus_one_to_one normalized_zero_to_one"),
        flag("align_corners"),
        # Only Apple's compiler writes these two.
        choice("coordinates_format", "xy yx", "xy"),
        choice("coordinates_type", "absolute", "absolute"),
    ],
    NONE,
    INTERPOLATED,
)
