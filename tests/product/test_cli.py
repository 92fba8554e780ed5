import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import mil2onnx
from mil2onnx.lower.registry import Lowering, lowerings
from mil2onnx.options import TARGETS, WEIGHT_MODES
from tests.support import ROOT, SAMPLES, SHARED, needs_shared, program_text, write_program

SAMPLE = SAMPLES / "neural_engine.mlmodelc"


def test_convert_then_verify_inspect_and_run(run):
    status, out, err = run("convert", SAMPLE, "m.onnx", "--json", "--report", "m.html")
    assert (status, json.loads(out)["verified"], err) == (0, True, "")
    assert sorted(os.listdir()) == ["m.html", "m.onnx"]
    assert json.loads(run("verify", SAMPLE, "m.onnx", "--json")[1])["verified"] is True
    assert json.loads(run("inspect", "m.onnx", "--json")[1])["signature"]["inputs"][0]["shape"] == [1, 64, 1, 24]

    frames = np.random.default_rng(0).standard_normal((1, 64, 1, 24))  # float64
    np.savez("in.npz", frames=frames)
    np.save("frames.npy", frames)
    assert run("run", "m.onnx", "--inputs", "in.npz", "--outputs", "a.npz")[0] == 0
    assert run("run", SAMPLE, "--provider", "reference", "--inputs", "frames=frames.npy", "--outputs", "b.npz")[0] == 0
    plain = onnxruntime.InferenceSession("m.onnx").run(None, {"frames": frames.astype(np.float32)})[0]
    for name in ("a.npz", "b.npz"):
        np.testing.assert_allclose(np.load(name)["encoded"], plain, atol=1e-4)
    assert run("verify", SAMPLE, "m.onnx", "--inputs", "in.npz", "--expected", "a.npz")[0] == 0
    np.savez("wrong.npz", encoded=-plain)
    status, _, err = run("verify", SAMPLE, "m.onnx", "--inputs", "in.npz", "--expected", "wrong.npz")
    assert status == 1 and "not with the expected outputs: 'encoded'" in err


def test_skipped_verification_is_null(run):
    assert json.loads(run("convert", SAMPLE, "m.onnx", "--no-verify", "--json")[1])["verified"] is None


def test_failed_verification_writes_no_model_and_keeps_the_earlier_one(run, monkeypatch, tmp_path):
    run("convert", SAMPLE, "m.onnx", "--no-verify")
    earlier = (tmp_path / "m.onnx").read_bytes()
    monkeypatch.setitem(lowerings(), "gelu", Lowering(lambda g, x, mode: g.Relu(x), False))
    status, out, err = run("convert", SAMPLE, "m.onnx", "--json")
    assert (status, json.loads(out)["verified"]) == (1, False)
    assert "gelu" in err
    assert (tmp_path / "m.onnx").read_bytes() == earlier
    with pytest.raises(mil2onnx.Error, match=r"(?s)other\.onnx was not written.*gelu"):
        mil2onnx.convert(SAMPLE, "other.onnx")
    assert not (tmp_path / "other.onnx").exists()


def test_all_unsupported_ops_are_listed_at_once(run, refused, tmp_path):
    body = "tensor<fp32, [2]> a = fancy(x = x);\ntensor<fp32, [2]> b = fancier(x = a);"
    source = write_program(tmp_path, "tensor<fp32, [2]> x", body, "b")
    refused("convert", source, "m.onnx", match=r"fancier, first at model\.mil:5.*fancy, first at model\.mil:4")
    status, out, _ = run("inspect", source, "--json")
    assert (status, [entry["op"] for entry in json.loads(out)["unsupported"]]) == (0, ["fancy", "fancier"])


def test_missing_weights(run, refused):
    shutil.copy(SAMPLE / "model.mil", "model.mil")
    refused("convert", "model.mil", "m.onnx", match=r"weight\.bin.*--weights-file.*--random-weights")
    assert run("inspect", "model.mil")[0] == 0
    assert run("convert", "model.mil", "m.onnx", "--weights-file", SAMPLE / "weights/weight.bin")[0] == 0
    assert "weights are random" in run("convert", "model.mil", "m.onnx", "--random-weights")[1]
    assert run("verify", "model.mil", "m.onnx")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["convert", "nowhere", "m.onnx"], "nowhere does not exist"),
        (["convert", SAMPLE, "m.onnx", "--provider", "nonesuch"], "no provider 'nonesuch'.*use one of cpu"),
        (["convert", SAMPLE, "m.onnx", "--function", "other"], "no function 'other'.*it has main"),
        (["convert", SAMPLE, "m.onnx", "--shape", "frames=1,2"], r"it must be \[1, 64, 1, 24\]"),
        (["convert", SAMPLE, "m.onnx", "--shape", "frames"], "'frames' is not of the form NAME=VALUE"),
        (["convert", SAMPLE, "m.onnx", "--single-file", "--split-data", "1MB"], "both in one file and split"),
        (["convert", SAMPLE, "m.onnx", "--inputs", "absent.npz"], "cannot read absent.npz"),
        (["verify", SAMPLE, "absent.onnx"], "cannot read absent.onnx"),
        (["verify", SAMPLE, SAMPLE / "model.mil"], "not an ONNX model"),
        (["run", SAMPLE], "'frames' is missing"),
        ([], "required: COMMAND"),
    ],
)
def test_refusals_exit_2_and_write_nothing(refused, arguments, said):
    refused(*arguments, match=said)
    assert os.listdir() == []


