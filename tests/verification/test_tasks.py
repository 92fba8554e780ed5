"""Outputs are also measured by what they are for, and a language model is tried as its users run it."""

import json
import math
import weakref

import numpy as np
import pytest
from onnx import helper, numpy_helper

import mil2onnx
from mil2onnx.analysis.scores import score
from mil2onnx.analysis.tasks import Task, Vectors, find_tasks
from mil2onnx.inputs import bounds
from mil2onnx.report.html import html_report
from mil2onnx.runtime.session import Session
from mil2onnx.verification import budgets
from samples.writer import Writer

from ..support import SAMPLES, write_program
from .decoders import fixed_decoder, stateful_decoder
from .models import converted, edited, function_of, judged, residual_network


def test_the_figures_are_those_worked_by_hand():
    want, got = np.log(np.float32([[0.75, 0.25], [0.4, 0.6]])), np.log(np.float32([[0.75, 0.25], [0.8, 0.2]])) + 3
    logits = score(got.T, want.T, Vectors(Task.LOGITS, 0))
    divergence = pytest.approx((0.4 * math.log(0.5) + 0.6 * math.log(3)) / 2, abs=1e-6)
    assert (logits.count, logits.top_agreement, logits.divergence, logits.cosine) == (2, 0.5, divergence, None)
    assert score(np.exp(got - 3), np.exp(want), Vectors(Task.PROBABILITIES, 1)).divergence == divergence
    embedding = score(np.float32([[2, 0], [4, 3]]), np.float32([[1, 0], [3, 4]]), Vectors(Task.EMBEDDING, 1))
    assert (embedding.cosine, embedding.top_agreement) == (pytest.approx(0.96), None)


def _unit_length(w, x):
    return w.real_div(x, w.clip(w.reduce_l2_norm(x, axes=[-1], keep_dims=True), alpha=1e-6, beta=1e4))


@pytest.mark.parametrize(
    ("tail", "task"),
    [
        (lambda w, x: w.linear(x, weight=w.normal(2000, 16)), Task.LOGITS),
        (lambda w, x: w.mul(w.tanh(w.linear(x, weight=w.normal(2000, 16))), 30.0), Task.LOGITS),
        (lambda w, x: w.concat(values=[w.linear(x, weight=w.normal(600, 16)) for _ in "ab"], axis=2), Task.LOGITS),
        (lambda w, x: w.log(w.softmax(x, axis=-1)), Task.LOGITS),
        (lambda w, x: w.cast(w.softmax(x, axis=-1), dtype="fp32"), Task.PROBABILITIES),
        (lambda w, x: w.layer_norm(x, axes=[-1]), Task.EMBEDDING),
        (_unit_length, Task.EMBEDDING),
        (lambda w, x: w.reduce_mean(x, axes=[1]), Task.EMBEDDING),
        (lambda w, x: w.linear(w.reduce_mean(x, axes=[1]), weight=w.normal(9, 16)), Task.HEAD),
        (lambda w, x: w.linear(x, weight=w.normal(9, 16)), None),
        (lambda w, x: w.relu(x), None),
    ],
)
def test_a_task_shows_in_the_last_ops_whatever_the_name(tmp_path, tail, task):
    w = Writer()
    result = w.identity(tail(w, w.input("x", (1, 5, 16))), name="logits")
    tasks = find_tasks(function_of(w.save(tmp_path / "m.mlmodelc", result)))
    assert tasks == ({"logits": Vectors(task, result.rank - 1)} if task else {})


def test_a_lossy_language_model_reports_its_top_tokens_on_its_own_text(tmp_path):
    report = mil2onnx.convert(stateful_decoder(tmp_path), tmp_path / "m.onnx", weights="int8", tolerance=0.2)
    data = json.loads(json.dumps(report.to_json(), allow_nan=False))
    (task,) = data["verification"]["tasks"]
    assert (task["name"], task["kind"], task["vectors"], task["on_own_text"]) == ("c", "logits", 1024, True)
    assert task["top_agreement"] > 0.9 and 0 < task["kl_divergence"] < 1e-2
    for text in (report.text(verbose=True), html_report(data)):
        assert "over 1,024 positions of its own text: the top token agrees in" in text
    assert not any("values" in trial for trial in report.verdict.trials)


def test_the_text_is_what_the_source_predicts_and_the_context_is_filled(tmp_path, monkeypatch):
    monkeypatch.setattr(bounds, "MOST_UNPATTERNED", 0)
    verdict = judged(stateful_decoder(tmp_path, layers=1))
    (prompt, predicted), (step, _) = verdict.cases[:2]
    rows = predicted["c"][0]
    ranks = [(row > row[token]).sum() for row, token in zip(rows, [*prompt["a"][0, 1:], step["a"].item()], strict=True)]
    assert np.mean(ranks) < 4 and np.array_equal(np.isinf(prompt["b"][0]), ~np.tri(63, dtype=bool))
    last, _ = verdict.cases[-1]
    assert last["b"].shape == (1, 1, 4096) and last["keys"][:, :4095].any(2).all()
    assert "Covered: 64 tokens of its own text" in verdict.summary and "4,096 of 4,096 in 'b'" in verdict.summary


