"""`generate`, in Python and on the command line."""

import json
import sys

import numpy as np
import pytest

import mil2onnx
from mil2onnx.analysis.decoder import find_decoder
from mil2onnx.cli import main
from mil2onnx.runtime.decoder import Part
from samples.writer import Writer
from tests.llama import RECIPES, Llama
from tests.support import SAMPLES
from tests.verification.decoders import fixed_decoder
from tests.verification.models import function_of

PROMPT = [5, 9, 70, 3, 44, 8, 21]
SMALL = Llama(context=32, layers=1)


def _greedy(tmp_path, llama, prompt, count):
    """Each token from one call on the whole text, of the same weights."""
    plain = Llama(context=llama.context, sliding_window=llama.sliding_window, angles=llama.angles, layers=llama.layers)
    (tmp_path / "plain").mkdir(exist_ok=True)
    source, text = mil2onnx.load(plain.save(tmp_path / "plain"), provider="reference"), list(prompt)
    for _ in range(count):
        text.append(int(source.predict(plain.inputs(text))["logits"][0, -1].argmax()))
    return text[len(prompt) :]


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_writes_the_same_text_up_to_the_end_of_its_context(tmp_path, name):
    report = mil2onnx.convert(RECIPES[name].save(tmp_path), tmp_path / "m.onnx")
    prompt = PROMPT * 8
    assert list(mil2onnx.load(tmp_path / "m.onnx").generate(prompt)) == _greedy(tmp_path, RECIPES[name], prompt, 9)
    assert report.verdict.coverage["own_text_tokens"] > 0
    copying = [note for note in report.notes if "copies the KV cache" in note]
    assert len(copying) == (name == "concatenation")


@pytest.mark.parametrize("options", [{"provider": "reference"}, {"io": "fp32"}, {"target": "ort"}], ids=str)
def test_a_source(tmp_path, options):
    assert list(mil2onnx.load(SMALL.save(tmp_path), **options).generate(PROMPT, 5)) == _greedy(
        tmp_path, SMALL, PROMPT, 5
    )


def test_a_model_with_no_cache_is_padded_and_called_on_the_whole_text(tmp_path):
    model = mil2onnx.load(fixed_decoder(tmp_path))
    text = PROMPT + list(model.generate(PROMPT))
    logits = model.predict({"a": [text[:12]], "b": np.ones((1, 12))})["c"][0]
    assert text[len(PROMPT) :] == logits[len(PROMPT) - 1 :].argmax(1).tolist()


def test_sampling_follows_the_softmax_and_the_seed(tmp_path):
    model = mil2onnx.load(SMALL.save(tmp_path))
    texts = [list(model.generate(PROMPT, 8, temperature=2, seed=seed)) for seed in (1, 1, 2)]
    assert texts[0] == texts[1] != texts[2]
    powers = np.exp(model.predict(SMALL.inputs(PROMPT))["logits"][0, -1].astype(float) / 2)
    firsts = [next(model.generate(PROMPT, temperature=2, seed=seed)) for seed in range(600)]
    shares = np.bincount(firsts, minlength=SMALL.vocabulary) / len(firsts)
    assert np.abs(np.cumsum(shares - powers / powers.sum())).max() < 0.07


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": "Hello"}, "a list of one or more token ids"),
        ({"prompt": []}, "a list of one or more token ids"),
        ({"prompt": [[1, 2]]}, "a list of one or more token ids"),
        ({"prompt": [96]}, "has the token 96, and the model's are from 0 to 95"),
        ({"prompt": [1] * 33}, "has 33 tokens, and the model's context 32"),
        ({"prompt": [1], "temperature": -1}, "cannot be below 0"),
    ],
)
def test_bad_arguments_are_refused_at_once(tmp_path, arguments, message):
    with pytest.raises(mil2onnx.UsageError, match=message):
        mil2onnx.load(SMALL.save(tmp_path)).generate(**arguments)


def test_another_kind_of_model_is_refused():
    with pytest.raises(mil2onnx.UnsupportedError, match="not known to be a language model"):
        mil2onnx.load(SAMPLES / "palette.mlmodelc").generate([1])


def _set(folder, name, **settings):
    path = folder / name
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))


@pytest.mark.parametrize("is_folder", [False, True])
def test_the_command_applies_the_template_and_stops_at_the_end_token(tmp_path, tokenizer, capfd, is_folder):
    want = _greedy(tmp_path, SMALL, [0, *(ord(letter) - 31 for letter in "Why?:")], 8)
    end = max(want, key=want.index)
    _set(tokenizer, "tokenizer_config.json", chat_template="{{ bos_token }}{{ messages[0].content }}:")
    _set(tokenizer, "generation_config.json", eos_token_id=[end])
    place = [str(SMALL.save(tmp_path)), "--tokenizer", str(tokenizer)]
    if is_folder:
        mil2onnx.convert(place[0], tmp_path / "out", format="genai", tokenizer=tokenizer)
        place = [str(tmp_path / "out")]
    assert main(["generate", *place, "--prompt", "Why?"]) == 0
    out, err = capfd.readouterr()
    assert out == "".join(chr(token + 31) for token in want[: want.index(end)]) + "\n"
    assert err.endswith(" tokens a second\n")
    assert main(["generate", *place, "--prompt", "Why?", "--max-tokens", "1", "--json"]) == 0
    report = json.loads(capfd.readouterr().out)
    assert (report["tokens"], report["prompt_tokens"], report["stopped_at"]) == (want[:1], 6, "max tokens")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('no users here') }}", "fails: no users here"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% if %}", "the chat template in"),
    ],
)
def test_a_template_that_fails_is_named(tmp_path, tokenizer, capsys, template, message):
    _set(tokenizer, "tokenizer_config.json", chat_template=template)
    assert main(["generate", str(SMALL.save(tmp_path)), "--tokenizer", str(tokenizer), "--prompt", "Why?"]) == 2
    assert message in capsys.readouterr().err


def test_without_the_extra_the_package_is_named(tmp_path, tokenizer, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert main(["generate", str(SMALL.save(tmp_path)), "--tokenizer", str(tokenizer), "--prompt", "Why?"]) == 2
    assert "pip install tokenizers" in capsys.readouterr().err


@pytest.mark.parametrize("makes_positions", [False, True])
def test_a_mask_of_integers_is_not_taken_for_positions(tmp_path, makes_positions):
    """Both engines would be called alike, so verification would not see it."""
    w = Writer()
    tokens, padding = w.input("a", (1, 6), "int32"), w.cast(w.input("b", (1, 6), "int32"), dtype="fp16")
    x = w.gather(w.normal(96, 16), indices=tokens, axis=0)
    if makes_positions:
        x = w.mul(x, w.cos(w.expand_dims(w.cumsum(padding, axis=1), axes=[2])))
    mask = w.mul(w.sub(1.0, w.mul(padding, np.tri(6)[None])), -1e4)
    x = w.scaled_dot_product_attention(query=x, key=x, value=x, attn_mask=mask)
    source = w.save(tmp_path / "model", w.linear(x, weight=w.normal(96, 16)))
    assert find_decoder(function_of(source)).parts == {"a": Part.TOKENS, "b": Part.PADDING_MASK}
