"""Faults that mix examples. A wrong rule misleads both engines, so only comparing with single calls can show it."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

import mil2onnx
from mil2onnx.batching import rules  # noqa: F401 - fills the table
from mil2onnx.batching.registry import RULES
from mil2onnx.verification import budgets

from ..support import write_program
from ..verification.models import converted, edited, weight

_BODY = f"""
    tensor<fp32, [1, 8]> hidden = linear(x = x, weight = {weight(8, 8)});
    tensor<fp32, [1, 8]> shares = softmax(x = hidden);
    tensor<int32, [1]> best = reduce_argmax(x = shares);"""


def leaking(monkeypatch, share):
    """The rule for softmax, but that each example gets this share of the example opposite."""
    rule = RULES["softmax"]

    def wrong(b, op):
        (examples,) = rule.function(b, op)
        other = b.op("sub", x=b.op("reverse", x=examples.tensor, axes=[0]), y=examples.tensor)
        return replace(examples, tensor=b.op("add", x=examples.tensor, y=b.op("mul", x=other, y=share)))

    monkeypatch.setitem(RULES, "softmax", replace(rule, function=wrong))


@pytest.mark.parametrize(
    ("output", "share", "options"),
    [
        ("shares", 1.0, {"batch": "any"}),
        ("shares", 1.0, {"batch": 2}),
        ("best", 1.0, {"batch": "any"}),  # it is not taken for a near tie
        ("shares", 0.01, {"batch": "any", "precision": "fp16"}),  # nor for the rounding of a lossy mode
        ("shares", 1.0, {"batch": "any", "inputs": {"x": np.ones((1, 8))}}),  # the user's one example cannot show it
        ("shares", 1.0, {"batch": 2, "inputs": {"x": np.ones((2, 8))}}),  # nor can equal examples
    ],
)
def test_a_rule_that_mixes_examples_is_caught(tmp_path, monkeypatch, output, share, options):
    source = write_program(tmp_path, "tensor<fp32, [1, 8]> x", _BODY, output)
    assert mil2onnx.convert(source, tmp_path / "right.onnx", **options).verified
    leaking(monkeypatch, share)
    with pytest.raises(
        mil2onnx.Error, match=rf"example \d of '{output}' is not the source's answer for that example alone"
    ):
        mil2onnx.convert(source, tmp_path / "wrong.onnx", **options)


def test_a_file_that_mixes_examples_is_caught_at_its_op(tmp_path):
    source = write_program(tmp_path, "tensor<fp32, [1, 8]> x", _BODY, "shares")
    with edited(model := converted(source, batch="any")) as graph:
        (softmax,) = (node for node in graph.node if node.op_type == "Softmax")
        softmax.attribute[0].CopyFrom(onnx.helper.make_attribute("axis", 0))
    verdict = mil2onnx.verify(source, model).verdict
    assert (verdict.verified, verdict.fault.name) == (False, "shares")


def test_one_example_proves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "OTHER_EXAMPLES", ())  # as if the source refused the inputs that are made up
    source = write_program(tmp_path, "tensor<fp32, [1, 8]> x", _BODY, "shares")
    with pytest.raises(
        mil2onnx.Error, match="Nothing could be proved of a batch, as no trial had examples that differ"
    ):
        mil2onnx.convert(source, tmp_path / "m.onnx", batch="any", inputs={"x": np.arange(8)[None]})
