"""The parameters of every op.

A setting whose default is None is either absent by default, or has a default that depends on the rank of an operand
(all strides 1, no padding, every axis), which each engine works out.
"""

from .schema import Parameter, Schema, const, optional, variadic
from .types import IOS15, IOS16, IOS17, IOS18

SCHEMAS: dict[str, Schema] = {}


def schema(family: str, kinds: str, *parameters: str | Parameter, since: int = IOS15) -> None:
    """Declare ops that share their parameters. A bare name is a required operand."""
    listed = [Parameter(p) if isinstance(p, str) else p for p in parameters]
    for kind in kinds.split():
        SCHEMAS[kind] = Schema(kind, family, {p.name: p for p in listed}, since)


schema("activation", "relu relu6 sigmoid silu softplus softsign", "x")
schema("activation", "clamped_relu", "x", const("alpha"), const("beta"))
schema("activation", "elu thresholded_relu", "x", const("alpha", 1.0))
schema("activation", "gelu", "x", const("mode", "EXACT"))
schema("activation", "leaky_relu", "x", const("alpha", 0.01))
schema("activation", "linear_activation", "x", const("alpha"), const("beta", 0.0))
schema("activation", "prelu", "x", "alpha")
schema("activation", "scaled_tanh", "x", const("alpha", 1.0), const("beta", 1.0))
schema("activation", "sigmoid_hard", "x", const("alpha", 0.2), const("beta", 0.5))
schema("activation", "softmax", "x", const("axis", -1))
schema("activation", "softplus_parametric", "x", "alpha", "beta")

schema("elementwise", "abs acos asin atan atanh ceil cos cosh erf exp exp2 floor logical_not", "x")
schema("elementwise", "round sign sin sinh sqrt square tan tanh", "x")
schema("elementwise", "cast", "x", const("dtype"))
schema("elementwise", "clip", "x", const("alpha"), const("beta"))
schema("elementwise", "inverse", "x", const("epsilon", 1e-4))
schema("elementwise", "log", "x", const("epsilon", 1e-45))
schema("elementwise", "rsqrt", "x", const("epsilon", 1e-12))
schema("elementwise", "threshold", "x", const("alpha"))
schema("elementwise", "add floor_div maximum minimum mod mul pow real_div sub", "x", "y")
schema("elementwise", "equal greater greater_equal less less_equal not_equal", "x", "y")
schema("elementwise", "logical_and logical_or logical_xor", "x", "y")
schema("elementwise", "select", "cond", "a", "b")

_REDUCTION: tuple[str | Parameter, ...] = ("x", const("axes", None), const("keep_dims", False))
schema("reduction", "reduce_l1_norm reduce_l2_norm reduce_log_sum reduce_log_sum_exp reduce_max", *_REDUCTION)
schema("reduction", "reduce_mean reduce_min reduce_prod reduce_sum reduce_sum_square", *_REDUCTION)
schema(
    "reduction",
    "reduce_argmax reduce_argmin",
    *("x", const("axis", -1), const("keep_dims", False), const("output_dtype", "int32", since=IOS17)),
)

_SLICE: tuple[str | Parameter, ...] = (
    "begin",
    "end",
    *(const(name, None) for name in ("stride", "begin_mask", "end_mask", "squeeze_mask")),
)
schema("shape", "identity shape", "x")
schema("shape", "batch_to_space", "x", const("block_shape"), const("crops"))
schema("shape", "concat", variadic("values"), const("axis"), const("interleave", False))
schema("shape", "depth_to_space space_to_depth", "x", const("block_size"))
schema("shape", "expand_dims", "x", const("axes"))
schema("shape", "flatten2d", "x", const("axis", 1))
schema("shape", "pad", "x", "pad", const("mode", "constant"), const("constant_val", 0.0))
schema("shape", "pixel_shuffle", "x", const("upscale_factor"))
schema("shape", "pixel_unshuffle", "x", const("downscale_factor"), since=IOS16)
schema("shape", "reshape", "x", "shape")
schema("shape", "reshape_like", "x", *map(variadic, ("ref_tensors", "begins", "ends", "end_masks")), since=IOS16)
schema("shape", "reverse squeeze", "x", const("axes", None))
schema("shape", "reverse_sequence", "x", "lengths", const("seq_axis", 0), const("batch_axis", 0))
schema("shape", "slice_by_index", "x", *_SLICE)
schema("shape", "slice_by_size", "x", "begin", "size")
schema("shape", "slice_update", "x", "update", *_SLICE, since=IOS18)
schema("shape", "sliding_windows", "x", const("axis"), const("size"), const("stride", 1))
schema("shape", "space_to_batch", "x", const("block_shape"), const("paddings"))
schema("shape", "split", "x", const("num_splits", None), const("split_sizes", None), const("axis"))
schema("shape", "stack", variadic("values"), const("axis"))
schema("shape", "tile", "x", "reps")
schema("shape", "transpose", "x", const("perm"))

