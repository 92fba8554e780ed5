"""Layers on the height and the width: pools, padding, cropping and resizing."""

from typing import Any

from .layer import Layer, Step, decompiles

_EXPLICIT, _SAME, _VALID, _SAME_TOP_LEFT = 0, 1, 2, 4
_REFLECTION = 2


def pair(layer: Layer, prefix: str, default: int | None = None) -> list[int]:
    """The height's, and the width's."""
    return [layer.integer(prefix + axis, default, least=1) for axis in "yx"]


def _borders(layer: Layer, prefix: str) -> dict[str, Any]:
    top, bottom, left, right = (layer.integer(prefix + side, 0) for side in "tblr")
    edges = [{"startEdgeSize": start, "endEdgeSize": end} for start, end in ((top, bottom), (left, right))]
    return {"borderAmounts": edges}


def window_padding(layer: Layer) -> dict[str, Any]:
    """Of a convolution or a pool."""
    layer.usual(pad_fill_mode=0, pad_value=0)
    explicit = {"valid": {"paddingAmounts": _borders(layer, "pad_")}}
    meanings: dict[int, dict[str, Any]] = {
        _EXPLICIT: explicit,
        _VALID: explicit,
        _SAME: {"same": {"asymmetryMode": 0}},
        _SAME_TOP_LEFT: {"same": {"asymmetryMode": 1}},
    }
    return layer.code("pad_mode", meanings, _EXPLICIT)


@decompiles("pool")
def pool(layer: Layer) -> list[Step]:
    parameters = {
        "type": layer.code("avg_or_max", {0: 1, 1: 0}),
        "avgPoolExcludePadding": layer.flag("average_count_exclude_padding"),
        "globalPooling": layer.flag("is_global"),
    }
    padding = window_padding(layer)
    rounds_up = layer.code("top_shape_style", {0: False, 2: True}, 0)
    if parameters["globalPooling"]:
        layer.ignore("size_y", "size_x", "stride_y", "stride_x")
        return [("pooling", parameters)]

    top, bottom, left, right = amounts = [layer.integer(f"pad_{side}", 0) for side in "tblr"]
    layer.inferred("padding in a pool", "same" in padding or any(amounts))
    if rounds_up:
        if "same" in padding or (top, left) != (bottom, right):
            raise layer.unknown("it rounds its size up, with uneven padding")
        padding = {"includeLastPixel": {"paddingAmounts": [top, left]}}
    return [("pooling", parameters | padding | {"kernelSize": pair(layer, "size_"), "stride": pair(layer, "stride_")})]


@decompiles("general_padding")
def general_padding(layer: Layer) -> list[Step]:
    layer.usual(pad_pad_mode=0)
    filler = {"value": layer.number("pad_value", 0)}
    meanings: dict[int, dict[str, Any]] = {0: {"constant": filler}, _REFLECTION: {"reflection": {}}}
    return [("padding", {"paddingAmounts": _borders(layer, "pad_"), **layer.code("pad_fill_mode", meanings, 0)})]


@decompiles("crop")
def crop(layer: Layer) -> list[Step]:
    if len(layer.inputs) > 1:
        raise layer.unknown("it crops with a second input")
    return [("crop", {"cropAmounts": _borders(layer, "")})]


@decompiles("upsample")
def upsample(layer: Layer) -> list[Step]:
    layer.usual(use_fractional_scale_factors=False)
    layer.ignore("fractional_scaling_factor_y", "fractional_scaling_factor_x")
    is_bilinear, is_legacy = layer.flag("mode"), layer.flag("is_legacy_mode", True)
    corners = layer.code("align_corners", {1: 1, 0: 2}, 0)
    layer.inferred("bilinear upsampling", is_bilinear)
    modes = {"mode": int(is_bilinear), "linearUpsampleMode": 0 if is_legacy else corners}
    return [("upsample", {"scalingFactor": pair(layer, "scaling_factor_"), **modes})]


@decompiles("crop_and_resize")
def crop_and_resize(layer: Layer) -> list[Step]:
    if len(layer.inputs) > 1:
        raise layer.unknown("it takes boxes")
    layer.usual(crop_index_mode=0, spatial_scale=1)
    size = [layer.integer(f"target_size_{axis}", least=1) for axis in "hw"]
    sampling = layer.code("grid_sampling_mode", {1: 0})
    return [("resizeBilinear", {"targetSize": size, "mode": {"samplingMethod": sampling}})]