def test_provider_that_is_not_installed(run, refused):
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("CUDA is installed here")
    refused("convert", SAMPLE, "m.onnx", "--provider", "cuda", match="'cuda' is not installed.*onnxruntime-gpu")
    assert os.listdir() == []
    assert "onnxruntime-gpu" in run("providers")[1]


def test_outputs_never_overwrite_inputs(refused, tmp_path):
    source = shutil.copytree(SAMPLE, tmp_path / "source")
    np.savez("in.npz", frames=np.ones((1, 64, 1, 24)))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for arguments in (
        ["convert", source, source / "model.mil"],
        ["convert", source, source / "weights/weight.bin"],
        ["convert", source, "in.npz", "--inputs", "in.npz"],
        ["convert", source, "m.onnx", "--report", source / "model.mil"],
        ["convert", source, "m.onnx", "--report", "m.onnx"],
        ["run", source, "--inputs", "in.npz", "--outputs", "in.npz"],
        ["run", source, "--inputs", "in.npz", "--outputs", source / "model.mil"],
    ):
        refused(*arguments, match="would overwrite")
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_a_folder_of_models(run, refused, tmp_path):
    for name in ("palette", "sparse"):
        shutil.copytree(SAMPLES / f"{name}.mlmodelc", tmp_path / "all" / f"{name}.mlmodelc")
    shutil.copytree(SAMPLES / "affine.mlmodelc", tmp_path / "all" / "more" / "sparse.mlmodelc")
    refused("convert", "all", "m.onnx", match=r"holds 3 models.*palette\.mlmodelc")
    assert len(json.loads(run("inspect", "all", "--json")[1])["models"]) == 3
    status, out, _ = run("convert", "all", "out", "--json")
    assert (status, json.loads(out)["verified"]) == (0, True)
    assert sorted(os.listdir("out")) == ["palette.onnx", "sparse.onnx", "sparse_2.onnx"]


def test_inspect_describes_each_model_of_a_folder_that_it_can(run, tmp_path):
    for name in ("palette", "sparse"):
        shutil.copytree(SAMPLES / f"{name}.mlmodelc", tmp_path / "all" / f"{name}.mlmodelc")
    (tmp_path / "all" / "q.mil").write_text("program(1.3) {")
    status, out, err = run("inspect", "all")
    assert status == 2 and out.count(": ML Program") == 2 and "q.mil             not read" in out and "q.mil" in err
    summary = mil2onnx.inspect("all")
    assert [entry["where"] for entry in summary.unsupported] == [entry["path"] for entry in summary.failed]
    assert [entry["path"] for entry in summary.failed] == [os.path.join("all", "q.mil")]

    run("convert", "all", "out/", "--no-verify")
    converted = json.loads(run("inspect", "out", "--json")[1])["models"]
    assert [os.path.basename(model["path"]) for model in converted] == ["palette.onnx", "sparse.onnx"]


def test_functions_share_their_data_and_their_state(run, tmp_path):
    source = shutil.copytree(SAMPLES / "blockwise.mlmodelc", tmp_path / "two.mlmodelc")
    text = (source / "model.mil").read_text()
    function = text[text.index("    func main") : text.rindex("}")]
    (source / "model.mil").write_text(
        text.replace(function, function.replace("main", "first") + function.replace("main", "second"))
    )
    assert run("convert", source, "out/", "--weights", "dense")[0] == 0
    assert sorted(os.listdir("out")) == ["first.onnx", "second.onnx", "two.onnx.data"]
    run("convert", source, "one.onnx", "--function", "first", "--weights", "dense", "--split-data", "1GB")
    assert os.path.getsize("out/two.onnx.data") == os.path.getsize("one.onnx.data")

    def logits(*models):
        state = models[0].make_state()
        return [
            m.predict({"token": [[7 + at]], "position": [at]}, state=state)["logits"] for at, m in enumerate(models)
        ]

    whole = mil2onnx.load(source, provider="reference", function="first")
    np.testing.assert_allclose(
        logits(*map(mil2onnx.load, ("out/first.onnx", "out/second.onnx"))), logits(whole, whole), atol=5e-3
    )


