"""Every case runs in the interpreter and, converted, in ONNX Runtime."""

import collections
import contextlib
import re

import numpy as np
import pytest

import mil2onnx
from mil2onnx.lower.registry import lowerings
from mil2onnx.mil.ops import SCHEMAS
from mil2onnx.mil.schema import NO_OPSET
from mil2onnx.reference.registry import evaluators

from ..runtimes import known
from . import CASES, MIL_OPS
from .engines import ON_OLDEST, assert_same, check_every_pass, converted


def failing_as_known(case):
    """Where this ONNX Runtime is known to get a case wrong, a comparison must fail, and in the known way."""
    fault = known.fault("oldest", case.name) if ON_OLDEST else None
    return pytest.raises(AssertionError, match=fault.message) if fault else contextlib.nullcontext()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, tmp_path):
    source = case.write(tmp_path)
    check_every_pass(source)
    reference = mil2onnx.load(source, provider="reference").predict(case.inputs)
    assert_same(reference, case.expected, "the interpreter")
    for optimize in (False, True):
        outputs = converted(source, optimize).predict(case.inputs)
        with failing_as_known(case):
            assert_same(outputs, case.expected, f"ONNX Runtime, optimize={optimize}")
        if case.is_random:
            assert [(x.dtype, x.shape) for x in outputs.values()] == [(x.dtype, x.shape) for x in reference.values()]
        else:
            with failing_as_known(case):
                assert_same(outputs, reference, f"ONNX Runtime against the interpreter, optimize={optimize}")


def test_every_schema_has_both_engines_and_a_case():
    assert set(SCHEMAS) == set(evaluators())
    assert set(SCHEMAS) - set(lowerings()) == {"attention"}  # a pass gives it its form
    assert not set(MIL_OPS) - {kind for case in CASES for kind in re.findall(r"(\w+)\(", case.text)}


def test_every_parameter_has_a_case():
    calls = [call for case in CASES for call in re.findall(r"(\w+)\((\w+ = .*)", case.text)]
    used = {(kind, name) for kind, arguments in calls for name in re.findall(r"(\w+) = ", arguments)}
    parameters = {(kind, name): p for kind, schema in MIL_OPS.items() for name, p in schema.parameters.items()}
    # MIL text cannot give those that only a NeuralNetwork's layers have. `tests/neural_network` has their cases.
    assert not {key for key, parameter in parameters.items() if parameter.since != NO_OPSET} - used


def test_names_are_unique():
    assert not [name for name, count in collections.Counter(case.name for case in CASES).items() if count > 1]


def test_a_wrong_value_is_noticed():
    with pytest.raises(AssertionError, match=r"^a test: 'y' is wrong in 1 of 2: 2\.001, not 2\.0, at 1$"):
        assert_same({"y": np.float32([1, 2.001])}, {"y": np.float32([1, 2])}, "a test")
