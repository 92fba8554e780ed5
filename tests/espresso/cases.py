"""A case for each type of layer, and for each of its modes, with values from NumPy."""

from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .folders import files, layer

rng = np.random.default_rng(0)
X, Z, ROWS = rng.normal(size=(1, 4, 6, 7)), rng.uniform(1, 2, (1, 4, 6, 7)), rng.normal(size=(3, 5))
W, BIAS, MATRIX = rng.normal(size=(6, 4, 2, 3)), rng.normal(size=6), rng.normal(size=(6, 5))
CODES, SCALES = rng.integers(0, 256, W.shape).astype(np.uint8), rng.uniform(0.01, 0.02, 6)
STEPS = rng.normal(size=(5, 1, 3, 1, 1))
NORM = np.stack([rng.normal(size=4), rng.normal(size=4), rng.normal(size=4), rng.uniform(0.5, 2, 4)], 1)
GAMMA, BETA, MEAN, SIGMA = NORM.T[..., None, None]


@dataclass
class Case:
    layers: list
    outputs: dict
    inputs: dict = field(default_factory=lambda: {"x": X})
    exact: bool = True

    def files(self):
        shapes = [{name: np.shape(value) for name, value in side.items()} for side in (self.inputs, self.outputs)]
        return files(self.layers, *shapes, exact=self.exact)


def one(type, y, x=X, /, **fields):
    return Case([layer(type, **fields)], {"y": y}, {"x": x})


def two(type, y, **fields):
    return Case([layer(type, "x,z", **fields)], {"y": y}, {"x": X, "z": Z})


def older(type, y, x=X, /, **fields):
    """Under the rank-5 mapping."""
    return Case([layer(type, **fields)], {"y": y[None]}, {"x": x[0]}, exact=False)


def padded(x, top, bottom, left, right, **how):
    return np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)], **how)


def windows(x, size, stride=(1, 1)):
    return sliding_window_view(x, size, (2, 3))[:, :, :: stride[0], :: stride[1]]


def convolved(x, w, stride=(1, 1)):
    return np.einsum("nkhwyx,ckyx->nchw", windows(x, w.shape[2:], stride), w)


def convolution(y, **fields):
    weights = {} if {"blob_weights_f16", "weights"} & set(fields) else {"blob_weights": W}
    return one("convolution", y, **{"K": 4, "C": 6, "Ny": 2, "Nx": 3} | weights | fields)


def deconvolved(w):
    y = np.zeros((1, w.shape[1], 13, 16))
    for row, column in np.ndindex(w.shape[2:]):
        y[:, :, row : row + 12 : 2, column : column + 14 : 2] += np.einsum("nkhw,kc->nchw", X, w[:, :, row, column])
    return y


def deconvolution(y, **fields):
    sizes = {"K": 4, "C": 6, "Ny": 2, "Nx": 3, "stride_y": 2, "stride_x": 2}
    return one("deconvolution", y, blob_weights=W.swapaxes(0, 1), **sizes | fields)


def pool(y, size, stride, **fields):
    return one("pool", y, size_y=size, size_x=size, stride_y=stride, stride_x=stride, **fields)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def sampled(rows, columns):
    """Bilinear, at these places."""
    down, across = (
        np.array([np.interp(places, range(size), unit) for unit in np.eye(size)])
        for places, size in ((rows, 6), (columns, 7))
    )
    return np.einsum("nkhw,hy,wx->nkyx", X, down, across)


def upsample(y, **fields):
    return one("upsample", y, scaling_factor_y=2, scaling_factor_x=3, **fields)


def general_slice(y, x, **given):
    usual = {"begin": 0, "end": 1, "stride": 1, "begin_mask": False, "end_mask": False, "squeeze_mask": False}
    fields = {f"{name}_{axis}": value for name, value in usual.items() for axis in ("w", "h", "k", "n", "seq")}
    return one("general_slice", y, x, **fields | given)


