"""Typical inputs are valid, and a language model gets a text of its own."""

import numpy as np
import pytest

from mil2onnx import reference
from mil2onnx.inputs.typical import typical_inputs

from ..support import SAMPLES, write_program
from .decoders import fixed_decoder, stateful_decoder
from .models import function_of, ranges, residual_network, weight


def mean_rank(logits, tokens):
    """Of each token among the predictions before it. Chance gives half the vocabulary."""
    rows = logits.reshape(-1, logits.shape[-1])
    return np.mean([(row > row[token]).sum() for row, token in zip(rows, tokens.ravel()[1:], strict=False)])


@pytest.mark.parametrize("build", [stateful_decoder, fixed_decoder])
def test_a_language_model_gets_tokens_that_it_finds_likely(tmp_path, build):
    function = function_of(build(tmp_path))
    (inputs, noise), (again, _), (other, _) = (typical_inputs(function, seed) for seed in (0, 0, 1))
    assert np.array_equal(inputs["a"], again["a"]) and not np.array_equal(inputs["a"], other["a"])
    assert inputs["a"].size >= 12 and mean_rank(reference.run(function, inputs)[0]["c"], inputs["a"]) < 4
    assert mean_rank(reference.run(function, noise)[0]["c"], noise["a"]) > 8


def test_its_mask_is_causal_and_its_state_is_empty(tmp_path):
    inputs, _ = typical_inputs(function_of(stateful_decoder(tmp_path)), 0)
    assert np.array_equal(inputs["b"][0], np.triu(np.full((64, 64), -np.inf), 1)) and inputs["b"].dtype == np.float16
    assert not inputs["keys"].any()


def test_one_that_takes_single_tokens_gets_the_state_that_its_text_left(tmp_path):
    inputs, _ = typical_inputs(function_of(stateful_decoder(tmp_path, one_token=True)), 0)
    assert inputs["b"].shape == (1, 1, 16) and inputs["keys"].dtype == np.float16
    assert np.flatnonzero(inputs["keys"][0].any(1)).tolist() == list(range(15))
    inputs, _ = typical_inputs(function_of(SAMPLES / "blockwise.mlmodelc"), 0)
    assert inputs["position"].tolist() == [15]


def test_one_that_sees_later_tokens_writes_no_text(tmp_path):
    assert len(typical_inputs(function_of(fixed_decoder(tmp_path, is_causal=False)), 0)) == 9


def test_any_other_model_gets_sets_in_each_ordinary_style(tmp_path):
    first, second, third, *_ = typical_inputs(function_of(residual_network(tmp_path)), 0)
    assert first["x0"].shape == (6, 16) and 0.8 < first["x0"].std() < 1.2 and second["x0"].std() < 0.5
    assert third["x0"].min() >= 0


def test_a_size_that_is_short_or_refused_is_passed_over(tmp_path):
    body = f"tensor<fp32, [1, 2, ?]> y = conv(x = x, weight = {weight(2, 1, 40)});"
    flexible = ranges(x=([1, 1, 1], [[1, 1], [1, 1], [1, 999]]))
    source = write_program(tmp_path, "tensor<fp32, [1, 1, ?]> x", body, "y", attributes=flexible)
    assert [inputs["x"].shape for inputs in typical_inputs(function_of(source), 0)] == [(1, 1, 64)] * 9
