"""Converting into a folder again loses nothing of the user's, leaves nothing stale, and never leaves a mixture."""

import os
import shutil

import pytest

import mil2onnx
from mil2onnx.write import switch
from tests.genai.test_checkpoint import CONFIG, GENERATION, edit
from tests.llama import Llama
from tests.support import copies_after_each_change, needs_links


def visible(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.exists()}


@pytest.fixture
def convert(tmp_path, tokenizer):
    def call(out="out", weights="int4"):
        source = Llama(layers=1, weights=weights).save(tmp_path)
        mil2onnx.convert(source, tmp_path / out, format="genai", tokenizer=tokenizer, verify=False, split_data=10**9)
        return visible(tmp_path / out)

    return call


@pytest.fixture
def old_and_new(tokenizer, convert):
    """`out` holds the old files. The next conversion, with fp16 weights, changes, adds and removes some."""
    (tokenizer / "chat_template.jinja").write_text("old")
    old = convert()
    (tokenizer / "chat_template.jinja").rename(tokenizer / "tokenizer.model")
    edit(tokenizer / CONFIG, model_max_length=9)
    edit(tokenizer / GENERATION, top_k=9)
    return old, convert("fresh", "fp16")


@pytest.mark.parametrize("name", ["genai_config.json", "tokenizer.json", "model.onnx", "chat_template.jinja"])
def test_a_file_that_was_edited_or_added_stays(tmp_path, convert, name):
    convert()
    with (tmp_path / "out" / name).open("ab") as file:
        file.write(b"\n")
    before = visible(tmp_path / "out")
    with pytest.raises(mil2onnx.UsageError, match=f"{name}, which is not known to be an unchanged output"):
        convert()
    assert visible(tmp_path / "out") == before


def test_the_checkpoints_own_files_do_not_become_ours(tmp_path, tokenizer, convert):
    (tokenizer / "chat_template.jinja").write_text("mine")
    other = shutil.copytree(tokenizer, tmp_path / "other", ignore=shutil.ignore_patterns("*.jinja"))
    convert("checkpoint")
    with pytest.raises(mil2onnx.UsageError, match=r"chat_template\.jinja, which is not known"):
        mil2onnx.convert(tmp_path / "llama.mlmodelc", tokenizer, format="genai", tokenizer=other)


@pytest.mark.parametrize("has_links", [pytest.param(True, marks=needs_links), False])
def test_the_folder_at_every_moment(tmp_path, monkeypatch, convert, old_and_new, has_links):
    old, new = old_and_new
    if not has_links:
        monkeypatch.setattr(switch, "_can_link", lambda work: False)
    with copies_after_each_change(tmp_path / "out", monkeypatch) as moments:
        assert convert(weights="fp16") == new
    assert len(moments) > 5
    for folder in moments:
        files = visible(folder)
        assert files in (old, new) or not (has_links or "genai_config.json" in files)
    for folder in moments[::3]:
        assert convert(folder.name, "fp16") == new
        assert sorted(os.listdir(folder)) == sorted(os.listdir(tmp_path / "fresh"))
        assert not any(path.is_symlink() for path in folder.iterdir())


@pytest.mark.parametrize("has_links", [pytest.param(True, marks=needs_links), False])
def test_a_file_that_cannot_be_replaced_leaves_the_old_folder(tmp_path, monkeypatch, convert, old_and_new, has_links):
    rename = os.replace

    def rename_unless_open(source, destination):
        if destination.name == "tokenizer_config.json":
            raise PermissionError(13, "it is open")
        rename(source, destination)

    monkeypatch.setattr(os, "replace", rename_unless_open)
    if not has_links:
        monkeypatch.setattr(switch, "_can_link", lambda work: False)
    with pytest.raises(mil2onnx.UsageError, match="it is open"):
        convert(weights="fp16")
    assert visible(tmp_path / "out") == old_and_new[0]
