"""The cases that a runtime fails, and how. A run fails on any other failure, and on a listed case that passes."""

import re
from dataclasses import dataclass

_BOTH = "(-flexible)?"  # the case with known sizes, and its twin without


@dataclass(frozen=True)
class Fault:
    cases: str  # a pattern for the whole name
    message: str  # a pattern, searched for in the failure
    reason: str
    is_on_every_processor: bool = True

    def explains(self, failure):
        return re.search(self.message, failure) is not None


def _wrong(difference):
    """The pattern for a result that differs in exactly this way, with every other element and output right."""
    return rf"^[^']*: {re.escape(difference)}$"


_VARIANCE = _wrong("'out0' is wrong in 2 of 2: -inf inf, not -1.0 1.0, at 0 1")
_VARIANCE_REASON = "Wrong: the variance cancels when the mean is 4096 deviations"
_GRID_SAMPLE = '"linear" is not a member'
_GRID_SAMPLE_REASON = "Refuses bilinear GridSample under its opset 20 name"
_INTEGERS_REASON = "Wrong: divides and raises integers in fp32, exact up to 2^24"
_TIES_REASON = "Wrong: equal values change order when the size is unknown"
_LSTM_REASON = "Refuses these activations in an LSTM"
_LOG_REASON = "Wrong: the logarithm of 0, or of a subnormal number, is -88"
_NO_KERNEL = "Provider type for Cast node .* is not set"
_NARROW_PORTS = rf"((?!reshape).*[-_]u?int16|gather-matrix|gather_along_axis|reduce_arg(max|min)|topk-narrow){_BOTH}"
_DOUBLE_PORTS = "blazeface_nms|char_(de|en)coder_fp16|dense_keras|pose_hourglass|tiny_dense|turi_activity.*|waifu2x.*"

_CANCELLED_VARIANCE = Fault(f"layer_norm-far_from_zero{_BOTH}", _VARIANCE, _VARIANCE_REASON)
_NEWER_OPSET = Fault(".*, opset 23", "Unsupported model IR version", "Refuses opset 23")
_EMPTY_SOFTMAX = Fault(f"softmax-empty{_BOTH}", "Invalid dispatch group size", "Refuses an empty softmax")
_MASKED_TOPK = Fault(
    f"topk-masked{_BOTH}",
    _wrong("'out0' is wrong in 1 of 2: -3.4028235e+38, not -inf, at 1; 'out1' is wrong in 1 of 2: -1, not 0, at 1"),
    "Wrong: -inf comes back as the lowest finite number, with the index -1",
)

