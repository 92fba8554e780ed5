"""Converting and comparing, for tests that drive both engines."""

import numpy as np
import onnx
import onnxruntime

import mil2onnx
from mil2onnx import compiler, passes, read
from mil2onnx.mil.check import check_function
from mil2onnx.options import Options

ON_OLDEST = onnxruntime.__version__.startswith("1.23.")


def converted(source, optimize=True):
    """The source as a checked file, loaded in ONNX Runtime."""
    path = source.with_name(f"optimize_{optimize}.onnx")
    mil2onnx.convert(source, path, optimize=optimize, verify=False)
    onnx.checker.check_model(path, full_check=True)
    return mil2onnx.load(path, threads=1)


def check_every_pass(source):
    """No pass may leave a function that contradicts itself."""
    for _, function in passes.stages(compiler.select(read.load(source), None), Options()):
        check_function(function)


def assert_same(outputs, expected, label, tolerance=2e-5):
    """Integers and booleans must be equal. An fp16 output may round the other way."""
    for name, want in expected.items():
        got, where = outputs[name], f"'{name}' from {label}"
        assert (got.dtype, got.shape) == (want.dtype, want.shape), where
        if want.dtype.kind == "f":
            rtol = max(tolerance, 1e-3 * (want.dtype == np.float16))
            np.testing.assert_allclose(got, want, rtol=rtol, atol=tolerance, err_msg=where)
        else:
            np.testing.assert_array_equal(got, want, err_msg=where)
