"""A command harms no file but its own output, and a model is not run with data that is not its own."""

import json
import os
import shutil
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import mil2onnx
from mil2onnx import checksum
from samples.writer import Writer
from tests.support import SAMPLES, contents, needs_links

X = {"x": np.linspace(-1, 1, 128, dtype=np.float32)[None]}
EXTERNAL = ("--no-verify", "--split-data", "1GB")


def layer(seed):
    w = Writer(dtype="fp32", seed=seed)
    weight = w.normal(128, 128)
    return w, w.linear(w.input("x", (1, 128)), weight=weight, name="y"), X["x"] @ weight.T


def saved_layer(folder, seed):
    w, y, want = layer(seed)
    return w.save(folder, y), want


@pytest.fixture
def chat(tmp_path):
    """A source whose two functions have different weights, and what each gives."""
    w, y, prefill = layer(0)
    first = w.text(y)
    w.lines, weight = [], w.normal(128, 128)
    source = w.save(tmp_path / "Chat.mlmodelc", w.linear(w.inputs[0], weight=weight, name="y"))
    second = (source / "model.mil").read_text().replace("main", "decode")
    (source / "model.mil").write_text(first.replace("main", "prefill").rstrip("}") + second[second.index("    func") :])
    return source, {"prefill": prefill, "decode": X["x"] @ weight.T}


def assert_gives(path, want):
    np.testing.assert_allclose(onnxruntime.InferenceSession(path).run(None, X)[0], want, atol=1e-5)
    np.testing.assert_allclose(mil2onnx.load(path).predict(X)["y"], want, atol=1e-5)


@pytest.mark.parametrize("order", [1, -1], ids=["folder first", "file first"])
def test_data_that_another_model_needs_is_not_replaced(run, chat, order):
    source, wants = chat
    commands = [("out/", "--no-verify"), ("out/Chat.onnx", "--function", "decode", *EXTERNAL)]
    for arguments in 2 * commands[::order]:
        assert run("convert", source, *arguments)[0] == 0
    for name, function in (("prefill", "prefill"), ("decode", "decode"), ("Chat", "decode")):
        assert_gives(f"out/{name}.onnx", wants[function])
    assert sorted(name for name in os.listdir("out") if "data" in name) == ["Chat.onnx.data", "Chat.onnx.data-2"]


@pytest.mark.parametrize("storage", [EXTERNAL, ("--no-verify",)], ids=["replaced", "removed"])
def test_a_copy_of_a_model_keeps_its_data(run, storage):
    (old, old_want), (new, new_want) = saved_layer("old", 0), saved_layer("new", 1)
    run("convert", old, "m.onnx", *EXTERNAL)
    shutil.copy("m.onnx", "backup")
    assert run("convert", new, "m.onnx", *storage)[0] == 0
    assert_gives("backup", old_want)
    assert_gives("m.onnx", new_want)


@needs_links
def test_a_link_to_the_output_is_no_other_model(run):
    source, _ = saved_layer("source", 0)
    run("convert", source, "out/m.onnx", *EXTERNAL)
    os.symlink("m.onnx", "out/latest.onnx")
    before = contents("out")
    run("convert", source, "out/m.onnx", *EXTERNAL)
    assert contents("out") == before


def test_another_models_data_is_noticed(run, refused):
    for seed, name in enumerate("ab"):
        run("convert", saved_layer(name, seed)[0], f"{name}.onnx", *EXTERNAL)
    mil2onnx.load("a.onnx")
    shutil.copy("b.onnx.data", "a.onnx.data")
    with pytest.raises(mil2onnx.InvalidModelError, match=r"a\.onnx\.data is not this model's own"):
        mil2onnx.load("a.onnx")
    refused("bench", "a.onnx", match="not this model's own")
    status, out, err = run("verify", "a", "a.onnx", "--json")
    assert (status, json.loads(out)["verified"]) == (1, False) and "not this model's own" in err


def test_one_changed_bit_is_noticed(run, refused):
    source, _ = saved_layer("source", 0)
    run("convert", source, "m.onnx", *EXTERNAL)
    data = bytearray(Path("m.onnx.data").read_bytes())
    data[1000] ^= 1
    Path("m.onnx.data").write_bytes(data)
    refused("run", "m.onnx", match="not this model's own")
    assert "not this model's own" in mil2onnx.verify(source, "m.onnx").verdict.summary


def test_the_checksum_of_pieces_is_that_of_the_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(checksum, "_TASK_BYTES", 1000)
    monkeypatch.setattr(checksum, "_READ_BYTES", 300)
    data = np.random.default_rng(0).bytes(10_000)
    (tmp_path / "data").write_bytes(data)
    spans = [checksum.Span(tmp_path / "data", *place) for place in ((4096, 5555), (7, 0), (1, 1))]
    assert checksum.checksum(spans) == zlib.crc32(data[4096:9651] + data[1:2])


def test_short_and_missing_data(run, refused):
    run("convert", saved_layer("source", 0)[0], "m.onnx", *EXTERNAL)
    os.truncate("m.onnx.data", 100)
    refused("run", "m.onnx", match=r"m\.onnx\.data is cut short.*100 of 65,536 bytes")
    os.remove("m.onnx.data")
    refused("verify", "source", "m.onnx", match=r"cannot read its data file m\.onnx\.data")


@pytest.mark.parametrize("external", [False, True])
def test_a_model_that_another_tool_saved_again_still_loads(run, external):
    source, want = saved_layer("source", 0)
    run("convert", source, "m.onnx", *EXTERNAL)
    onnx.save(onnx.load("m.onnx"), "again.onnx", save_as_external_data=external, location="other", size_threshold=0)
    assert_gives("again.onnx", want)


def test_an_output_replaces_only_a_file_of_its_own_kind(run, refused):
    source = SAMPLES / "palette.mlmodelc"
    for name in ("B.mil", "text.onnx"):
        shutil.copy(source / "model.mil", name)
    Path("B.mlmodel").write_bytes(b"\x08\x07\x12\x00")
    Path("notes").write_text("mine")
    shutil.make_archive("B", "zip", source)
    run("convert", saved_layer("layer", 0)[0], "m.onnx", *EXTERNAL)
    np.savez("in.npz", **X)
    before = contents(".")
    for name in ("B.mil", "text.onnx", "B.mlmodel", "B.zip", "notes", "m.onnx.data"):
        refused("convert", source, name, match="would overwrite a file that is not an ONNX model")
        refused("run", "layer", "--inputs", "in.npz", "--outputs", name, match="would overwrite a file that is not")
    assert contents(".") == before

    os.truncate("m.onnx", 20)
    Path("empty").touch()
    for name in ("m.onnx", "empty", "empty"):
        assert run("convert", source, name, "--no-verify")[0] == 0
