"""The op cases that a runtime fails, and why. Any other failure fails the run."""

import re

# For each runtime: the names of the cases without "-flexible", words of the failure, and the reason.
KNOWN = {
    "openvino": [
        ("(resample|affine)-.*", '"linear" is not a member', "Refuses bilinear GridSample under its opset 20 name"),
        ("lstm-(hard_sigmoid|linear)", "activation function", "Refuses these activations in an LSTM"),
        ("conv-computed_weight", "dynamic weights shape", "Refuses a Conv whose weight has an unknown size"),
        ("gather_nd-rows", "dynamic rank", "Refuses a GatherND whose index depth is unknown"),
        ("make_list-(known|open)", "not found in graph cache", "Refuses an output that folds to a constant"),
        ("scatter-nothing", "crashed", "Crashes on a scatter with no indices"),
        ("linear-empty", "has shape", "Wrong: loses the batch size of an empty product"),
        ("floor_div-large|pow-(int32|wraps)", "wrong", "Wrong: divides and raises integers in fp32, exact up to 2^24"),
        ("floor_div-inexact", "wrong", "Wrong: its float remainder is rounded, so 1 // 0.1 is 10"),
        ("maximum-nan", "nan location", "Wrong: Max drops a NaN"),
        ("reduce_max-masked", "inf location", "Wrong: the maximum of -inf alone is the lowest finite number"),
        ("layer_norm-far_from_zero", "inf location", "Wrong: the variance cancels when the mean is 4096 deviations"),
        ("argsort-(default|many_ties)", "wrong", "Wrong: equal values change order when the size is unknown"),
    ],
}


def reason(runtime, name, failure):
    for names, words, why in KNOWN.get(runtime, ()):
        if re.fullmatch(names, name.removesuffix("-flexible")) and re.search(words, failure):
            return why
    return None
