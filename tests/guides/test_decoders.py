"""The guides to language models, on stand-ins. The right tokens come from runs that have no cache."""

import collections
import json

import numpy as np
import pytest

import mil2onnx
from mil2onnx.runtime.record import open_model
from tests.guides import anemll, whisperkit
from tests.guides.reader import follow, sections
from tests.llama import Llama

GENAI = "A folder for onnxruntime-genai"
LLAMA = Llama(input_names=("inputIds", "causalMask"), context=32, layers=1)


def _greedy(logits, prompt, count):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(logits(tokens)[-1].argmax()))
    return tokens[len(prompt) :]


@pytest.fixture
def interpreted(tmp_path):
    """Saves the guide's model. Gives the logits of a whole text, in one call of the interpreter."""
    source = mil2onnx.load(LLAMA.save(tmp_path).rename(tmp_path / "SmolLM2.mlpackage"), provider="reference")
    return lambda tokens: source.predict(LLAMA.inputs(tokens), source.make_state())["logits"][0]


def test_text(tmp_path, interpreted, tokenizer):
    tokenizer.rename(tmp_path / "SmolLM2-135M-Instruct")
    guide = follow("text.md", tmp_path, leave_out=[GENAI], in_process=True)
    want = _greedy(interpreted, [1, 20, 30], 8)
    assert guide["tokens"] == want
    assert [guide["next_token"]([1, 20, 30, *want[:count]]) for count in range(8)] == want


def test_genai(tmp_path, interpreted, tokenizer):
    pytest.importorskip("onnxruntime_genai")
    config = json.loads((tokenizer / "tokenizer_config.json").read_text())
    config["chat_template"] = "<s>{{ messages[0]['content'] }}:"
    (tokenizer / "tokenizer_config.json").write_text(json.dumps(config))
    tokenizer.rename(tmp_path / "SmolLM2-135M-Instruct")
    guide = follow("text.md", tmp_path, leave_out=set(sections("text.md")) - {GENAI}, in_process=True)
    want = _greedy(interpreted, [0, *(ord(letter) - 31 for letter in "Why?:")], 8)
    assert guide["answer"]("Why?", 8) == "".join(chr(token + 31) for token in want)


@pytest.fixture(scope="module")
def chunked(tmp_path_factory):
    """The folder, and the names that the guide defined there."""
    folder = tmp_path_factory.mktemp("chunked")
    anemll.Anemll().save(folder / "anemll")
    return folder, follow("anemll.md", folder, in_process=True)


@pytest.mark.parametrize("length", [1, 4, 5, 10])
def test_anemll(chunked, length):
    generate, prompt = chunked[1]["generate"], list(range(20, 20 + length))
    want = _greedy(anemll.Anemll().logits, prompt, 6)
    assert generate(prompt, 6) == want
    assert generate(prompt, 6, stop=want[1]) == want[:2]


def test_anemll_stops_at_the_end_of_its_context(chunked):
    prompt = np.random.default_rng(0).integers(anemll.Anemll.vocabulary, size=anemll.Anemll.context - 1).tolist()
    assert chunked[1]["generate"](prompt, 6) == _greedy(anemll.Anemll().logits, prompt, 2)


def test_chunks_write_their_rows_in_one_buffer(chunked):
    guide, model = chunked[1], anemll.Anemll()
    state, addresses = guide["infer"][0].make_state(), set()
    state.write_state(anemll.STATE, np.full_like(state.read_state(anemll.STATE), 50))
    for chunks, tokens, start in (("prefill", [5] * model.batch, 0), ("infer", [7], model.batch)):
        for chunk in guide[chunks]:
            assert np.isfinite(guide["run"]([chunk], tokens, start, state)).all()
            addresses.add(state._values[anemll.STATE].data_ptr())
    assert len(addresses) == 1
    is_written = state.read_state(anemll.STATE) != 50
    assert (is_written == (np.arange(model.context) <= model.batch)[:, None]).all()


@pytest.mark.parametrize("function", ["infer", "prefill"])
@pytest.mark.parametrize("number", [1, 2])
def test_a_chunk_is_fused(chunked, number, function):
    proto, record = open_model(chunked[0] / "onnx" / f"llama_FFN_PF_lut4_chunk_0{number}of02.{function}.onnx")
    counts = collections.Counter(node.op_type for node in proto.graph.node)
    assert record.in_place == (anemll.STATE,)
    assert [counts[kind] for kind in ("RotaryEmbedding", "Softmax", "ScatterND", "LayerNormalization")] == [2, 1, 1, 0]
    expanded = [node for node in proto.graph.node if node.op_type == "Expand" and "constexpr" not in node.name]
    assert len(expanded) == 1  # the new entries' positions, and not the keys or values


def test_whisperkit(tmp_path):
    whisperkit.save(tmp_path / "openai_whisper-tiny")
    guide = follow("whisperkit.md", tmp_path, in_process=True)
    samples, start = np.random.default_rng(0).uniform(-1, 1, 500), [1, 2, 3]
    want = _greedy(lambda tokens: whisperkit.logits(samples, tokens), start, 12)
    stop = max(want, key=want.index)  # the last token that is new
    assert want.index(stop) > 5
    assert guide["transcribe"](samples, start, stop) == start + want[: want.index(stop) + 1]
