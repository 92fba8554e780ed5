import numpy as np

from .case import const, given, ints, op, rand, shaped, sized, want

ROW = given([[[[0, 12]]]])
SQUARE = np.arange(16).reshape(1, 1, 4, 4)
# Two pixels resized to four, and to one.
MODES = {
    "DEFAULT": ([0, 6, 12, 12], [0]),
    "STRICT_ALIGN_CORNERS": ([0, 4, 8, 12], [0]),
    "ALIGN_CORNERS": ([0, 4, 8, 12], [6]),
    "OFFSET_CORNERS": ([1.5, 4.5, 7.5, 10.5], [6]),
    "UNALIGN_CORNERS": ([0, 3, 9, 12], [6]),
}


def _row(values):
    return want([[[values]]])


def cases():
    yield from _resizes()
    yield from _crops()
    yield from _samples()


def _resizes():
    image, five = rand(2, 2, 3, 5), given([[[[0, 1, 2, 3, 4]]]])
    yield op("resize_bilinear-default", _row([0]), x=ROW, opset=15)
    for mode, (four, one) in MODES.items():
        yield op(f"resize_bilinear-{mode}", _row(four), x=ROW, target_size_width=4, sampling_mode=mode)
        yield op(f"resize_bilinear-{mode}_to_one", _row(one), x=ROW, sampling_mode=mode)
        sizes = {"target_size_height": 7, "target_size_width": 3}
        yield op(f"resize_bilinear-{mode}_image", shaped(2, 2, 7, 3), x=image, **sizes, sampling_mode=mode)
        for interpolation in ("LINEAR", "NEAREST_NEIGHBOR"):
            settings = {"resized_dims": 2, "interpolation_mode": interpolation, "sampling_mode": mode}
            yield op(f"resize-{mode}_{interpolation}", shaped(2, 2, 8, 4), x=image, shape=sized([8, 4]), **settings)
    yield op("resize-default", _row([0, 6, 12, 12]), x=ROW, shape=[0, 4], resized_dims=2)
    yield op("resize-zero", shaped(2, 2, 3, 2), x=image, shape=ints([0, 0, 2]), resized_dims=2)
    yield op("resize-volume", shaped(2, 3, 2, 7), x=image, shape=[3, 2, 7], resized_dims=3)
    yield op("resize_bilinear-rank3", shaped(2, 4, 4), x=rand(2, 3, 5), target_size_height=4, target_size_width=4)
    yield op("resize_nearest_neighbor", _row([1, 3]), x=five, target_size_height=1, target_size_width=2)
    yield op("resize_nearest_neighbor-whole", _row([0, 0, 12, 12]), x=ROW, target_size_height=1, target_size_width=4)
    yield op("upsample_nearest_neighbor-default", _row([0, 12]), x=ROW)
    yield op(
        "upsample_nearest_neighbor", want([[[[0, 0, 12, 12]] * 2]]), x=ROW, scale_factor_height=2, scale_factor_width=2
    )
    yield op("upsample_nearest_neighbor-fraction", _row([0, 0, 12]), x=ROW, scale_factor_width=1.5)
    yield op("upsample_nearest_neighbor-rank3", shaped(2, 9, 5), x=rand(2, 3, 5), scale_factor_height=3)
    yield op("upsample_bilinear-default", _row([0, 4, 8, 12]), x=ROW, scale_factor_width=2, opset=15)
    unaligned = {"x": ROW, "scale_factor_width": 2, "align_corners": False}
    yield op("upsample_bilinear-unaligned", _row([0, 3, 9, 12]), **unaligned)
    yield op("upsample_bilinear-corners", _row([0, 6, 12, 12]), **unaligned, half_pixel_centers=False)
    scales = {"scale_factor_height": 2.5, "scale_factor_width": 0.5}
    yield op("upsample_bilinear-fraction", shaped(2, 2, 7, 2), x=image, **scales, align_corners=False)


