"""The front-end tests that run and fail through no fault of the engines."""

from ..apple.ledger import Excuse

_EITHER_WAY = [
    Excuse(
        cases=r"test_nan_to_num_const.*'fp16'.*(posinf|neginf)=None",
        difference=0.01,
        reason="coremltools stores the largest fp32 number as an fp16 constant, which is infinite",
    ),
    Excuse(
        cases=r"test_gather_nd_int16_indices.*'fp32'.*dynamic=True",
        error="^AssertionError: assert False",
        reason="looks for the casts that only fp16 conversion adds, after its comparisons have passed",
    ),
]

# A list for each way of capturing a network.
EXPORT_EXCUSES = _EITHER_WAY
TORCHSCRIPT_EXCUSES = [
    *_EITHER_WAY,
    Excuse(
        cases=r"test_index_put_dynamic_int_index_case_[12]",
        error=r"^AssertionError: assert 'slice_update' in \['identity'",
        difference=1,
        reason="tracing drops the in-place write, so the program returns its input (Apple marks this too)",
        always_fails=False,
    ),
    Excuse(
        cases=r"test_stack_dynamic_range_dim.*default_dynamic_size=2",
        error="^Failed: DID NOT RAISE .*RuntimeError",
        reason="expects Core ML to refuse a model for its default shape, though the given inputs are valid",
    ),
]
FP16_EXCUSES = [excuse for excuse in TORCHSCRIPT_EXCUSES if "'fp32'" not in excuse.cases]
