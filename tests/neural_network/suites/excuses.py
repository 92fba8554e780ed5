"""The tests that run and fail through no fault of the translation or of the engines."""

from ...apple.ledger import Excuse

LAYERS = []
OPS = [
    Excuse(
        cases=r"Test(Fill|Reshape)::test_builder_to_backend_symbolic",
        error="^UnsupportedError: .*its length is unknown until run time",
        reason="an output's rank depends on the input, and onnx.checker wants a rank for every output",
    ),
    Excuse(
        cases=r"TestUpsampleBilinear::test_builder_to_backend_stress.*0\.75.*corners=False-recompute_scale_factor=False",
        difference=130,  # the samples move by up to 0.65 pixels, in noise from -100 to 100
        reason="compares with a mode of PyTorch that the layer does not have",
        always_fails=False,
    ),
]
TORCH = [
    Excuse(
        cases=r"test_index_put_dynamic_int_index_case_[12]",
        difference=1,
        reason="tracing drops the in-place write, so the network returns its input (Apple marks this too)",
        always_fails=False,
    ),
    Excuse(
        cases=r"test_roll.*shifts(_dims)?=.*-\d",
        error=r"^RunError: .*(out of range for an axis|out of data bounds)",
        reason="with flexible shapes, coremltools counts on the divisor's sign for mod, which a device does not give",
        always_fails=False,
    ),
    Excuse(
        cases=r"test_atleast_nd.*rank=[23]-input_rank=0",
        error="^SpareAxis",
        reason="coremltools writes a scalar as a vector, so expanding it gives one axis more (Apple marks this too)",
    ),
    Excuse(
        cases=r"TestTorchTensor::test_torch_tensor",
        error="^SpareAxis",
        reason="with flexible shapes, coremltools stacks sizes that it wrote as vectors, which gives one axis more",
        always_fails=False,
    ),
    Excuse(
        cases=r"test_stack_dynamic_range_dim.*default_dynamic_size=2",
        error="^Failed: DID NOT RAISE .*RuntimeError",
        reason="expects Core ML to refuse a model for its default shape, though the given inputs are valid",
    ),
]
