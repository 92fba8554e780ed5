"""Cases that run and fail through no fault of the engines: a pattern for the case, one for the error, the reason."""

EXCUSES = [
    (
        r"test_index_put_dynamic_int_index_case_[12].*TORCHSCRIPT",
        r"Not equal|'slice_update' in \['identity'",
        "tracing drops the in-place write, so the program returns its input (Apple marks this too)",
    ),
    (
        r"test_index_put_negative_indices",
        r"has the index 655\d\d",
        "coremltools casts a negative index to uint16, so the program itself asks for an index out of range",
    ),
    (
        r"test_nan_to_num_const.*'fp16'",
        "inf location mismatch",
        "coremltools stores the largest fp32 number as an fp16 constant, which is infinite",
    ),
    (
        r"test_stack_dynamic_range_dim",
        "DID NOT RAISE",
        "expects Core ML to refuse a model for its default shape, though the given inputs are valid",
    ),
    (
        r"test_gather_nd_int16_indices.*'fp32'",
        "^AssertionError: assert False",
        "looks for the casts that only fp16 conversion adds, after its comparisons have passed",
    ),
]
