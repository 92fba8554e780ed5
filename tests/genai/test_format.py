import json
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

import mil2onnx
from mil2onnx.cli import main
from mil2onnx.inputs import bounds
from tests.llama import Llama
from tests.support import SAMPLES, relative_error

FAMILY = {
    "llama": Llama(),
    "qwen2": Llama(has_biases=True, caches="per layer"),
    "qwen3": Llama(has_key_norms=True, rotary="halves", angles="tables"),
    "neighbours": Llama(rotary="neighbours", groups=4, spells_out_softmax=True),
    "partial": Llama(rotary="partial", groups=1, weights="palette"),
    "narrow heads": Llama(head_width=8, heads=8, weights="fp16"),
    "fixed window": Llama(window="fixed", caches="joint"),
    "scaled query": Llama(spells_out_softmax=True, scales_query=True),
    "scatter": Llama(window="fixed", write="scatter"),
}


def _convert(llama, tmp_path, tokenizer, **options):
    return mil2onnx.convert(llama.save(tmp_path), tmp_path / "out", format="genai", tokenizer=tokenizer, **options)


@pytest.mark.parametrize("name", FAMILY)
def test_genai_itself_gives_the_sources_logits(tmp_path, tokenizer, name):
    llama = FAMILY[name]
    report = _convert(llama, tmp_path, tokenizer)
    assert report.verified
    assert report.verdict.trials[-1] == "the end of the context"

    genai = pytest.importorskip("onnxruntime_genai")
    model = genai.Model(str(tmp_path / "out"))
    generator = genai.Generator(model, genai.GeneratorParams(model))
    source = mil2onnx.load(tmp_path / "llama.mlmodelc", provider="reference")
    state, start = source.make_state(), 0
    prompt = genai.Tokenizer(model).encode("Hello").tolist()
    assert prompt == [ord(letter) - 31 for letter in "Hello"]
    for tokens in ([*prompt, 1, 7], [9], [4, 30, 1], [11]):  # 1 ends a text
        generator.append_tokens(tokens)
        want = source.predict(llama.inputs(tokens, start), state)["logits"][0, -1]
        assert relative_error(generator.get_logits().ravel(), want) < 3e-3
        start += len(tokens)


@pytest.mark.parametrize("name", ["llama", "scatter"])
def test_a_mask_may_be_padded_with_zeros(tmp_path, tokenizer, name):
    llama = FAMILY[name]
    _convert(llama, tmp_path, tokenizer, verify=False)
    source = mil2onnx.load(tmp_path / "llama.mlmodelc", provider="reference")
    session = onnxruntime.InferenceSession(tmp_path / "out" / "model.onnx")
    feeds = {port.name: np.zeros((1, 2, 256, 16), np.float32) for port in session.get_inputs()[2:]}
    feeds |= {"input_ids": [[5, 9, 70]], "attention_mask": np.int64([np.arange(256) < 3])}
    (got,) = session.run(["logits"], feeds)
    assert relative_error(got, source.predict(llama.inputs([5, 9, 70]))["logits"][:, -1:]) < 3e-3


def test_verify_tries_the_tokens_that_the_source_singles_out(tmp_path, tokenizer, monkeypatch):
    monkeypatch.setattr(bounds, "TEXT_TOKENS", 8)  # a longer text has every token of so few
    _convert(Llama(), tmp_path, tokenizer, verify=False)
    verdict = mil2onnx.verify(Llama(open_token=77).save(tmp_path), tmp_path / "out").verdict
    assert not verdict.verified and "failed on the tokens that the source singles out" in verdict.summary


def test_a_fixed_number_of_tokens_is_verified_at_the_end_of_the_context_too(tmp_path, tokenizer):
    assert _convert(Llama(window="fixed", count=4), tmp_path, tokenizer).verdict.trials[-1] == "the end of the context"


