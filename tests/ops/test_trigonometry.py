"""The functions that are spelled out in other ops, against NumPy's in fp64, over all of fp32."""

import re

import numpy as np
import pytest

import mil2onnx
from mil2onnx.lower.helpers.trigonometry import SPELLED_OUT

from .case import op, rand, shaped

_NEAR_ONE = 1 - np.geomspace(6e-8, 1, 2000)
_SIZES = np.concatenate([np.geomspace(1e-30, 1e38, 5000), np.linspace(0, 90, 5000), _NEAR_ONE, [1, np.inf, np.nan]])
POINTS = np.concatenate([_SIZES, -_SIZES]).astype(np.float32)


@pytest.mark.parametrize("kind", SPELLED_OUT)
def test_relative_error(tmp_path, kind):
    (case,) = op(kind, shaped(POINTS.size), x=rand(POINTS.size), flexible=False)
    with np.errstate(all="ignore"):
        wanted = getattr(np, re.sub("^a", "arc", kind))(POINTS.astype(float)).astype(np.float32)
    got = mil2onnx.load(case.write(tmp_path)).predict({"x": POINTS})["out0"]
    np.testing.assert_allclose(got, wanted, rtol=1e-6)
