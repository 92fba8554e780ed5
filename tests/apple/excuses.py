"""The op tests that run and fail through no fault of the engines."""

from .ledger import Excuse

EXCUSES = [
    Excuse(
        cases=r"Test(Fill|Reshape)::test_builder_to_backend_symbolic",
        error="^UnsupportedError: .*a tensor has an unknown rank",
        reason="an output's rank depends on the input, and onnx.checker wants a rank for every output",
    ),
    Excuse(
        cases=r"TestNormalizationLocalResponseNorm::test_builder_to_backend_smoke.*'fp32'",
        difference=0.0112,
        reason="the expected values ignore neighbouring channels, unlike Apple's formula and its test against PyTorch",
    ),
    Excuse(
        cases=r"iOS15/.*TestResample::test_builder_to_backend_smoke.*'fp32'.*iOS15",
        error=r"^AssertionError: assert 0 == 2$",
        reason="counts the casts that only fp16 conversion adds, after its comparisons have passed",
    ),
    Excuse(
        cases=r"TestCropResize::test_builder_to_backend_(ios16.*'fp32'|ios17.*'fp32'.*N=3)",
        difference=0.00101,
        reason="an expected value is written 7.899 for 7.9, which only Apple's fp16 limits allow",
    ),
    Excuse(
        cases=r"TestScatter::test_ios17_invalid_indices.*indices_val=\[-1, 0\]-validate_indices=False",
        error="^Failed: DID NOT RAISE .*AssertionError",
        reason="expects a wrong result for a negative index, which MIL leaves undefined; here it counts from the end",
    ),
    Excuse(
        cases=r"TestScatter::test_ios17_invalid_indices.*indices_val=\[10, 0\]-validate_indices=False",
        error="^RuntimeError: .*(has the index 10, which is out of range|idx=10 must be within|invalid indice found)",
        reason="expects a wrong result for an index out of range, which MIL leaves undefined; here it is refused",
    ),
    Excuse(
        cases=r"TestUpsampleBilinear::test_builder_to_backend_stress.*0\.75.*corners=False-recompute_scale_factor=False",
        difference=130,  # the samples move by up to 0.65 pixels, in noise from -100 to 100
        reason="compares with a mode of PyTorch that the op is documented not to have",
        always_fails=False,
        in_default_sample=False,
    ),
    Excuse(
        cases=r"TestRNN::test_builder_to_backend_smoke.*'fp32'.*float16",
        difference=0.008,
        reason="rounds weights and inputs to fp16 for the program but not for PyTorch, and compares at fp32 limits",
        always_fails=False,
    ),
]
