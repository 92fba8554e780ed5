"""The op cases that a runtime fails, and why. Any other failure fails the run."""

import re

_VARIANCE = ("layer_norm-far_from_zero", "inf location", "Wrong: the variance cancels when the mean is 4096 deviations")

# For each runtime: the names of the cases without "-flexible", words of the failure, and the reason.
KNOWN = {
    "openvino": [
        ("(resample|affine).*", '"linear" is not a member', "Refuses bilinear GridSample under its opset 20 name"),
        ("lstm-(hard_sigmoid|linear)", "activation function", "Refuses these activations in an LSTM"),
        ("conv-computed_weight", "dynamic weights shape", "Refuses a Conv whose weight has an unknown size"),
        ("gather_nd-rows", "dynamic rank", "Refuses a GatherND whose index depth is unknown"),
        ("make_list-(known|open)", "not found in graph cache", "Refuses an output that folds to a constant"),
        ("scatter-nothing", "crashed", "Crashes on a scatter with no indices"),
        ("linear-empty", "has shape", "Wrong: loses the batch size of an empty product"),
        ("reshape-to_a_measured_empty_shape", "has shape", "Wrong: reads a 0 in a computed shape as a size to copy"),
        ("floor_div-large|pow-(int32|wraps)", "wrong", "Wrong: divides and raises integers in fp32, exact up to 2^24"),
        ("floor_div-inexact", "wrong", "Wrong: its float remainder is rounded, so 1 // 0.1 is 10"),
        ("maximum-nan", "nan location", "Wrong: Max drops a NaN"),
        ("reduce_max-masked", "inf location", "Wrong: the maximum of -inf alone is the lowest finite number"),
        _VARIANCE,
        ("argsort-(default|many_ties)", "wrong", "Wrong: equal values change order when the size is unknown"),
    ],
    "webgpu": [
        ("lstm-(hard_sigmoid|linear)", "Unsupported LSTM activation", "Refuses these activations in an LSTM"),
        ("conv_transpose-volume", "Only Conv2d", "Refuses a transposed convolution in three dimensions"),
        ("softmax-empty", "dispatch group size", "Refuses an empty softmax"),
        ("write_state-in_blocks", "on WebGPU buffers", "Refuses: fails to copy a loop's counter to the device"),
        ("matmul-nothing_summed", "crashed", "Crashes on a product over an empty axis"),
        ("log-default", "inf location", "Wrong: the subnormal epsilon is flushed, so log(0) is -inf"),
        ("topk-masked", "inf location", "Wrong: -inf comes back as the lowest finite number"),
        _VARIANCE,
    ],
    "oldest": [_VARIANCE],
}


def reason(runtime, name, failure=None):
    for names, words, why in KNOWN.get(runtime, ()):
        if re.fullmatch(names, name.removesuffix("-flexible")) and (failure is None or re.search(words, failure)):
            return why
    return None


def as_table():
    rows = (f"| `{runtime}` | `{n}` | {why} |" for runtime, known in KNOWN.items() for n, _, why in _escaped(known))
    return "\n".join(("| Runtime | Cases | What it does |", "|---|---|---|", *rows))


def _escaped(known):
    return [(names.replace("|", "\\|"), *rest) for names, *rest in known]
