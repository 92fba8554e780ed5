"""A wrong weight fails a small model, even where no input of the whole reaches it."""

import numpy as np
import pytest

import mil2onnx
from mil2onnx.verification.probe.subject import Subject
from samples.writer import Writer

from .models import change_weight, converted, edited, judged

WIDTH = 16


def behind_a_dead_channel(w):
    bias = w.normal(WIDTH)
    bias[0] = -1e6
    hidden = w.relu(w.linear(w.input("x", (4, WIDTH)), weight=w.normal(WIDTH, WIDTH), bias=bias))
    return w.tanh(w.linear(hidden, weight=w.normal(WIDTH, WIDTH), name="layer"))


def lose_the_first_column(weight):
    weight[:, 0] = 0


def test_a_weight_behind_a_dead_channel(tmp_path):
    w = Writer(dtype="fp32")
    source = w.save(tmp_path / "model", behind_a_dead_channel(w))
    model = converted(source)
    assert judged(source, model).verified
    with edited(model) as graph:
        change_weight(graph, "layer", lose_the_first_column)
    verdict = judged(source, model)
    assert (verdict.verified, verdict.cause, verdict.fault.name) == (False, "model", "layer")
    assert "made-up operands for each layer" in verdict.summary


def test_a_recurrent_weight_behind_a_saturated_gate(tmp_path):
    w = Writer(dtype="fp32")
    x = w.add(w.abs(w.input("x", (1, 1, WIDTH))), 1e3)
    weights = {"weight_ih": w.normal(WIDTH, WIDTH), "weight_hh": w.normal(WIDTH, WIDTH)}
    _, last = w.rnn(x=x, initial_h=w.input("h", (1, WIDTH)), **weights, results=2)
    source = w.save(tmp_path / "model", w.add(last, w.input("offset", (1, WIDTH))))
    model = converted(source)
    assert judged(source, model).verified
    with edited(model) as graph:
        stored = weights["weight_hh"].astype(np.float32).tobytes()
        (tensor,) = (tensor for tensor in graph.initializer if tensor.raw_data == stored)
        tensor.raw_data = bytes(32) + stored[32:]
    verdict = judged(source, model)
    assert not verdict.verified and "made-up operands for each layer" in verdict.summary


@pytest.mark.parametrize("between", ["a scale", "the same work twice"])
def test_a_layer_that_a_pass_has_rewired_is_no_fault(tmp_path, between):
    w = Writer(dtype="fp32")
    x = w.tanh(w.input("x", (4, WIDTH)))
    first, second = (w.mul(x, 3.0), x) if between == "a scale" else (w.sin(x), w.sin(x))
    layers = [w.linear(operand, weight=w.normal(WIDTH, WIDTH)) for operand in (first, second)]
    source = w.save(tmp_path / "model", w.mul(*layers), w.cos(first))
    assert mil2onnx.convert(source, tmp_path / "model.onnx").verified


def test_a_runtime_that_refuses_the_layers_alone_is_reported(tmp_path, monkeypatch):
    def refuse(*arguments, **keywords):
        raise mil2onnx.RunError("no kernel")

    w = Writer(dtype="fp32")
    source = w.save(tmp_path / "model", w.linear(w.tanh(w.input("x", (4, WIDTH))), weight=w.normal(WIDTH, WIDTH)))
    monkeypatch.setattr(Subject, "read", refuse)
    assert "would not run the layers alone" in mil2onnx.convert(source, tmp_path / "model.onnx").verdict.notes[0]
