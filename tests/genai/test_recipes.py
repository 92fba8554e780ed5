"""Each recipe as a folder, in onnxruntime-genai itself: one text, a batch, and beams."""

import json

import numpy as np
import onnx
import pytest

import mil2onnx
from tests.llama import RECIPES, Llama
from tests.support import SHARED, needs_shared, relative_error

genai = pytest.importorskip("onnxruntime_genai")
PROMPTS = [[5, 9, 70, 3, 44, 8, 21], [11, 2]]


def _folder(llama, tmp_path, tokenizer, **options):
    report = mil2onnx.convert(llama.save(tmp_path), tmp_path / "out", format="genai", tokenizer=tokenizer, **options)
    assert "a batch of two texts" in report.verdict.trials
    return genai.Model(str(tmp_path / "out"))


def _generator(model, **search):
    settings = genai.GeneratorParams(model)
    settings.set_search_options(**search)
    return genai.Generator(model, settings)


def _whole_text(tmp_path, llama):
    """The logits of a text in one call of the same weights, as the plainest recipe has them."""
    plain = Llama(context=llama.context, sliding_window=llama.sliding_window, angles=llama.angles)
    (tmp_path / "plain").mkdir()
    source = mil2onnx.load(plain.save(tmp_path / "plain"), provider="reference")
    return lambda tokens: source.predict(plain.inputs(tokens))["logits"][0].astype(np.float32)


@pytest.mark.parametrize("name", RECIPES)
def test_a_padded_batch_gives_each_text_its_own_logits(tmp_path, tokenizer, name):
    generator = _generator(_folder(RECIPES[name], tmp_path, tokenizer), batch_size=2, max_length=16, min_length=16)
    logits, texts = _whole_text(tmp_path, RECIPES[name]), [list(prompt) for prompt in PROMPTS]
    generator.append_tokens(np.int32([PROMPTS[0], PROMPTS[1] + [-1] * 5]))
    for _ in range(5):
        for got, text in zip(generator.get_logits(), texts, strict=True):
            assert relative_error(got.ravel(), logits(text)[-1]) < 3e-3
        generator.generate_next_token()
        for text, token in zip(texts, generator.get_next_tokens(), strict=True):
            text.append(int(token))


def test_a_batch_of_strings_goes_in_and_comes_out(tmp_path, tokenizer):
    model = _folder(RECIPES["slices"], tmp_path, tokenizer)
    words, generator = genai.Tokenizer(model), _generator(model, batch_size=2, max_length=9, min_length=9)
    generator.append_tokens(words.encode_batch(["Hello", "Hi"]))
    while not generator.is_done():
        generator.generate_next_token()
    logits, tokens = _whole_text(tmp_path, RECIPES["slices"]), [ord(letter) - 31 for letter in "Hi"]
    for _ in range(4):
        tokens.append(int(logits(tokens)[-1].argmax()))
    assert words.decode(generator.get_sequence(1)) == "".join(chr(token + 31) for token in tokens)


def test_beams_find_the_text_that_a_search_of_the_source_does(tmp_path, tokenizer):
    model = _folder(RECIPES["slices"], tmp_path, tokenizer)
    generator = _generator(model, num_beams=3, max_length=11, min_length=11)
    generator.append_tokens(PROMPTS[0])
    while not generator.is_done():
        generator.generate_next_token()

    logits, beams = _whole_text(tmp_path, RECIPES["slices"]), [(0.0, PROMPTS[0])]
    for _ in range(4):
        longer = []
        for total, text in beams:
            last = logits(text)[-1]
            longer += [(total + own, [*text, token]) for token, own in enumerate(last - np.logaddexp.reduce(last))]
        beams = sorted((beam for beam in longer if beam[1][-1] != 1), reverse=True)[:3]
    assert generator.get_sequence(0).tolist() == beams[0][1]


def test_in_fp16_the_kernel_itself_reads_and_writes_the_cache(tmp_path, tokenizer):
    generator = _generator(_folder(RECIPES["slices"], tmp_path, tokenizer, precision="fp16"), max_length=16)
    generator.append_tokens(PROMPTS[0])
    assert (
        relative_error(generator.get_logits().ravel(), _whole_text(tmp_path, RECIPES["slices"])(PROMPTS[0])[-1]) < 2e-2
    )
    graph = onnx.load(tmp_path / "out/model.onnx").graph
    kernel = next(node for node in graph.node if node.op_type == "GroupQueryAttention")
    assert kernel.input[3:5] == ["past_key_values.0.key", "past_key_values.0.value"]
    assert kernel.output[1:] == ["present.0.key", "present.0.value"]
    assert {port.type.tensor_type.elem_type for port in [*graph.input[2:], *graph.output]} == {onnx.TensorProto.FLOAT16}


@needs_shared
@pytest.mark.parametrize("name", ["gemma3_sliding_window", "llama_concat_cache", "llama_one_hot_update"])
def test_real_exports_write_pytorchs_tokens(tmp_path, name):
    case = SHARED / "cases/language" / name
    want = np.load(case / "expected.npz")
    mil2onnx.convert(case / "model.mlpackage", tmp_path, format="genai", tokenizer=case.parent / "tokenizer")
    prompt, rest = np.split(want["tokens"], [len(want["prompt"])])
    for path in (tmp_path, case / "model.mlpackage"):
        assert list(mil2onnx.load(path).generate(prompt, len(rest))) == rest.tolist()
    assert json.loads((tmp_path / "genai_config.json").read_text())["model"]["context_length"] == 64
