"""What has no defined result is an error in both engines, and never a guess."""

import pytest

import mil2onnx

from .case import const, given, ints, op, rand, shaped
from .engines import ON_OLDEST

ROW = given([1, 2, 3])
LUT = {"weight": const([[[1]]], "uint8"), "quantization_type": "lut", "quant_scale": 1.0, "quant_bias": 0.0}
REFUSED = [
    *op("gather-beyond", shaped(1), x=ROW, indices=ints([3])),
    *op("gather-before", shaped(1), x=ROW, indices=ints([-4])),
    *op("gather_along_axis", shaped(1), x=ROW, indices=ints([3])),
    *op("gather_nd", shaped(1), x=ROW, indices=ints([[3]])),
    *op("scatter", shaped(3), data=ROW, indices=ints([3, 0]), updates=rand(2)),
    *op("scatter_along_axis", shaped(3), data=ROW, indices=ints([3]), updates=rand(1)),
    *op("scatter_nd-beyond", shaped(2, 2), data=rand(2, 2), indices=ints([[0, 2], [0, 0]]), updates=rand(2)),
    *op("scatter_nd-before", shaped(2, 2), data=rand(2, 2), indices=ints([[1, -3], [0, 0]]), updates=rand(2)),
    *op("gather-validated", shaped(1), x=ROW, indices=ints([-1]), validate_indices=True),
    *op("scatter_nd-validated", shaped(3), data=ROW, indices=[[-1], [0]], updates=rand(2), validate_indices=True),
    *op("floor_div-by_zero", shaped(1), x=ints([1]), y=ints([0])),
    *op("mod-by_zero", shaped(1), x=ints([1]), y=ints([0])),
    *op("real_div-by_zero", shaped(1), x=ints([1]), y=ints([0])),
    # Sizes that NumPy would broadcast.
    *op("slice_update", shaped(3), x=ROW, update=rand(1), begin=ints([0]), end=[2]),
    *op("scatter-updates", shaped(3, 2), data=rand(3, 2), indices=[0, 1], updates=rand(1, 2))[1:],
    *op("batch_norm", shaped(1, 2, 2), x=rand(1, 1, 2), mean=[0.0, 1.0], variance=[1.0, 1.0]),
    *op("pad-reflect", shaped(6), x=ROW, pad=[0, 3], mode="reflect"),
    *op("gelu-mode", shaped(3), x=ROW, mode="FAST"),
    *op("pad-mode", shaped(4), x=ROW, pad=[0, 1], mode="wrap"),
    *op("conv_quantized-lut", shaped(1, 1, 2), x=rand(1, 1, 2), **LUT),
]


@pytest.mark.parametrize("provider", ["reference", "cpu"])
@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case.name)
def test_refused(tmp_path, case, provider):
    if ON_OLDEST and provider == "cpu" and ("by_zero" in case.name or "pad-reflect" in case.name):
        pytest.skip("ONNX Runtime 1.23 does not check a divisor, or the width of a reflection")
    with pytest.raises(mil2onnx.Error):
        mil2onnx.load(case.write(tmp_path), provider=provider).predict(case.inputs)
