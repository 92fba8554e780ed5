"""Converting and comparing, for tests that drive both engines."""

import numpy as np
import onnx
import onnxruntime

import mil2onnx
from mil2onnx import compiler, passes, read
from mil2onnx.mil.check import check_function
from mil2onnx.options import Options
from tests.support import check_sizes

ON_OLDEST = onnxruntime.__version__.startswith("1.23.")
_SHOWN = 8  # elements in a message


def converted(source, optimize=True):
    """The source as a checked file, loaded in ONNX Runtime."""
    path = source.with_name(f"optimize_{optimize}.onnx")
    mil2onnx.convert(source, path, optimize=optimize, verify=False)
    onnx.checker.check_model(path, full_check=True)
    return mil2onnx.load(path, threads=1)


def check_every_pass(source, inputs=None):
    """No pass may leave a function that contradicts itself, or whose sizes are not those that the inputs give."""
    for _, function in passes.stages(compiler.select(read.load(source), None), Options()):
        check_function(function)
    if inputs is not None:
        check_sizes(function, inputs)


def assert_same(outputs, expected, label, tolerance=2e-5):
    """Integers and booleans must be equal. An fp16 output may round the other way. The message has every output."""
    differences = {name: _difference(outputs[name], want, tolerance) for name, want in expected.items()}
    problems = [f"'{name}' {difference}" for name, difference in differences.items() if difference]
    if problems:
        raise AssertionError(f"{label}: {'; '.join(problems)}")


def _difference(got, want, tolerance):
    """How two arrays differ, or None. `tests/runtimes/known.py` matches these words."""
    if got.shape != want.shape:
        return f"has shape {got.shape}, not {want.shape}"
    if got.dtype != want.dtype:
        return f"has type {got.dtype}, not {want.dtype}"
    if want.dtype.kind == "f":
        rtol = max(tolerance, 1e-3) if want.dtype == np.float16 else tolerance
        wrong = ~np.isclose(got, want, rtol=rtol, atol=tolerance, equal_nan=True)
    else:
        wrong = np.asarray(got != want)
    if not wrong.any():
        return None
    places = np.flatnonzero(wrong)
    values, right_values = _listed(got.ravel()[places]), _listed(want.ravel()[places])
    return f"is wrong in {len(places)} of {want.size}: {values}, not {right_values}, at {_listed(places)}"


def _listed(values):
    shown = " ".join(map(str, values[:_SHOWN]))
    return f"{shown} ..." if len(values) > _SHOWN else shown
