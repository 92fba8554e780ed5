"""What is taken from a checkpoint is what onnxruntime-genai can load, and means the same there."""

import json

import pytest

import mil2onnx
from mil2onnx.genai.files import FromCheckpoint
from mil2onnx.genai.tokenizer import CLASSES
from tests.llama import Llama
from tests.support import needs_links

GENERATION, CONFIG, TOKENIZER = "generation_config.json", "tokenizer_config.json", "tokenizer.json"


def edit(path, **changes):
    content = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(content | changes))


def loaded(tmp_path, tokenizer):
    genai = pytest.importorskip("onnxruntime_genai")
    mil2onnx.convert(
        Llama(layers=1).save(tmp_path), tmp_path / "out", format="genai", tokenizer=tokenizer, verify=False
    )
    return genai, genai.Model(str(tmp_path / "out"))


@pytest.mark.parametrize(
    ("name", "changes", "said"),
    [
        (GENERATION, {"eos_token_id": "</s>"}, 'eos_token_id is "</s>"'),
        (GENERATION, {"eos_token_id": 96}, "one of the model's 96 tokens"),
        (GENERATION, {"eos_token_id": []}, "one of the model's 96 tokens"),
        ("config.json", {"bos_token_id": True}, "bos_token_id is true"),
        (GENERATION, {"temperature": "warm"}, 'temperature is "warm"'),
        (GENERATION, {"temperature": float("nan")}, "temperature is NaN"),
        (GENERATION, {"top_p": 1.5}, "from 0 to 1"),
        (GENERATION, {"top_k": 2.5}, "a whole number"),
        (GENERATION, {"do_sample": "yes"}, "true or false"),
        (CONFIG, {"tokenizer_class": "BertTokenizer"}, "one of PreTrainedTokenizer"),
        (CONFIG, {"model_max_length": float("inf")}, "Infinity is not JSON"),
        (CONFIG, {"unk_token": 5}, "'unk_token' is 5"),
        (CONFIG, {"chat_template": [{"name": "tools"}]}, "a template called default"),
        (CONFIG, {"added_tokens_decoder": {"1": {"content": 5}}}, "the token '1'"),
        (TOKENIZER, {"model": {"vocab": {"a": "68"}}}, "a whole number from 0"),
        (TOKENIZER, {"model": {"vocab": [["a"]]}}, "not in Hugging Face's format"),
        (TOKENIZER, {"model": {"vocab": {"a": 95}, "merges": ["a"]}}, "two pieces"),
        (TOKENIZER, {"model": {"vocab": {"a": 96}}}, "the tokeniser has 97 tokens"),
    ],
)
def test_what_genai_cannot_load_is_refused(tokenizer, name, changes, said):
    edit(tokenizer / name, **changes)
    with pytest.raises(mil2onnx.UsageError, match=said):
        FromCheckpoint.read(tokenizer, 96)


@needs_links
def test_a_link_cannot_bring_another_file_into_the_folder(tmp_path, tokenizer):
    (tmp_path / "private").write_text("mine")
    (tokenizer / "chat_template.jinja").symlink_to(tmp_path / "private")
    with pytest.raises(mil2onnx.Error, match="is a link to"):
        FromCheckpoint.read(tokenizer, 96)


def test_sampling_and_a_spare_token(tmp_path, tokenizer):
    assert FromCheckpoint.read(tokenizer, 96).search["do_sample"] is False
    edit(tokenizer / GENERATION, pad_token_id=7, bos_token_id=-1)
    assert FromCheckpoint.read(tokenizer, 96).special_tokens == {
        "eos_token_id": 1,
        "bos_token_id": 1,
        "pad_token_id": 7,
    }
    sampling = {"do_sample": True, "temperature": 0.5, "top_p": 0.75, "repetition_penalty": 1.25}
    edit(tokenizer / GENERATION, **sampling, top_k=500, min_p=0.1, num_beams=1)
    edit(tokenizer / TOKENIZER, added_tokens=[{"id": 96, "content": "<picture>"}])
    with pytest.warns(UserWarning, match="checkpoint's min_p$"), pytest.warns(UserWarning, match="'<picture>'"):
        genai, model = loaded(tmp_path, tokenizer)
    settings = genai.GeneratorParams(model)
    assert settings.get_search_options().items() >= (sampling | {"top_k": 96}).items()
    generator = genai.Generator(model, settings)
    generator.append_tokens([5])
    assert generator.get_logits().size == 96


@pytest.mark.parametrize(
    ("in_config", "in_file"),
    [
        ([{"name": "tools", "template": "no"}, {"name": "default", "template": "yes"}], None),
        ("no", "yes"),
        (None, "yes"),
    ],
)
def test_genai_gets_the_template_that_the_checkpoint_uses(tmp_path, tokenizer, in_config, in_file):
    edit(tokenizer / CONFIG, chat_template=in_config, model_max_length=None)
    if in_file:
        (tokenizer / "chat_template.jinja").write_text(in_file)
    genai, model = loaded(tmp_path, tokenizer)
    assert genai.Tokenizer(model).apply_chat_template(json.dumps([{"role": "user", "content": "Hi"}])) == "yes"


def test_genai_loads_each_class_of_tokeniser_that_is_let_through(tmp_path, tokenizer):
    genai, model = loaded(tmp_path, tokenizer)
    unknown = []
    for name in [*CLASSES, "LlamaTokenizerFast", "BertTokenizer"]:
        edit(tmp_path / "out" / CONFIG, tokenizer_class=name)
        try:
            genai.Tokenizer(model)
        except RuntimeError as error:
            unknown += [name] * ("Unsupported tokenizer class" in str(error))
    assert unknown == ["BertTokenizer"]


def test_a_bytewise_tokeniser_needs_no_class(tmp_path, tokenizer):
    edit(tokenizer / CONFIG, tokenizer_class=None)
    genai, model = loaded(tmp_path, tokenizer)
    assert genai.Tokenizer(model).encode("Hi").tolist() == [ord(letter) - 31 for letter in "Hi"]