schema("tensor", "argsort", "x", const("axis", -1), const("ascending", False))
schema("tensor", "band_part", "x", const("lower", -1), const("upper", -1))
schema("tensor", "cumsum", "x", const("axis", 0), const("exclusive", False), const("reverse", False))
schema("tensor", "fill", "shape", const("value", 0.0))
schema("tensor", "fill_like", "ref_tensor", const("value", 0.0), since=IOS16)
schema(
    "tensor",
    "non_maximum_suppression",
    *("boxes", "scores", const("iou_threshold"), const("score_threshold", until=IOS16)),
    *(const("max_boxes"), const("per_class_suppression", False)),
)
schema("tensor", "non_zero", "x")
schema(
    "tensor",
    "one_hot",
    *("indices", "one_hot_vector_size", const("axis", -1), const("on_value", 1), const("off_value", 0)),
)
schema("tensor", "range_1d", "end", "start", "step")
schema(
    "tensor",
    "topk",
    *("x", const("k", 1), const("axis", -1), const("ascending", False), const("sort", True, since=IOS16)),
    *(const("return_indices", True, since=IOS16), const("output_indices_dtype", "int32", since=IOS17)),
)

_BATCH_DIMS = const("batch_dims", 0, since=IOS16)
_VALIDATE = const("validate_indices", False, since=IOS17)
_SCATTER = ("data", "indices", "updates")
schema("gather", "gather", "x", "indices", const("axis", 0), _BATCH_DIMS, _VALIDATE)
schema("gather", "gather_along_axis", "x", "indices", const("axis", 0), _VALIDATE)
schema("gather", "gather_nd", "x", "indices", _BATCH_DIMS, _VALIDATE)
schema("gather", "scatter scatter_along_axis", *_SCATTER, const("axis", 0), const("mode", "add"), _VALIDATE)
schema("gather", "scatter_nd", *_SCATTER, const("mode", "add"), _VALIDATE)

schema("linear", "einsum", variadic("values"), const("equation"))
schema("linear", "linear", "x", "weight", optional("bias"))
schema("linear", "matmul", "x", "y", const("transpose_x", False), const("transpose_y", False))
schema("linear", "scaled_dot_product_attention", "query", "key", "value", optional("attn_mask"), since=IOS18)

_CONV: tuple[str | Parameter, ...] = (
    *("x", "weight", optional("bias"), const("strides", None), const("pad_type", "valid"), const("pad", None)),
    *(const("dilations", None), const("groups", 1)),
)
schema("conv", "conv", *_CONV)
schema("conv", "conv_quantized", *_CONV, const("quantization_type"), const("nbits", 8), "quant_scale", "quant_bias")
schema("conv", "conv_transpose", *_CONV, const("output_shape", None))

_POOL: tuple[str | Parameter, ...] = (
    *("x", const("kernel_sizes"), const("strides", None), const("pad_type"), const("pad", None)),
    const("ceil_mode", False),
)
schema("pool", "avg_pool", *_POOL, const("exclude_padding_from_average", False))
schema("pool", "l2_pool max_pool", *_POOL)

_AFFINE = (optional("gamma"), optional("beta"), const("epsilon", 1e-5))
schema("normalization", "batch_norm", "x", "mean", "variance", *_AFFINE)
schema("normalization", "instance_norm", "x", *_AFFINE)
schema("normalization", "l2_norm", "x", const("epsilon", 1e-6))
schema("normalization", "layer_norm", "x", const("axes", None), *_AFFINE)
schema(
    "normalization",
    "local_response_norm",
    *("x", const("size"), const("alpha", 1e-4), const("beta", 0.75), const("k", 1.0)),
)