KNOWN = {
    "openvino": [
        Fault(f"resample-(constant|border|reflection|symmetric|yx){_BOTH}", _GRID_SAMPLE, _GRID_SAMPLE_REASON),
        Fault("resample-.*_zero_to_one_bilinear", _GRID_SAMPLE, _GRID_SAMPLE_REASON),
        Fault("resample-(constant|reflection)_.*_minus_one_to_one_bilinear", _GRID_SAMPLE, _GRID_SAMPLE_REASON),
        Fault(f"affine-flexible|affine-[12]{_BOTH}", _GRID_SAMPLE, _GRID_SAMPLE_REASON),
        Fault("lstm-(hard_sigmoid|linear)", "(Unsupported|Unknown) activation function", _LSTM_REASON),
        Fault(
            "conv-computed_weight-flexible", "dynamic weights shape", "Refuses a Conv whose weight has an unknown size"
        ),
        Fault(
            "gather_nd-rows-flexible",
            "GatherND operation with dynamic rank",
            "Refuses a GatherND whose index depth is unknown",
        ),
        Fault("make_list-(known|open)", "not found in graph cache", "Refuses an output that folds to a constant"),
        Fault("scatter-nothing", "^the process crashed$", "Crashes on a scatter with no indices"),
        Fault(
            "linear-empty-flexible",
            _wrong("'out0' has shape (0, 0, 5), not (2, 0, 5)"),
            "Wrong: loses the batch size of an empty product",
        ),
        Fault(
            "reshape-to_a_measured_empty_shape",
            _wrong("'z' has shape (0, 0), not (3, 0)"),
            "Wrong: reads a 0 in a computed shape as a size to copy",
        ),
        Fault(
            f"floor_div-large{_BOTH}",
            _wrong("'out0' is wrong in 2 of 2: 715827904 -715827904, not 715827882 -715827883, at 0 1"),
            _INTEGERS_REASON,
        ),
        Fault(
            f"pow-int32{_BOTH}", _wrong("'out0' is wrong in 1 of 4: 1162261504, not 1162261467, at 3"), _INTEGERS_REASON
        ),
        Fault(
            f"pow-wraps{_BOTH}",
            _wrong("'out0' is wrong in 1 of 1: -2147483648, not 1870418611, at 0"),
            _INTEGERS_REASON,
        ),
        Fault(
            f"floor_div-inexact{_BOTH}",
            _wrong("'out0' is wrong in 1 of 2: 10.0, not 9.0, at 0"),
            "Wrong: its float remainder is rounded, so 1 // 0.1 is 10",
        ),
        Fault(f"maximum-nan{_BOTH}", _wrong("'out0' is wrong in 1 of 2: 1.0, not nan, at 0"), "Wrong: Max drops a NaN"),
        Fault(
            f"reduce_max-masked{_BOTH}",
            _wrong("'out0' is wrong in 1 of 2: -3.4028235e+38, not -inf, at 0"),
            "Wrong: the maximum of -inf alone is the lowest finite number",
        ),
        Fault("layer_norm-far_from_zero", _VARIANCE, _VARIANCE_REASON),
        Fault(
            f"reduce_mean-large{_BOTH}",
            _wrong("'out0' is wrong in 1 of 1: -2, not 2147483646, at 0"),
            "Wrong: adds 64-bit integers in 32 bits",
        ),
        Fault(
            "(large layers|u?int4.*), (packed )?ort",
            r"is off by (\d\.\de-03|1\.\de-02)$",
            "Wrong on a processor with VNNI: rounds the activations of MatMulNBits, whatever its accuracy level",
            is_on_every_processor=False,
        ),
        Fault(
            "blazeface_nms", r"WrongShape\(got=\(0, 1\)", "Wrong: keeps the default of an optional input that is set"
        ),
        Fault(
            "argsort-default-flexible",
            _wrong("'out0' is wrong in 4 of 5: 3 1 2 0, not 1 3 0 2, at 0 1 3 4"),
            _TIES_REASON,
        ),
        Fault(
            "argsort-many_ties-flexible",
            _wrong(
                "'out0' is wrong in 36 of 40: 28 10 16 14 12 22 18 34 ..., not 0 2 4 6 8 10 12 14 ..., "
                "at 0 1 2 3 4 5 6 7 ..."
            ),
            _TIES_REASON,
        ),
    ],
    "webgpu": [
        Fault("lstm-(hard_sigmoid|linear)", "Unsupported LSTM activation", _LSTM_REASON),
        Fault(
            f"conv_transpose-volume{_BOTH}",
            "Only Conv2d or Conv1d",
            "Refuses a transposed convolution in three dimensions",
        ),
        _EMPTY_SOFTMAX,
        Fault("write_state-in_blocks", "on WebGPU buffers", "Refuses: fails to copy a loop's counter to the device"),
        Fault(f"matmul-nothing_summed{_BOTH}", "^the process crashed$", "Crashes on a product over an empty axis"),
        Fault(
            f"log-default{_BOTH}",
            _wrong("'out0' is wrong in 1 of 2: -inf, not -103.27893, at 0"),
            "Wrong: the subnormal epsilon is flushed, so log(0) is -inf",
        ),
        _MASKED_TOPK,
        _CANCELLED_VARIANCE,
    ],
    "chromium-webgpu": [
        Fault(_NARROW_PORTS, _NO_KERNEL, "Refuses an input or an output of 16-bit integers, for which it has no Cast"),
        Fault(_DOUBLE_PORTS, _NO_KERNEL, "Refuses an input or an output of doubles likewise. `--io fp32` avoids it"),
        Fault("lstm-(hard_sigmoid|linear)", "Unsupported LSTM activation", _LSTM_REASON),
        _EMPTY_SOFTMAX,
        Fault(f"matmul-nothing_summed{_BOTH}", "createBindGroup", "Refuses a product over an empty axis"),
        Fault(f"log-default{_BOTH}", _wrong("'out0' is wrong in 1 of 2: -88.02969, not -103.27893, at 0"), _LOG_REASON),
        Fault(
            f"reduce_log_sum_exp-masked{_BOTH}",
            _wrong("'out0' is wrong in 1 of 1: -88.02969, not -inf, at 0"),
            _LOG_REASON,
        ),
        Fault(
            f"pow{_BOTH}",
            _wrong("'out0' is wrong in 1 of 4: 1.4142138, not nan, at 3"),
            "Wrong: the root of a negative number is that of its magnitude, as shaders need not have NaN",
        ),
        _MASKED_TOPK,
        _CANCELLED_VARIANCE,
    ],
    "1.22": [_CANCELLED_VARIANCE, _NEWER_OPSET],
    "1.19": [_CANCELLED_VARIANCE, _NEWER_OPSET],
    "oldest": [_CANCELLED_VARIANCE],
    "opsets": [
        Fault(f"maximum-nan{_BOTH}", _wrong("'out0' is wrong in 1 of 2: 1.0, not nan, at 1"), "Wrong: Max drops a NaN"),
    ],
}


def fault(runtime, case):
    """The known fault of a runtime on the case of this name, or None."""
    return next((fault for fault in KNOWN.get(runtime, ()) if re.fullmatch(fault.cases, case)), None)


def as_table():
    """The table in docs/maintainers/runtimes.md, with a row for each runtime and reason."""
    patterns = {}
    for runtime, faults in KNOWN.items():
        for fault in faults:
            cases = fault.cases.replace(_BOTH, "").replace("|", "\\|")
            patterns.setdefault((runtime, fault.reason), []).append(f"`{cases}`")
    rows = [f"| `{runtime}` | {', '.join(cases)} | {reason} |" for (runtime, reason), cases in patterns.items()]
    return "\n".join(["| Runtime | Cases | What it does |", "|---|---|---|", *rows])
