"""The rewrite alone, in the interpreter, so that a fault of it can be told from one of the kernel."""

import numpy as np
import pytest

from mil2onnx import passes, reference
from mil2onnx.genai.matching import decoder_of, match
from mil2onnx.genai.rewriting import in_genai_form
from mil2onnx.options import Options
from tests.llama import Llama
from tests.support import relative_error
from tests.verification.models import function_of


@pytest.mark.parametrize(
    "llama", [Llama(), Llama(rotary="neighbours", has_key_norms=True), Llama(rotary="partial", sliding_window=4)]
)
def test_the_rewritten_function_gives_the_sources_logits(tmp_path, llama):
    source, options = function_of(llama.save(tmp_path)), Options(target="ort", format="genai")
    optimised = passes.optimize(source, options)
    rewritten = in_genai_form(
        optimised, match(decoder_of(source), optimised), [5 if llama.sliding_window else None] * 2, options
    )
    states = {name: np.zeros((2, 1, 2, 256, 16), np.float32) for name in ("keys", "values")}
    pasts = {value.name: np.zeros((1, 2, 0, 16), np.float32) for value in rewritten.body.inputs[2:]}
    for start, tokens in ((0, [5, 9, 70]), (3, [2]), (4, [11, 12, 13])):
        want, states = reference.run(source, llama.inputs(tokens, start) | states, rounded=False)
        inputs = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, start + len(tokens)), np.int64)}
        got, _ = reference.run(rewritten, inputs | pasts, rounded=False)
        assert relative_error(got["logits"], want["logits"][:, -1:]) < 1e-5
        pasts = {name: got[name.replace("past_key_values", "present")] for name in pasts}
