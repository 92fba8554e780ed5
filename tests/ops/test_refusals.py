"""What has no defined result is an error in both engines, and never a guess."""

import pytest

import mil2onnx

from .case import const, given, ints, op, rand, shaped
from .engines import ON_OLDEST

ROW = given([1, 2, 3])
LUT = {"weight": const([[[1]]], "uint8"), "quantization_type": "lut", "quant_scale": 1.0, "quant_bias": 0.0}
# With `validate_indices`, the converted model turns a negative index into one that no axis has.
INVALID = "idx=2147483647 must be within"
UPDATES = "updates tensor should have shape"


def refused(cases, reference, cpu=None):
    """Each case on each engine, with a pattern for that engine's message. Without `cpu`, both have the same one."""
    messages = {"reference": reference, "cpu": cpu or reference}
    return [
        pytest.param(case, provider, message, id=f"{case.name}-{provider}")
        for case in cases
        for provider, message in messages.items()
    ]


REFUSED = [
    *refused(
        op("gather-beyond", shaped(1), x=ROW, indices=ints([3])),
        "gather 'out0': has the index 3, which is out of range for an axis of size 3",
        "idx=3 must be within",
    ),
    *refused(
        op("gather-before", shaped(1), x=ROW, indices=ints([-4])),
        "gather 'out0': has the index -4, which is out of range",
        "idx=-4 must be within",
    ),
    *refused(
        op("gather_along_axis", shaped(1), x=ROW, indices=ints([3])),
        "gather_along_axis 'out0': has the index 3, which is out of range",
        "GatherElements op: Out of range value",
    ),
    *refused(
        op("gather_nd", shaped(1), x=ROW, indices=ints([[3]])),
        "gather_nd 'out0': has the index 3, which is out of range",
        "invalid index found, index = 3",
    ),
    *refused(
        op("scatter", shaped(3), data=ROW, indices=ints([3, 0]), updates=rand(2)),
        "scatter 'out0': has the index 3, which is out of range",
        "idx=3 must be within",
    ),
    *refused(
        op("scatter_along_axis", shaped(3), data=ROW, indices=ints([3]), updates=rand(1)),
        "scatter_along_axis 'out0': has the index 3, which is out of range",
        "idx=3 must be within",
    ),
    *refused(
        op("scatter_nd-beyond", shaped(2, 2), data=rand(2, 2), indices=ints([[0, 2], [0, 0]]), updates=rand(2)),
        "scatter_nd 'out0': has the index 2, which is out of range",
        "idx=2 must be within",
    ),
    *refused(
        op("scatter_nd-before", shaped(2, 2), data=rand(2, 2), indices=ints([[1, -3], [0, 0]]), updates=rand(2)),
        "scatter_nd 'out0': has the index -3, which is out of range",
        "idx=-3 must be within",
    ),
    *refused(
        op("gather-validated", shaped(1), x=ROW, indices=ints([-1]), validate_indices=True),
        "gather 'out0': has the index -1, which is out of range",
        INVALID,
    ),
    *refused(
        op("scatter_nd-validated", shaped(3), data=ROW, indices=[[-1], [0]], updates=rand(2), validate_indices=True),
        "scatter_nd 'out0': has the index -1, which is out of range",
        INVALID,
    ),
    *refused(
        op("floor_div-by_zero", shaped(1), x=ints([1]), y=ints([0])),
        "floor_div 'out0': divides an integer by zero",
        "Integer (modulo|division) by zero",
    ),
    *refused(
        op("mod-by_zero", shaped(1), x=ints([1]), y=ints([0])),
        "mod 'out0': divides an integer by zero",
        "Integer modulo by zero",
    ),
    *refused(
        op("real_div-by_zero", shaped(1), x=ints([1]), y=ints([0])),
        "real_div 'out0': divides an integer by zero",
        "Integer division by zero",
    ),
    # Sizes that NumPy would broadcast.
    *refused(
        op("slice_update", shaped(3), x=ROW, update=rand(1), begin=ints([0]), end=[2]),
        r"needs the shape \[2\] for 'update', not \[1\]",
        UPDATES,
    ),
    *refused(
        op("scatter-updates", shaped(3, 2), data=rand(3, 2), indices=[0, 1], updates=rand(1, 2))[1:],
        r"needs the shape \[2, 2\] for 'updates', not \[1, 2\]",
        UPDATES,
    ),
    *refused(
        op("batch_norm", shaped(1, 2, 2), x=rand(1, 1, 2), mean=[0.0, 1.0], variance=[1.0, 1.0])[:1],
        "needs the channels and the length of 'mean' to agree, but they are 1 and 2",
    ),
    *refused(
        op("batch_norm", shaped(1, 2, 2), x=rand(1, 1, 2), mean=[0.0, 1.0], variance=[1.0, 1.0])[1:],
        r"needs the shape \[1\] for 'mean', not \[2\]",
        "Invalid input scale: 0th dimension != 1",
    ),
    *refused(
        op("pad-reflect", shaped(6), x=ROW, pad=[0, 3], mode="reflect"),
        r"cannot reflect \[0, 3\] elements of the shape \[3\]",
        r"post-pad \(3\) exceeds maximum allowed \(2\)",
    ),
    *refused(op("gelu-mode", shaped(3), x=ROW, mode="FAST"), r"(?s)gelu 'out0'.*mode.*'FAST'.*TANH_APPROXIMATION"),
    *refused(op("pad-mode", shaped(4), x=ROW, pad=[0, 1], mode="wrap"), r"(?s)pad 'out0'.*mode.*'wrap'.*replicate"),
    *refused(
        op("conv_quantized-lut", shaped(1, 1, 2), x=rand(1, 1, 2), **LUT),
        r"(?s)conv_quantized 'out0'.*quantization_type.*'lut'.*linear",
    ),
]


@pytest.mark.parametrize(("case", "provider", "message"), REFUSED)
def test_refused(request, tmp_path, case, provider, message):
    if ON_OLDEST and provider == "cpu":
        if "by_zero" in case.name:
            pytest.skip("ONNX Runtime 1.23 ends the process on an integer division by zero")
        if "pad-reflect" in case.name:
            reason = "ONNX Runtime 1.23 does not check the width of a reflection"
            request.applymarker(pytest.mark.xfail(reason=reason, raises=pytest.fail.Exception, strict=True))
    with pytest.raises(mil2onnx.Error, match=message):
        mil2onnx.load(case.write(tmp_path), provider=provider).predict(case.inputs)
