"""A name is only a name: one that looks like those the converter makes up means nothing more."""

import numpy as np
import pytest

import mil2onnx

from ..read import build
from .models import converted, edited, judged, node

SQUARE = build.tensor("fp32", 4, 4)
# The passes keep `a` transposed. Each of these could be taken for it, for a step towards it, or for the output.
LOOKALIKES = ["a@10", "a/transposed", "a/Sigmoid", "y/output", "block/0@10"]


@pytest.fixture
def source(tmp_path):
    """A protobuf, since MIL text cannot spell a slash."""
    swap = build.value([1, 0], "int32")
    ops = [
        build.op("transpose", {"p": SQUARE}, x="x", perm=swap),
        build.op("sigmoid", {"a": SQUARE}, x="p"),
        build.op("transpose", {"q": SQUARE}, x="a", perm=swap),
    ]
    for operand, name in zip(["z", *LOOKALIKES], LOOKALIKES, strict=False):
        ops.append(build.op("tanh", {name: SQUARE}, x=operand))
    ops.append(build.op("add", {"y": SQUARE}, x="q", y=LOOKALIKES[-1]))
    described = build.description({"x": build.array(4, 4), "z": build.array(4, 4)}, {"y": build.array(4, 4)})
    protobuf = build.program(described, main=build.function({"x": SQUARE, "z": SQUARE}, ops, ["y"]))
    return build.write(tmp_path / "names.mlpackage", build.package(protobuf))


@pytest.mark.parametrize("optimize", [True, False])
def test_each_inner_value_is_compared_under_its_own_name(source, tmp_path, optimize):
    verdict = mil2onnx.convert(source, tmp_path / "model.onnx", optimize=optimize).verdict
    errors = {point.name: point.error for point in verdict.depth if point.kind != "output"}
    assert verdict.verified and {"a", *LOOKALIKES} <= set(errors)
    assert max(errors.values()) < 1e-4

    x, z = np.random.default_rng(0).standard_normal((2, 4, 4))
    y = mil2onnx.load(tmp_path / "model.onnx").predict({"x": x, "z": z})["y"]
    for _ in LOOKALIKES:
        z = np.tanh(z)
    np.testing.assert_allclose(y, 1 / (1 + np.exp(-x)) + z, atol=1e-5)


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_fault_is_located_at_such_a_name(source, name):
    model = converted(source)
    with edited(model) as graph:
        node(graph, name).op_type = "Softsign"
    fault = judged(source, model).fault
    assert (fault.cause, fault.name) == ("model", name)