@pytest.mark.parametrize(
    ("build", "tokens"),
    [
        (fixed_decoder, 12),
        (lambda folder: fixed_decoder(folder, is_causal=False), 0),
        (lambda folder: stateful_decoder(folder, context=99, layers=1, one_token=True), budgets.TEXT_STEPS),
        (lambda folder: SAMPLES / "blockwise.mlmodelc", budgets.TEXT_STEPS),
    ],
    ids=["no cache", "not causal", "one token", "a position as input"],
)
def test_other_forms_of_language_model(tmp_path, build, tokens):
    report = mil2onnx.convert(build(tmp_path), tmp_path / "m.onnx")
    assert report.verdict.coverage["own_text_tokens"] == tokens


@pytest.mark.parametrize("options", [{"precision": "fp16"}, {"weights": "int8", "tolerance": 0.1}], ids=str)
def test_positions_that_stop_short_of_the_context_fail(tmp_path, options):
    source = stateful_decoder(tmp_path, layers=1)
    model = converted(source, **options)
    assert judged(source, model).verified
    with edited(model) as graph:
        place, positions = next((place, node) for place, node in enumerate(graph.node) if node.op_type == "Range")
        name, positions.output[0] = positions.output[0], "unclipped"
        graph.initializer.append(numpy_helper.from_array(np.float32(4000), "last"))
        clipping = [
            helper.make_node("CastLike", ["last", "unclipped"], ["typed"]),
            helper.make_node("Min", ["unclipped", "typed"], [name]),
        ]
        for node in reversed(clipping):
            graph.node.insert(place + 1, node)
    assert "failed on the end of the context" in judged(source, model).summary


@pytest.mark.parametrize("row", [0, 170, 299])
def test_a_large_cache_is_compared_everywhere_though_only_its_changes_are_kept(tmp_path, monkeypatch, row):
    monkeypatch.setattr(bounds, "MOST_UNPATTERNED", 0)
    source, run = stateful_decoder(tmp_path, context=300, layers=1), Session.run
    model = converted(source)

    def damaging(self, feeds):
        outputs = run(self, feeds)
        if "keys_out" in outputs:
            outputs["keys_out"][0, row, 3] += 1
        return outputs

    monkeypatch.setattr(Session, "run", damaging)
    keys = judged(source, model).outputs[1]
    assert (keys.name, keys.verdict) == ("keys_out", "FAILED") and keys.worst.startswith(f"[0, {row}, 3]")


def test_only_one_session_is_open_at_a_time(tmp_path, monkeypatch):
    sessions, counts, start = weakref.WeakSet(), [], Session.__init__

    def starting(self, *arguments, **keywords):
        sessions.add(self)
        counts.append(len(sessions))
        start(self, *arguments, **keywords)

    monkeypatch.setattr(Session, "__init__", starting)
    assert mil2onnx.convert(stateful_decoder(tmp_path), tmp_path / "m.onnx", precision="fp16").verified
    assert len(counts) > 2 and max(counts) == 1


def test_a_source_whose_fp16_rounding_matters_verifies_with_a_note(tmp_path):
    t = "tensor<fp16, [16]>"
    body = f"{t} a = tanh(x = x);\n{t} b = add(x = a, y = fp16(2000));\n{t} y = sub(x = b, y = fp16(1999));"
    verdict = judged(write_program(tmp_path, f"{t} x", body, "y"))
    assert verdict.verified and verdict.fp16_rounding["matters"] and verdict.fp16_rounding["output"] == "y"
    assert "A device that rounds every fp16 value may answer differently" in verdict.notes[0]


def test_the_note_names_the_op_where_the_two_part(tmp_path):
    t = "tensor<fp16, [16]>"
    body = f"""
        {t} a = mul(x = x, y = fp16(250));
        {t} b = square(x = a);
        {t} c = sqrt(x = b);
        {t} y = sub(x = c, y = a);"""
    assert "from square 'b' (model.mil:5) on" in judged(write_program(tmp_path, f"{t} x", body, "y")).notes[-1]


def test_ordinary_rounding_gets_no_note(tmp_path):
    verdict = mil2onnx.convert(SAMPLES / "palette.mlmodelc", tmp_path / "m.onnx").verdict
    assert verdict.notes == [] and 1e-5 < verdict.fp16_rounding["error"] < 2e-2
    assert judged(residual_network(tmp_path)).fp16_rounding is None
