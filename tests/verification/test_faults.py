"""A wrong model fails, and the report says where and whose fault it is."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

import mil2onnx
from mil2onnx import passes
from mil2onnx.runtime.record import open_model
from mil2onnx.runtime.session import Session
from mil2onnx.verification import budgets
from samples.writer import Writer

from ..support import write_program
from .models import (
    cached_attention,
    change_weight,
    converted,
    edited,
    ints,
    judged,
    lowered_as,
    node,
    ranges,
    residual_network,
)


def test_a_right_model_verifies(tmp_path):
    verdict = judged(residual_network(tmp_path))
    assert verdict.verified and verdict.fault is None
    assert [(row.name, row.limit, row.verdict) for row in verdict.outputs] == [("x4", 2e-3, "ok")]
    assert 0 < verdict.outputs[0].error < 1e-5
    assert {"norm0", "act2", "x3"} <= {point.name for point in verdict.depth}


@pytest.mark.parametrize("optimize", [True, False])
def test_a_broken_lowering_is_located_and_nothing_is_written(tmp_path, optimize):
    source = residual_network(tmp_path)
    message = r"(?s)model\.onnx was not written.*softplus 'act2' \(model\.mil:16\)"
    with lowered_as("softplus", lambda g, x: g.Relu(x)), pytest.raises(mil2onnx.Error, match=message) as raised:
        mil2onnx.convert(source, tmp_path / "model.onnx", optimize=optimize)
    fault = raised.value.report.verdict.fault
    assert (fault.cause, fault.kind, fault.name, fault.where) == ("lowering", "softplus", "act2", "model.mil:16")
    assert raised.value.exit_code == 1
    assert not (tmp_path / "model.onnx").exists()


def test_the_reproducer_shows_the_fault_until_it_is_fixed(tmp_path):
    source = residual_network(tmp_path)
    with lowered_as("softplus", lambda g, x: g.Relu(x)):
        unasked = judged(source)
        assert unasked.fault.reproducer is None and "give `reproducer`" in unasked.summary
        assert not list(tmp_path.glob("*.npz"))
        small = tmp_path / "small.mil"
        assert judged(source, reproducer=small).fault.reproducer == str(small)
        assert small.read_text().count(" = ") == 2
        assert judged(small, inputs=small.with_suffix(".npz")).fault.kind == "softplus"
    assert judged(small, inputs=small.with_suffix(".npz")).verified


def test_a_changed_weight_is_located(tmp_path):
    source = residual_network(tmp_path)
    model = converted(source)
    with edited(model) as graph:
        change_weight(graph, "up1", lambda values: values.__setitem__((3, 5), 0.9))
    verdict = judged(source, model)
    assert not verdict.verified and verdict.outputs[0].verdict == "FAILED"
    assert (verdict.fault.cause, verdict.fault.name, verdict.fault.where) == ("model", "up1", "model.mil:10")


@pytest.mark.parametrize("budget", [budgets.TRIAL_BYTES, 4000], ids=["every value", "one in six"])
def test_a_small_deep_fault_fails_though_the_outputs_hide_it(tmp_path, monkeypatch, budget):
    monkeypatch.setattr(budgets, "TRIAL_BYTES", budget)
    source = residual_network(tmp_path, layers=12, branch=0.05)
    model = converted(source, optimize=False)
    with edited(model) as graph:
        change_weight(graph, "up5", lambda values: np.multiply(values, 1.01, out=values))
    verdict = judged(source, model)
    assert verdict.outputs[0].verdict == "ok"
    assert not verdict.verified and verdict.fault.name == "up5"
    assert 5e-3 < verdict.fault.error < 2e-2


def test_a_broken_pass_is_named(tmp_path, monkeypatch):
    def wrong(function, options):
        for op in function.body.ops:
            op.kind = "relu" if op.kind == "softplus" else op.kind

    monkeypatch.setattr(passes, "PASSES", (*passes.PASSES[:2], ("wrong", wrong), *passes.PASSES[2:]))
    verdict = judged(residual_network(tmp_path))
    assert (verdict.fault.cause, verdict.fault.detail, verdict.fault.name) == ("pass", "wrong", "act2")
    assert "`optimize=False`" in verdict.summary


def _miscompute(monkeypatch, applies):
    start, run = Session.__init__, Session.run

    def starting(self, path, provider, **keywords):
        start(self, path, provider, **keywords)
        self.is_wrong = applies(keywords)

    def running(self, feeds):
        return {n: a * 1.5 if self.is_wrong and n == "x4" else a for n, a in run(self, feeds).items()}

    monkeypatch.setattr(Session, "__init__", starting)
    monkeypatch.setattr(Session, "run", running)


def test_a_bug_of_the_runtimes_optimiser_is_told_from_ours(tmp_path, monkeypatch):
    _miscompute(monkeypatch, lambda keywords: keywords.get("optimize", True))
    verdict = judged(residual_network(tmp_path))
    assert (verdict.cause, verdict.fault.name) == ("provider", "x4")


def test_a_fusion_that_only_the_whole_model_has_still_fails_it(tmp_path, monkeypatch):
    _miscompute(monkeypatch, lambda keywords: "graph" not in keywords)
    verdict = judged(residual_network(tmp_path))
    assert (verdict.verified, verdict.cause, verdict.fault) == (False, "provider", None)


def test_a_model_that_runs_only_at_the_default_size_fails(tmp_path):
    body = "tensor<fp32, [?]> a = tanh(x = x);\ntensor<fp32, [?]> y = softplus(x = a);"
    source = write_program(tmp_path, "tensor<fp32, [?]> x", body, "y", attributes=ranges(x=([6], [[1, 40]])))
    with lowered_as("softplus", lambda g, x: g.Softplus(g.Reshape(x, [6]))):
        verdict = judged(source)
    assert (verdict.cause, verdict.fault.name) == ("run", "y")


def test_a_state_that_is_not_written_fails(tmp_path):
    source = cached_attention(tmp_path)
    model = converted(source)
    with edited(model) as graph:
        last = node(graph, "keys_out")
        last.op_type, last.input[:] = "Identity", ["keys"]
        del last.attribute[:]
    verdict = judged(source, model)
    assert [row.verdict for row in verdict.outputs] == ["ok", "FAILED"]
    assert verdict.fault.where in ("model.mil:12", "model.mil:13")


def test_a_wrong_default_of_an_optional_input_fails(tmp_path):
    optional = '[CoreML_InputDefaultValues = dict<string, fp32>({{"b", 1.5}})] '
    inputs, body = "tensor<fp32, [4]> a, tensor<fp32, [4]> b", "tensor<fp32, [4]> y = mul(x = a, y = b);"
    source = write_program(tmp_path, inputs, body, "y", attributes=optional)
    model = converted(source)
    assert judged(source, model).verified
    with edited(model) as graph:
        change_weight(graph, "y", lambda values: values.fill(2))
    verdict = judged(source, model)
    assert (verdict.cause, verdict.fault.name) == ("model", "y")


def test_a_mask_does_not_hide_an_error_beside_it(tmp_path):
    t = "tensor<fp32, [8]>"
    body = f"""
        {t} a = softplus(x = x);
        {t} masked = sub(x = a, y = {t}([0, 0, 0, 0, 0, 0, 1e9, 1e9]));
        {t} y = softmax(x = masked, axis = int32(0));"""
    source = write_program(tmp_path, f"{t} x", body, "y")
    model = converted(source, optimize=False)
    with edited(model) as graph:
        node(graph, "masked").input[0] = "x"
    assert judged(source, model).fault.name == "masked"


def test_an_error_that_only_silence_amplifies_is_not_taken_for_rounding(tmp_path):
    t = "tensor<fp32, [64]>"
    body = f"""
        {t} scaled = mul(x = x, y = fp32(1000));
        {t} power = square(x = scaled);
        {t} guarded = add(x = power, y = fp32(1e-10));
        {t} y = log(x = guarded);"""
    source = write_program(tmp_path, f"{t} x", body, "y")
    model = converted(source, optimize=False)
    assert judged(source, model).verified
    with edited(model) as graph:
        change_weight(graph, "guarded", lambda values: values.fill(1e-9))
    verdict = judged(source, model)
    assert verdict.cause == "mismatch" and "faint values" in verdict.summary


def test_a_model_from_another_tool_is_judged_by_its_outputs(tmp_path):
    source = residual_network(tmp_path)
    model = converted(source)
    bare = onnx.load(model)
    del bare.metadata_props[:]
    onnx.save(bare, model)
    assert judged(source, model).verified
    with edited(model) as graph:
        change_weight(graph, "up1", lambda values: values.fill(0))
    verdict = judged(source, model)
    assert (verdict.verified, verdict.cause, verdict.fault) == (False, "mismatch", None)


def test_a_model_of_another_source_says_how_they_differ(tmp_path):
    model = converted(residual_network(tmp_path))
    body = f"tensor<fp32, [16, 6]> other = transpose(x = x0, perm = {ints(1, 0)});"
    verdict = judged(write_program(tmp_path, "tensor<fp32, [6, 16]> x0", body, "other"), model)
    assert verdict.cause == "mismatch" and "no output 'other'" in verdict.summary


@pytest.mark.parametrize(
    ("inputs", "problem"),
    [
        ("tensor<fp32, [3]> a, tensor<fp32, [2]> b", "its input 'a' is tensor<fp32, [2]>, not tensor<fp32, [3]>."),
        ("tensor<int32, [2]> a, tensor<fp32, [2]> b", "its input 'a' is tensor<fp32, [2]>, not tensor<int32, [2]>."),
        ("tensor<fp32, [2]> c, tensor<fp32, [2]> b", "it has no input 'c', but 'a', 'b'."),
        ("tensor<fp32, [2]> b", "the source has no input 'a'."),
    ],
)
def test_so_does_a_model_with_other_inputs(tmp_path, inputs, problem):
    body = "tensor<fp32, [2]> y = relu(x = b);"
    model = converted(write_program(tmp_path, "tensor<fp32, [2]> a, tensor<fp32, [2]> b", body, "y"))
    verdict = judged(write_program(tmp_path, inputs, body, "y"), model)
    assert (verdict.cause, verdict.summary) == ("mismatch", f"model.onnx was not made from this source: {problem}")


def test_a_state_that_is_overwritten_too_early_fails(tmp_path):
    """The output is of the old state, and the changed model reads that after it has written the new one."""
    w = Writer()
    state, row = w.input("ring", (4, 8), state=True), w.input("row", (1, 8))
    at, old = w.input("at", (1,), "int32"), w.read_state(input=state)
    begin, end = (w.concat(values=[bound, [0]], axis=0) for bound in (at, w.add(at, 1)))
    region = {"begin": begin, "end": end, "end_mask": [False, True]}
    w.write_state(input=state, data=w.slice_update(old, update=row, **region), results=0)
    source = w.save(tmp_path / "source", w.slice_by_index(old, **region, result=(1, 8), name="y"))
    model = converted(source)
    assert open_model(model)[1].in_place == ("ring",) and judged(source, model).verified
    with edited(model) as graph:
        del graph.node[:], graph.initializer[:], graph.value_info[:]
        graph.node.extend(
            [
                helper.make_node("Cast", ["at"], ["wide"], to=TensorProto.INT64),
                helper.make_node("Constant", [], ["axes"], value_ints=[0]),
                helper.make_node("Unsqueeze", ["wide", "axes"], ["place"]),
                helper.make_node("ScatterND", ["ring", "place", "row"], ["ring_out"]),
                helper.make_node("Concat", ["ring", "ring_out"], ["late"], axis=0),
                helper.make_node("Gather", ["late", "at"], ["y"]),
            ]
        )
    feeds = {"ring": np.zeros((4, 8), np.float16), "row": np.ones((1, 8), np.float16), "at": np.int32([2])}
    assert not onnxruntime.InferenceSession(model).run(["y"], feeds)[0].any()  # with a buffer of its own, it is right
    assert not judged(source, model).verified