_SAMPLING = tuple(map(const, ("sampling_mode", "padding_mode", "padding_value", "coordinates_mode", "align_corners")))
_SCALES = (const("scale_factor_height", 1), const("scale_factor_width", 1))
schema("image", "affine", "x", "transform_matrix", const("output_height"), const("output_width"), *_SAMPLING)
schema("image", "crop", "x", const("crop_height"), const("crop_width"))
schema(
    "image",
    "crop_resize",
    "x",
    *(Parameter("roi", until=IOS16), Parameter("boxes", since=IOS17), optional("box_indices", since=IOS17)),
    *(const("target_height", 1), const("target_width", 1), const("normalized_coordinates", False)),
    *(const("spatial_scale", 1.0), const("box_coordinate_mode", "CORNERS_HEIGHT_FIRST")),
    *(const("sampling_mode", "DEFAULT"), const("pad_value", 0.0, since=IOS16)),
)
schema(
    "image",
    "resample",
    *("x", "coordinates"),
    *_SAMPLING,
    # Only Apple's compiler writes these two.
    *(const("coordinates_format", "xy"), const("coordinates_type", "absolute")),
)
schema(
    "image",
    "resize",
    *("x", "shape", const("resized_dims"), const("interpolation_mode", "LINEAR"), const("sampling_mode", "DEFAULT")),
    since=IOS17,
)
schema(
    "image",
    "resize_bilinear",
    *("x", const("target_size_height", 1), const("target_size_width", 1), const("sampling_mode", "DEFAULT")),
)
schema("image", "resize_nearest_neighbor", "x", const("target_size_height"), const("target_size_width"))
schema(
    "image",
    "upsample_bilinear",
    *("x", *_SCALES, const("align_corners", True), const("half_pixel_centers", None, since=IOS16)),
)
schema("image", "upsample_nearest_neighbor", "x", *_SCALES)

_WEIGHTS = ("weight_ih", "weight_hh", optional("bias"))
_SEQUENCE = (const("direction", "forward"), const("output_sequence", False), const("activation", "tanh"))
schema(
    "recurrent",
    "gru",
    *("x", "initial_h", *_WEIGHTS, *_SEQUENCE, const("recurrent_activation", "sigmoid")),
    *(const("reset_after", False, since=IOS18), optional("input_bias", since=IOS18)),
)
schema(
    "recurrent",
    "lstm",
    *("x", "initial_h", "initial_c", *_WEIGHTS, optional("peephole")),
    *map(optional, ("weight_ih_back", "weight_hh_back", "bias_back", "peephole_back")),
    *(*_SEQUENCE, const("recurrent_activation", "sigmoid"), const("cell_activation", "tanh"), const("clip", None)),
)
schema("recurrent", "rnn", "x", "initial_h", *_WEIGHTS, *_SEQUENCE)

schema("control", "cond", "pred")
schema("control", "while_loop", variadic("loop_vars"))
# An entry of elem_shape is an integer, or a string that names an unknown size. A list of scalars has none.
schema(
    "control",
    "make_list",
    *(optional("init_length"), const("dynamic_length", True)),
    *(Parameter("elem_shape", None, is_variadic=True), const("dtype", "fp32")),
)
schema("control", "list_gather", "ls", "indices")
schema("control", "list_length", "ls")
schema("control", "list_read", "ls", "index")
schema("control", "list_scatter", "ls", "indices", "value")
schema("control", "list_write", "ls", "index", "value")

schema("state", "read_state", "input", since=IOS18)
schema("state", "write_state", "input", "data", since=IOS18)

_QUANTIZED = ("input", optional("zero_point"), "scale", const("axis", None))
schema("quantization", "dequantize", *_QUANTIZED, since=IOS17)
schema("quantization", "quantize", *_QUANTIZED, const("output_dtype"), since=IOS17)

# `shape` marks the older form, whose indices or mask are packed bytes. It occurs in every opset from ios16.
_VECTOR_AXIS = const("vector_axis", None)
schema("constexpr", "constexpr_affine_dequantize", "quantized_data", "zero_point", "scale", const("axis"), since=IOS16)
schema("constexpr", "constexpr_cast", "source_val", const("output_dtype"), since=IOS16)
schema("constexpr", "constexpr_lut_to_dense", "indices", "lut", const("shape", None), _VECTOR_AXIS, since=IOS16)
schema("constexpr", "constexpr_sparse_to_dense", "nonzero_data", "mask", const("shape", None), since=IOS16)
schema("constexpr", "constexpr_blockwise_shift_scale", "data", "scale", optional("offset"), since=IOS18)
schema("constexpr", "constexpr_lut_to_sparse", "indices_mask", "indices_nonzero_data", "lut", _VECTOR_AXIS, since=IOS18)
schema(
    "constexpr",
    "constexpr_sparse_blockwise_shift_scale",
    *("data_mask", "nonzero_data", "scale", optional("offset")),
    since=IOS18,
)

_SEED = const("seed", -1)
schema("random", "random_bernoulli", "shape", const("prob", 0.5), _SEED)
schema("random", "random_categorical", "x", const("mode", "logits"), const("size", 1), _SEED)
schema("random", "random_normal", "shape", const("mean", 0.0), const("stddev", 1.0), _SEED)
schema("random", "random_uniform", "shape", const("low", 0.0), const("high", 1.0), _SEED)