def lstm(both_ways):
    def direction(steps, suffix):
        w, r, b = rng.normal(size=(16, 3)), rng.normal(size=(16, 4)), rng.normal(size=16)
        h, c, hs = np.zeros(4), np.zeros(4), []
        for step in steps:
            entering, forgetting, leaving, cell = np.split(w @ step + r @ h + b, 4)
            c = sigmoid(forgetting) * c + sigmoid(entering) * np.tanh(cell)
            hs.append(h := sigmoid(leaving) * np.tanh(c))
        weights.update({f"W_x{suffix}": w, f"W_h{suffix}": r, f"b{suffix}": b})
        return np.array(hs)

    weights, steps = {}, STEPS.reshape(5, 3)
    y = direction(steps, "")
    y = np.hstack([y, direction(steps[::-1], "_reverse")[::-1]]) if both_ways else y[-1:]
    modes = {"encoder_bidirectional_mode": int(both_ways), "encoder_output_sequence": int(both_ways)}
    sizes = {"input_size": 3, "hidden_size": 4, "cell_clip_threshold": 50000}
    fields = {"arch": 1, "bias_vector_flag": 1, "lstm_forget_bias": 1, "weights": weights}
    return one("rnn_arch", y[:, None, :, None, None], STEPS, **modes | sizes | fields)