def test_data_in_parts(run):
    assert run("convert", SAMPLE, "m.onnx", "--weights", "dense", "--split-data", "70kB")[0] == 0
    parts = [name for name in os.listdir() if ".data" in name]
    assert len(parts) > 1 and max(map(os.path.getsize, parts)) <= 70_000
    onnx.checker.check_model("m.onnx", full_check=True)
    assert run("convert", SAMPLE, "m.onnx")[0] == 0
    assert os.listdir() == ["m.onnx"]


def test_io_fp32(run):
    assert run("convert", SAMPLES / "blockwise.mlmodelc", "m.onnx", "--io", "fp32")[0] == 0
    session = onnxruntime.InferenceSession("m.onnx")
    assert {port.type for port in session.get_inputs() + session.get_outputs()} == {"tensor(float)", "tensor(int32)"}


def test_bench(run):
    status, out, _ = run("bench", SAMPLES / "blockwise.mlmodelc", "--provider", "cpu", "--runs", "2", "--json")
    (result,) = json.loads(out)["providers"]
    assert status == 0
    assert 0 < result["best_seconds"] <= result["median_seconds"] and result["peak_bytes"] > 1e7


def test_names_survive_an_ascii_terminal_and_cannot_drive_it(tmp_path):
    source = tmp_path / "modèle \x1b[2J.mil" if os.name == "posix" else tmp_path / "modèle.mil"
    source.write_text(program_text("tensor<fp32, [2]> x", "tensor<fp32, [2]> y = relu(x = x);", "y"))
    command = [sys.executable, "-m", "mil2onnx", "inspect", source]
    done = subprocess.run(command, capture_output=True, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert b"mod\\xe8le" in done.stdout and b"\x1b" not in done.stdout


def test_version(run):
    assert run("--version")[:2] == (0, f"mil2onnx {mil2onnx.__version__}\n")


@needs_shared
def test_inspect_counts_flops_without_weights():
    summary = mil2onnx.inspect(SHARED / "programs" / "whisper_decoder_lora.mil")
    assert (round(summary.flops / 1e9), summary.unsupported) == (324, [])


def test_unused_inputs_come_last(tmp_path):
    source = write_program(
        tmp_path, "tensor<fp32, [2]> a, tensor<fp32, [3]> b", "tensor<fp32, [3]> y = relu(x = b);", "y"
    )
    mil2onnx.convert(source, tmp_path / "m.onnx", test_data=tmp_path / "check")
    assert [port.name for port in onnx.load(tmp_path / "m.onnx").graph.input] == ["b", "a"]
    assert onnx.load_tensor(tmp_path / "check" / "test_data_set_0" / "input_0.pb").name == "b"


def test_loading_a_source_leaves_no_files_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    model = mil2onnx.load(SAMPLE)
    assert list(tmp_path.glob("mil2onnx-*"))
    del model
    assert not list(tmp_path.glob("mil2onnx-*"))


# Makes ONNX Runtime print as a provider that fails to start does, in every Python process that finds this file.
NOISY_RUNTIME = """
import os, onnxruntime
start_session = onnxruntime.InferenceSession
def noisy(*arguments, **keywords):
    print("from Python")
    os.write(1, b"from native code\\n")
    return start_session(*arguments, **keywords)
onnxruntime.InferenceSession = noisy
"""


@pytest.mark.parametrize("arguments", [["convert", SAMPLE, "m.onnx"], ["bench", SAMPLE, "--provider", "cpu"]])
def test_stdout_has_only_json_when_the_runtime_prints(tmp_path, monkeypatch, arguments):
    (tmp_path / "sitecustomize.py").write_text(NOISY_RUNTIME)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{ROOT}", prepend=os.pathsep)
    command = [sys.executable, "-m", "mil2onnx", *arguments, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, json.loads(done.stdout)["format"]) == (0, 1)
    assert "from Python" in done.stderr and "from native code" in done.stderr


def test_help_describes_each_mode_and_target_in_the_tables_words(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    _, out, _ = run("convert", "--help")
    for name, meaning in (WEIGHT_MODES | TARGETS).items():
        assert re.search(rf"{name}( \(default\))?: {re.escape(meaning.summary)}", out)
    assert "compact (default)" in out and "fastest" not in out


def test_inspect_names_a_flag_and_leaves_the_models_own_words_alone(run, tmp_path):
    source = tmp_path / "flexible.mlmodelc"
    source.mkdir()
    write_program(source, "tensor<fp32, [?]> x", "tensor<fp32, [?]> y = relu(x = x);", "y")
    (source / "metadata.json").write_text(json.dumps([{"shortDescription": "takes any `shape`"}]))
    _, out, _ = run("inspect", source)
    assert "takes any `shape`" in out and "fix them with --shape" in out
    assert "fix them with `shape`" in str(mil2onnx.inspect(source))