def test_the_folder(tmp_path, tokenizer):
    (tokenizer / "generation_config.json").write_text(json.dumps({"eos_token_id": [5, 1, 96], "pad_token_id": 5}))
    report = _convert(Llama(), tmp_path, tokenizer)
    names = {"model.onnx", "genai_config.json", "tokenizer.json", "tokenizer_config.json"}
    assert {path.name for path in (tmp_path / "out").glob("[!.]*")} == names
    assert sorted(report.files) == sorted(str(tmp_path / "out" / name) for name in names)
    model = json.loads((tmp_path / "out" / "genai_config.json").read_text())["model"]
    assert [model[f"{role}_token_id"] for role in ("bos", "eos", "pad")] == [0, [5, 1], -1]
    assert (model["context_length"], model["vocab_size"], model["decoder"]["num_key_value_heads"]) == (256, 96, 2)
    graph = onnx.load(tmp_path / "out" / "model.onnx").graph
    assert [port.name for port in graph.input[:3]] == ["input_ids", "attention_mask", "past_key_values.0.key"]
    kernels = [node for node in graph.node if node.op_type == "GroupQueryAttention"]
    assert [bool(name) for name in kernels[0].input] == [True, False, False] + [True] * 6  # one product, turned inside
    assert sum(node.op_type == "SkipSimplifiedLayerNormalization" for node in graph.node) == 4
    assert not {"Transpose", "Softmax", "ScatterND"} & {node.op_type for node in graph.node}


@pytest.mark.parametrize(
    ("llama", "reason"),
    [
        (Llama(blind_position=100), "with 1 tokens after 255, a token does not attend alike"),
        (Llama(open_token=77), "depends on the text itself, so it is not always causal"),
        (Llama(open_position=100), "with 256 tokens after 0, a token attends to later positions"),
        (Llama(clearing_token=77), "its cache is changed by the select"),
        (Llama(score_cap=5.0), "with only a scale and a mask: .* comes from the op tanh"),
        (Llama(head_width=4, heads=8), "heads are 4 wide"),
    ],
)
def test_a_decoder_that_differs_is_refused(tmp_path, tokenizer, llama, reason):
    with pytest.raises(mil2onnx.Error, match=f"not a decoder that onnxruntime-genai can run: .*{reason}"):
        _convert(llama, tmp_path, tokenizer)
    assert not list(tmp_path.glob("out/*"))


def test_another_kind_of_model_is_refused(tmp_path, tokenizer):
    with pytest.raises(mil2onnx.Error, match="does not turn tokens"):
        mil2onnx.convert(SAMPLES / "palette.mlmodelc", tmp_path / "out", format="genai", tokenizer=tokenizer)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "genai"], "--tokenizer goes with --format genai or --prompt"),
        (["--tokenizer", "checkpoint"], "--tokenizer goes with --format genai or --prompt"),
        (["--format", "genai", "--tokenizer", "."], "there is no tokenizer.json"),
        (
            ["--format", "genai", "--tokenizer", "checkpoint", "--opset", "17"],
            "cannot be combined with --opset",
        ),
    ],
)
def test_bad_flags(tmp_path, tokenizer, monkeypatch, capsys, flags, message):
    monkeypatch.chdir(tmp_path)
    assert main(["convert", str(Llama().save(tmp_path)), "out", *flags]) == 2
    assert message in capsys.readouterr().err


def test_another_models_tokeniser_is_refused(tmp_path, tokenizer):
    with pytest.raises(mil2onnx.Error, match="the tokeniser has 96 tokens, and the model 64"):
        _convert(replace(Llama(), vocabulary=64), tmp_path, tokenizer)


@pytest.mark.parametrize("fault", [None, "scale", "rotary_interleaved", "far angles"])
def test_verify_takes_the_folder_and_finds_faults(tmp_path, tokenizer, fault):
    llama = Llama(angles="tables", weights="fp16")
    _convert(llama, tmp_path, tokenizer, verify=False)
    model = onnx.load(tmp_path / "out" / "model.onnx")
    kernel = next(node for node in model.graph.node if node.op_type == "GroupQueryAttention")
    for attribute in kernel.attribute:
        if attribute.name == fault == "scale":
            attribute.f *= 1.02
        elif attribute.name == fault:
            attribute.i = 1
    if fault == "far angles":
        table = next(tensor for tensor in model.graph.initializer if list(tensor.dims) == [256, 8])
        values = onnx.numpy_helper.to_array(table).copy()
        values[200:] = np.roll(values[200:], 1, axis=0)
        table.CopyFrom(onnx.numpy_helper.from_array(values, table.name))
    onnx.save(model, tmp_path / "out" / "model.onnx")
    assert mil2onnx.verify(tmp_path / "llama.mlmodelc", tmp_path / "out").verified is (fault is None)