def _crops():
    x, target = given(SQUARE), {"target_height": 2, "target_width": 2, "sampling_mode": "ALIGN_CORNERS"}
    middle = [[[[5, 6], [9, 10]]]]

    def roi(*boxes):
        return sized(np.reshape(boxes, (len(boxes), 1, -1, 1, 1)), "fp32")

    yield op("crop", want([[[[4, 5]]]]), x=x, crop_height=[1, 2], crop_width=[0, 2])
    yield op("crop_resize-default", want([[[[[6]]]]]), x=x, roi=roi([1, 2, 3, 3]), opset=15)
    yield op("crop_resize-reversed", want([[[[[10, 9], [6, 5]]]]]), x=x, roi=roi([2, 2, 1, 1]), **target, opset=16)
    two = given(np.concatenate([SQUARE * 0, SQUARE]))
    yield op(
        "crop_resize-indexed", want([middle]), x=two, roi=roi([1, 2, 2, 4, 4]), spatial_scale=0.5, **target, opset=16
    )
    yield op("crop_resize-every_image", shaped(1, 2, 1, 2, 2), x=two, roi=roi([0, 1, 2, 3]), **target, opset=15)
    boxes = {
        "CORNERS_HEIGHT_FIRST": [0, 1, 2, 2],
        "CORNERS_WIDTH_FIRST": [1, 0, 2, 2],
        "CENTER_SIZE_HEIGHT_FIRST": [1, 1.5, 2, 1],
        "CENTER_SIZE_WIDTH_FIRST": [1.5, 1, 1, 2],
    }
    for mode, box in boxes.items():
        yield op(
            f"crop_resize-{mode}",
            want([[[[1, 2], [9, 10]]]]),
            x=x,
            boxes=given([box]),
            box_coordinate_mode=mode,
            **target,
        )
    outside = {"boxes": given([[0, 0, 1, 2]]), "normalized_coordinates": True, "pad_value": -1.0}
    yield op("crop_resize-outside", want([[[[0, -1], [12, -1]]]]), x=two, box_indices=ints([1]), **outside, **target)
    for mode in MODES:
        some = {"boxes": given([[0.5, 1, 3, 2.25], [3, 3, 1, 0.5], [1, 1, 1.5, 1]]), "box_indices": [1, 0, 1]}
        sizes = {"target_height": 3, "target_width": 2, "sampling_mode": mode}
        yield op(f"crop_resize-{mode}", shaped(3, 2, 3, 2), x=rand(2, 2, 4, 5), **some, **sizes)


def _samples():
    x = given([[[[1, 2, 4], [0, 0, 0]]]])
    plain = {
        "sampling_mode": "bilinear",
        "padding_value": 9.0,
        "coordinates_mode": "unnormalized",
        "align_corners": True,
    }
    across = given([[[[-2, 0], [-0.5, 0], [1.5, 0], [3, 0]]]])
    paddings = {
        "constant": [9, 5, 3, 9],
        "border": [1, 1, 3, 4],
        "reflection": [4, 1.5, 3, 2],
        "symmetric": [2, 1, 3, 4],
    }
    for padding, values in paddings.items():
        yield op(f"resample-{padding}", _row(values), x=x, coordinates=across, padding_mode=padding, **plain, opset=15)
        for units, mode, aligned in [
            ("normalized_minus_one_to_one", "bilinear", False),
            ("normalized_minus_one_to_one", "nearest", True),
            ("normalized_zero_to_one", "bilinear", True),
            ("normalized_zero_to_one", "nearest", False),
        ]:
            settings = plain | {"coordinates_mode": units, "sampling_mode": mode, "align_corners": aligned}
            operands = {"x": rand(2, 2, 3, 4), "coordinates": rand(2, 3, 5, 2), "padding_mode": padding}
            yield op(f"resample-{padding}_{units}_{mode}", shaped(2, 2, 3, 5), **operands, **settings, flexible=False)
    tie = {"coordinates": given([[[[3.5, 0]]]]), "padding_mode": "symmetric"}
    yield op("resample-mirrored_tie", _row([4]), x=x, **tie, **plain | {"sampling_mode": "nearest"})
    tie["coordinates"] = given([[[[4.5, 0]]]])
    yield op("resample-mirrored_tie_far", _row([1]), x=x, **tie, **plain | {"sampling_mode": "nearest"})
    compiled = {"coordinates_format": "yx", "coordinates_type": "absolute", "padding_mode": "border"}
    yield op("resample-yx", _row([4]), x=x, coordinates=ints([[[[0, 2]]]]), **compiled, **plain)
    plain |= {"coordinates_mode": "normalized_minus_one_to_one", "padding_mode": "constant"}
    mirror = {"transform_matrix": const([[-1, 0, 0, 0, 1, 0]]), "output_height": 2, "output_width": 3}
    yield op("affine", want([[[[4, 2, 1], [0, 0, 0]]]]), x=x, **mirror, **plain, opset=15)
    sizes = {"output_height": 3, "output_width": 5}
    for batch in (1, 2):
        operands = {"x": rand(2, 2, 4, 3), "transform_matrix": rand(batch, 6, bounds=(-1, 1))}
        yield op(f"affine-{batch}", shaped(2, 2, 3, 5), **operands, **sizes, **plain | {"align_corners": batch == 1})
