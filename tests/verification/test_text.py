"""A lossy language model is judged by its task, and any can be verified on the user's prompt."""

import numpy as np
import pytest
from onnx import numpy_helper

import mil2onnx
from mil2onnx.options import Options
from mil2onnx.runtime.providers import Provider
from mil2onnx.verification import limits
from mil2onnx.verification.judge.passages import with_passages
from mil2onnx.verification.probe.passages import Passage
from mil2onnx.verification.result import Coverage, Result
from tests.llama import RECIPES, Llama
from tests.support import SAMPLES

from .models import edited

SMALL = Llama(context=64, layers=1)


def _judged(*pairs, limit=None):
    """Each pair has the model's and the source's probability of the first of two tokens, for each position."""
    tolerance = limits.tolerance(Options(weights="int8"), Provider(), limit)
    logits = [[np.log(np.stack([side, 1 - side], 1)) for side in np.float32(pair)] for pair in pairs]
    passages = [Passage(str(number), *pair) for number, pair in enumerate(logits)]
    return with_passages(Result("cpu", tolerance, None, Coverage(0)), "logits", passages, tolerance).failure


def _pair(got, want=0.8, count=100):
    return [got] * count, [want] * count


def test_the_limits_of_the_task():
    # The divergence of 0.72 from 0.8 is 0.0170, and that of 0.71 is 0.0212.
    assert _judged(_pair(0.72)) is None
    assert _judged(_pair(0.71)).score.divergence == pytest.approx(0.0212, abs=1e-4)
    assert _judged(([0.49] * 10 + [0.51] * 90, [0.51] * 100)) is None
    assert _judged(([0.49] * 11 + [0.51] * 89, [0.51] * 100)).score.top_agreement == 0.89
    assert _judged(([0.1] + [0.8] * 99, [0.8] * 100)) is None  # a single position has no limit


def test_a_spot_check_has_room_only_as_far_as_the_whole_text_needs_it():
    assert _judged(_pair(0.72), _pair(0.6, count=16)) is None
    assert _judged(_pair(0.8), _pair(0.7, count=16)).trial == "1"
    assert _judged(_pair(0.72), _pair(0.5, count=16)).trial == "1"


def test_a_spot_check_leaves_out_a_quarter_of_its_positions_and_no_more():
    def with_wrong(count, got=0.01):
        return _judged(_pair(0.8), ([got] * count + [0.8] * (16 - count), [0.8] * 16))

    assert with_wrong(4) is None
    assert with_wrong(5).trial == with_wrong(1, np.nan).trial == "1"


def test_a_tolerance_limits_the_error_over_the_whole_text_instead():
    assert _judged(_pair(0.6), limit=0.5) is None
    assert _judged(_pair(0.79), limit=0.01).error == pytest.approx(0.031, abs=1e-3)


def test_logits_that_are_not_finite_fail():
    assert _judged(([np.nan] + [0.8] * 99, [0.8] * 100)) is not None
    assert _judged(_pair(0.8, want=np.nan)).cause.code == "unproved"


@pytest.mark.parametrize("name", ["concatenation", "one-hot blend", "four tokens"])
def test_each_recipe_is_judged_by_its_task(tmp_path, name):
    verdict = mil2onnx.convert(RECIPES[name].save(tmp_path), tmp_path / "m.onnx", weights="int8", target="ort").verdict
    assert verdict.tasks[0].vectors == 4 * 64 and 0 < verdict.tasks[0].kl_divergence < 0.02
    assert "the KL divergence is at most 0.02" in verdict.summary


def test_a_scale_that_no_single_op_shows_fails_the_task(tmp_path, tokenizer):
    source = SMALL.save(tmp_path)
    mil2onnx.convert(source, tmp_path / "out", format="genai", tokenizer=tokenizer, weights="int8")
    with edited(tmp_path / "out/model.onnx") as graph:
        (kernel,) = (node for node in graph.node if node.op_type == "GroupQueryAttention")
        next(attribute for attribute in kernel.attribute if attribute.name == "scale").f *= 1.5
    assert "failed on its own text: the KL divergence is" in mil2onnx.verify(source, tmp_path / "out").verdict.summary


def test_a_wrong_integer_product_that_fails_the_task_is_located(tmp_path):
    source, model = SMALL.save(tmp_path), tmp_path / "m.onnx"
    mil2onnx.convert(source, model, weights="int8", target="ort", verify=False)
    with edited(model) as graph:
        layer = [node for node in graph.node if node.op_type == "MatMulNBits"][-2]
        (data,) = (tensor for tensor in graph.initializer if tensor.name == layer.input[1])
        data.raw_data = data.raw_data[:-512] + data.raw_data[:512]
    verdict = mil2onnx.verify(source, model).verdict
    assert "its own text" in verdict.trials and (verdict.cause, verdict.fault.name) == ("model", layer.name)


@pytest.mark.parametrize("options", [{}, {"weights": "int8"}, {"format": "genai"}, {"precision": "fp16"}], ids=str)
def test_a_prompt_is_verified_on(tmp_path, tokenizer, options):
    output = tmp_path / ("out" if "format" in options else "m.onnx")
    report = mil2onnx.convert(SMALL.save(tmp_path), output, tokenizer=tokenizer, prompt="Hello,world!", **options)
    assert "your prompt" in report.verdict.trials and report.verdict.tasks[0].on_prompt
    assert "positions, from your prompt on" in str(report)


def test_a_fault_that_only_the_prompt_meets(tmp_path, tokenizer):
    source, model = Llama(context=16, layers=1, count=1).save(tmp_path), tmp_path / "m.onnx"
    cases = mil2onnx.convert(source, model).verdict.cases
    tried = {token for inputs, _ in cases for token in inputs["tokens"].ravel().tolist()}
    untried = min(set(range(2, SMALL.vocabulary)) - tried)
    with edited(model) as graph:
        (lookup,) = (node for node in graph.node if node.op_type == "Gather" and "tokens" in node.input)
        (table,) = (tensor for tensor in graph.initializer if tensor.name == lookup.input[0])
        rows = numpy_helper.to_array(table).copy()
        rows[untried] *= -1
        table.CopyFrom(numpy_helper.from_array(rows, table.name))
    verdict = mil2onnx.verify(source, model, tokenizer=tokenizer, prompt=chr(untried + 31)).verdict
    assert "failed on your prompt" in verdict.summary


def test_a_prompt_needs_a_language_model(tmp_path, tokenizer):
    with pytest.raises(mil2onnx.UsageError, match="not known to be a language model"):
        mil2onnx.convert(SAMPLES / "palette.mlmodelc", tmp_path / "m.onnx", tokenizer=tokenizer, prompt="Hello")


def test_a_cache_that_is_shorter_than_its_mask_allows_ends_the_text(tmp_path):
    program = Llama(context=77, layers=1).save(tmp_path) / "model.mil"
    program.write_text(program.read_text().replace("[1, 77]", "[1, 300]"))
    assert mil2onnx.convert(program, tmp_path / "m.onnx", weights="int8").verdict.tasks[0].vectors == 4 * 77
