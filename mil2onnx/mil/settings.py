"""The Python type of each setting. Both engines rely on it."""

from typing import Any

from ..errors import InvalidModelError
from .program import Op

_TEXT, _INTEGER, _NUMBER, _LIST = "a string", "an integer", "a number", "a list of integers"
_NAMES = {
    _TEXT: "activation box_coordinate_mode cell_activation coordinates_format coordinates_mode coordinates_type "
    "direction dtype equation interpolation_mode mode output_dtype output_indices_dtype pad_type padding_mode "
    "quantization_type recurrent_activation sampling_mode",
    _INTEGER: "align_corners ascending axis batch_axis batch_dims block_size ceil_mode downscale_factor dynamic_length "
    "exclude_padding_from_average exclusive groups half_pixel_centers interleave k keep_dims lower max_boxes nbits "
    "normalized_coordinates num_splits output_height output_sequence output_width per_class_suppression reset_after "
    "resized_dims return_indices reverse seed seq_axis size sort target_height target_size_height target_size_width "
    "target_width transpose_x transpose_y upper upscale_factor validate_indices vector_axis",
    _NUMBER: "alpha beta clip constant_val epsilon high iou_threshold low mean off_value on_value pad_value "
    "padding_value prob scale_factor_height scale_factor_width score_threshold spatial_scale stddev value",
    _LIST: "axes begin_mask block_shape crop_height crop_width crops dilations end_mask kernel_sizes output_shape pad "
    "paddings perm shape split_sizes squeeze_mask stride strides",
}
_FORMS = {name: form for form, names in _NAMES.items() for name in names.split()}
_EXCEPTIONS = {("local_response_norm", "k"): _NUMBER, ("sliding_windows", "stride"): _INTEGER}
_TYPES: dict[str, Any] = {_TEXT: str, _INTEGER: int, _NUMBER: (int, float), _LIST: int}


def form_of(kind: str, name: str) -> str | None:
    return _EXCEPTIONS.get((kind, name)) or _FORMS.get(name)


def conform(op: Op) -> None:
    """Refuse a setting of the wrong type. Writers differ on a scalar and a tensor of one element, so both will do."""
    for name, given in op.settings.items():
        if given is None or (form := form_of(op.kind, name)) is None:
            continue
        values = given if isinstance(given, tuple) else (given,)
        if (form != _LIST and len(values) != 1) or (values and not isinstance(values[0], _TYPES[form])):
            problem = f"{op!r} needs {form} for '{name}', not {repr(given)[:60]}"
            raise InvalidModelError(problem, where=op.where, hint="correct the constant, or export the model again")
        op.settings[name] = values if form == _LIST else values[0]