PLAIN, HALVES = convolved(X, W), W.astype(np.float16)
EIGHT_BITS = {"W_U8": CODES, "per_ch_qscale": SCALES, "per_ch_qbias": BIAS}
DILATED = np.kron(W, [[1], [0]])[:, :, :3]
CENTRED = X - X.mean((2, 3), keepdims=True)
PADS = {"pad_t": 1, "pad_b": 2, "pad_l": 0, "pad_r": 3}
NAN = {"constant_values": np.nan}
TO_CHANNELS_LAST = {"axis_k": 1, "axis_h": 0, "axis_w": 2, "axis_n": 3, "axis_seq": 4}
CASES = {
    "convolution": convolution(
        np.maximum(PLAIN + BIAS[:, None, None], 0), has_biases=1, blob_biases=BIAS, fused_relu=1
    ),
    "convolution, padded": convolution(
        np.tanh(convolved(padded(X, 1, 2, 0, 3), W, (2, 1))), stride_y=2, fused_tanh=1, **PADS
    ),
    "convolution, same": convolution(convolved(padded(X, 0, 1, 1, 1), W), pad_mode=1),
    "convolution, same at the top": convolution(convolved(padded(X, 1, 0, 1, 1), W), pad_mode=4),
    "convolution, dilated": convolution(convolved(X, DILATED), dilation_y=2),
    "convolution, in groups": convolution(
        np.hstack([convolved(X[:, :2], W[:3, :2]), convolved(X[:, 2:], W[3:, :2])]), n_groups=2, blob_weights=W[:, :2]
    ),
    "convolution, fp16": convolution(convolved(X, HALVES), blob_weights_f16=HALVES),
    "convolution, 8 bits": convolution(convolved(X, (CODES.T * SCALES + BIAS).T), weights=EIGHT_BITS),
    "deconvolution": deconvolution(deconvolved(W.swapaxes(0, 1))[:, :, 1:10, :12], **PADS),
    "deconvolution, sized": deconvolution(deconvolved(W.swapaxes(0, 1)), deconv_out_height=13, deconv_out_width=16),
    "inner_product": one(
        "inner_product",
        np.maximum(ROWS @ MATRIX.T + BIAS, 0),
        ROWS,
        **{"nB": 5, "nC": 6, "blob_weights": MATRIX, "has_biases": 1, "blob_biases": BIAS, "has_relu": 1},
    ),
    "embedding": older(
        "inner_product",
        MATRIX[None, :, 3, None, None],
        np.full((1, 1, 1, 1), 3),
        nB=5,
        nC=6,
        blob_weights=MATRIX,
        is_lookup=1,
    ),
    "batchnorm": one("batchnorm", (X - MEAN) / SIGMA * GAMMA + BETA, C=4, blob_batchnorm_params=NORM),
    "instance norm": one(
        "batchnorm",
        CENTRED / np.sqrt((CENTRED**2).mean((2, 3), keepdims=True) + 0.5) * GAMMA + BETA,
        **{"C": 4, "blob_batchnorm_params": NORM, "training": 1, "training_instancenorm": 1, "training_eps": 0.5},
    ),
    "lstm": lstm(both_ways=False),
    "lstm, both ways": lstm(both_ways=True),
    "load_constant": Case(
        [
            layer("load_constant", "", "z", k=4, h=6, w=7, n=1, nd_rank=4, constant_blob=Z),
            layer("elementwise", "x,z", operation=0),
        ],
        {"y": X + Z},
    ),
    "relu": one("activation", np.maximum(X, 0), mode=0),
    "tanh": one("activation", np.tanh(X), mode=1),
    "leaky relu": one("activation", np.maximum(X, X / 4), mode=2, alpha=0.25),
    "sigmoid": one("activation", sigmoid(X), mode=3),
    "linear, with no alpha": one("activation", X + 2, mode=6, beta=2),
    "hard sigmoid": one("activation", (X / 2 + 0.25).clip(0, 1), mode=7, alpha=0.5, beta=0.25),
    **{
        f"elementwise {code} of one": one("elementwise", y, Z, operation=code, alpha=alpha)
        for code, alpha, y in [
            *[(0, 3, Z + 3), (1, 3, Z * 3), (10, 1, 1 / Z), (11, 1, Z**0.5), (12, 1, Z**-0.5)],
            *[(13, 3, Z**3), (25, 1.5, np.maximum(Z, 1.5)), (27, 1, np.exp(Z))],
        ]
    },
    **{
        f"elementwise {code} of two": two("elementwise", y, operation=code)
        for code, y in {0: X + Z, 1: X * Z, 23: np.maximum(X, Z), 33: X - Z, 102: X / Z}.items()
    },
    "max pool": pool(windows(X, (2, 2), (2, 2)).max((4, 5)), 2, 2, avg_or_max=1, pad_mode=2),
    "pool that rounds up": pool(
        np.nanmax(windows(padded(X, 0, 1, 0, 0, **NAN), (3, 3), (2, 2)), (4, 5)), 3, 2, avg_or_max=1, top_shape_style=2
    ),
    "average pool, same": pool(
        np.nanmean(windows(padded(X, 1, 1, 1, 1, **NAN), (3, 3)), (4, 5)),
        *(3, 1),
        **{"avg_or_max": 0, "pad_mode": 1, "average_count_exclude_padding": 1},
    ),
    "average pool, padded": pool(windows(padded(X, 1, 2, 0, 3), (4, 4)).mean((4, 5)), 4, 1, avg_or_max=0, **PADS),
    "global pool": pool(X.mean((2, 3), keepdims=True), 1, 1, avg_or_max=0, is_global=1),
    "softmax": one("softmax", softmax(X, 1), C=2),
    "softmax_nd": one("softmax_nd", softmax(X, 2), nd_axis=-2),
    "sum": one("reduce", X.sum(1, keepdims=True), mode=0, axis_mode=4),
    "mean": one("reduce", X.mean(keepdims=True), mode=1),
    "argmax": one("reduce", X.argmax(1, keepdims=True), mode=11, axis_mode=4),
    "concat": two("concat", np.hstack([X, Z])),
    "sequence_concat": Case([layer("sequence_concat", "x,x")], {"y": np.vstack([STEPS, STEPS])}, {"x": STEPS}),
    "general_concat": two("general_concat", np.concatenate([X, Z], 3), axis=3, nd_mode=True),
    "stack_nd": two("stack_nd", np.stack([X, Z], -1), nd_axis=-1),
    "padding": one("general_padding", padded(X, 1, 2, 0, 3, constant_values=5), pad_value=5, **PADS),
    "reflection": one("general_padding", padded(X, 1, 2, 0, 3, mode="reflect"), pad_fill_mode=2, **PADS),
    "tensor_zero_pad": one(
        "tensor_zero_pad",
        np.pad(ROWS, [(1, 0), (2, 3)], constant_values=7),
        ROWS,
        **{"nd_mode": True, "value": 7, "pads_0": 1, "pads_1": 0, "pads_2": 2, "pads_3": 3, "pads_4": 0},
    ),
    "crop": one("crop", X[:, :, 1:-2, :-3], t=1, b=2, l=0, r=3),
    "reshape": one("reshape", X.reshape(2, -1, 3), dst_nd_rank=3, dst_k=2, dst_h=-1, dst_w=3),
    "older reshape": older("reshape", X.reshape(1, 2, 12, 7), dst_n=0, dst_k=2, dst_h=12, dst_w=7),
    "reshape with channels last": older(
        "reshape",
        X.transpose(0, 2, 3, 1).reshape(1, 12, 7, 2).transpose(0, 3, 1, 2),
        dst_n=0,
        dst_k=2,
        dst_h=12,
        dst_w=7,
        mode=1,
    ),
    "flatten": one("flatten", X.reshape(1, -1, 1, 1), mode=0),
    "flatten with channels last": one("flatten", X.transpose(0, 2, 3, 1).reshape(1, -1, 1, 1), mode=1),
    "transpose": one("transpose", X.transpose(0, 2, 3, 1), **TO_CHANNELS_LAST),
    "older transpose": older("transpose", X.transpose(0, 2, 3, 1), **TO_CHANNELS_LAST),
    "transpose of steps": one("transpose", STEPS.swapaxes(0, 4), STEPS, axis_seq=0, axis_w=4),
    "squeeze": one("squeeze", X[0], size_of_axes=1, axes_0=0),
    "squeeze_all": one("squeeze", STEPS.squeeze(), STEPS, size_of_axes=0, squeeze_all=True),
    "expand_dims": one("expand_dims", ROWS[None, :, :, None], ROWS, size_of_axes=2, axes_0=0, axes_1=-1),
    "slice of channels": one("slice", X[:, 1:3], axis=2, start=1, end=3),
    "slice of the width": one("slice", X[..., 1:3], axis=0, start=1, end=3),
    "general_slice": general_slice(ROWS[1:, 1:5:2], ROWS, begin_w=1, end_mask_w=True, begin_h=1, end_h=5, stride_h=2),
    "split_nd": Case(
        [layer("split_nd", "x", "y,z", nd_axis=1, num_splits=2, begin_0=1, begin_1=3, begin_2=0)],
        {"y": X[:, :1], "z": X[:, 1:]},
    ),
    "nearest": upsample(X.repeat(2, 2).repeat(3, 3), mode=0),
    "legacy bilinear": upsample(sampled(np.arange(12) / 2, np.arange(21) / 3), mode=1),
    "bilinear": upsample(sampled(np.arange(12) / 2 - 1 / 4, np.arange(21) / 3 - 1 / 3), mode=1, is_legacy_mode=0),
    "aligned bilinear": upsample(
        sampled(np.linspace(0, 5, 12), np.linspace(0, 6, 21)), mode=1, is_legacy_mode=0, align_corners=1
    ),
    "crop_and_resize": one(
        "crop_and_resize",
        sampled(np.linspace(0, 5, 9), np.linspace(0, 6, 4)),
        **{"target_size_h": 9, "target_size_w": 4, "grid_sampling_mode": 1},
    ),
    "get_shape and gather_nd": Case(
        [
            layer("get_shape", "x", "sizes"),
            layer("load_constant", "", "places", w=2, nd_rank=1, constant_blob=np.array([1.0, 0.0])),
            layer("gather_nd", "sizes,places", "shape", axis=0),
            layer("reshape", "x,shape", "turned", nd_mode=1),
            layer("softmax", "turned"),
        ],
        {"y": softmax(ROWS.reshape(5, 3), 1), "shape": np.array([5, 3])},
        {"x": ROWS},
    ),
}
