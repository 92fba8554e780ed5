"""Legal but unusual sources, and a machine that fails under a command."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import mil2onnx
from mil2onnx.mil import limits
from tests.support import ROOT, SAMPLES, write_program

SAMPLE = SAMPLES / "palette.mlmodelc"
PAIR = "tensor<fp32, [2]>"


def nested_loops(depth, x):
    """Each level adds `step`, an input of the function, once."""
    inner = nested_loops(depth - 1, f"sum{depth}") if depth > 1 else f"{PAIR} y0 = identity(x = sum1);"
    return f"""int32 count{depth}, {PAIR} y{depth} = while_loop(loop_vars = (int32(0), {x}))
        (int32 i, {PAIR} v) {{ bool more = less(x = i, y = int32(1)); }} -> (more)
        (int32 i, {PAIR} v) {{
            int32 next = add(x = i, y = int32(1)); {PAIR} sum{depth} = add(x = v, y = step); {inner}
        }} -> (next, y{depth - 1});"""


def nested_branches(depth, x):
    inner = nested_branches(depth - 1, f"sum{depth}") if depth > 1 else f"{PAIR} y0 = identity(x = sum1);"
    return f"""{PAIR} y{depth} = cond(pred = p)
        {{ {PAIR} sum{depth} = add(x = {x}, y = step); {inner} }} -> (y{depth - 1}) {{ }} -> ({x});"""


@pytest.mark.parametrize("nested", [nested_loops, nested_branches])
def test_the_deepest_nesting_converts(tmp_path, nested):
    depth, inputs, model = limits.MAX_NESTING, f"bool p, {PAIR} x, {PAIR} step", tmp_path / "m.onnx"
    feeds = {"p": True, "x": [0, 1], "step": [1, 2]}
    assert mil2onnx.convert(write_program(tmp_path, inputs, nested(depth, "x"), f"y{depth}"), model).verified
    onnx.checker.check_model(model, full_check=True)
    assert mil2onnx.load(model).predict(feeds)[f"y{depth}"].tolist() == [32, 65]
    with pytest.raises(mil2onnx.UnsupportedError, match="nested deeper than the limit of 32"):
        mil2onnx.inspect(write_program(tmp_path, inputs, nested(depth + 1, "x"), f"y{depth + 1}"))


@pytest.mark.parametrize("call", ["l2_norm(x = x, epsilon = e)", "clip(x = x, alpha = e, beta = e)"])
def test_a_number_in_a_missing_weight_file(tmp_path, call):
    stored = 'BLOBFILE(path = string("@model_path/weights/weight.bin"), offset = uint64(64))'
    body = f"fp16 e = const()[val = fp16({stored})];\ntensor<fp16, [1, 2, 2]> y = {call};"
    source = write_program(tmp_path, "tensor<fp16, [1, 2, 2]> x", body, "y")
    assert mil2onnx.inspect(source).unsupported == []
    assert mil2onnx.convert(source, tmp_path / "m.onnx", random_weights=True).random_weights
    with pytest.raises(mil2onnx.MissingWeightsError, match=r"'e' is stored in .*weight\.bin"):
        mil2onnx.load(source)


def test_what_apples_compiler_writes_on_the_way(tmp_path):
    buffer = "tensor_buffer<fp16, shape=[2, 2], strides=[32, 1], interleave_factors=[1, 1]>"
    notes = 'Backends = list<string, 2>(["ane", "cpu"]), Seconds = dict<string, fp64>({{"ane", 1e-05}}), id = uint64(7)'
    body = f"""
        tensor<fp16, [2, 2]> a = tensor_buffer_to_tensor<ios17>(input = x)[{notes}];
        fp16 two = const<ios15>()[val = fp16(2), id = uint64(8)];
        tensor<fp16, [2, 2]> b = mul <ios17> (x = a, y = two)[{notes}];
        {buffer} y = tensor_to_tensor_buffer<ios17>(input = b, strides = tensor<int64, [2]>([32, 1]));
    """
    source = write_program(tmp_path, f"{buffer} x", body, "y", attributes="[Cost = fp64(0x1p-3)] ")
    assert mil2onnx.load(source).predict({"x": [[1, 2], [3, 4]]})["y"].tolist() == [[2, 4], [6, 8]]
    with pytest.raises(mil2onnx.UnsupportedError, match="relu uses the unknown opset 'ios99'"):
        mil2onnx.load(write_program(tmp_path, f"{PAIR} x", f"{PAIR} y = relu<ios99>(x = x);", "y"))
    with pytest.raises(mil2onnx.UnsupportedError, match="buffer for Apple's hardware"):
        mil2onnx.load(write_program(tmp_path, "pixel_buffer<FMT_BGRA, shape=[2, 2]> x", "", "x"))


def test_a_models_text_cannot_forge_a_line(run):
    Path("source").mkdir()
    write_program("source", "tensor<fp32, [1, 2]> x", "tensor<fp32, [1, 2]> p = softmax(x = x);", "p")
    outputs = [{"name": "label", "type": "String"}, {"name": "scores", "type": "Dictionary"}]
    about = {"classLabels": ["a\nforged", "b"], "outputSchema": outputs}
    about |= {"author": "me\nforged", "userDefinedMetadata": {"a.rather.long.key": "value", "key\nforged": "1"}}
    Path("source/metadata.json").write_text(json.dumps([about]))
    np.savez("in.npz", x=[[1, 0]])
    run("convert", "source", "m.onnx")
    for command in (["inspect", "source"], ["run", "m.onnx", "--inputs", "in.npz"], ["inspect", "m.onnx"]):
        status, out, _ = run(*command)
        assert status == 0 and "\\nforged" in out and "\nforged" not in out
    assert "a.rather.long.key  value" in out
    assert "\nforged" not in run("run", "m.onnx", "--inputs", "a\nforged=in.npz")[2]


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize("failing", ["tempfile.mkdtemp", "pathlib.Path.write_bytes"])
def test_a_full_disk_under_load(monkeypatch, failing):
    monkeypatch.setattr(failing, full_disk)
    with pytest.raises(mil2onnx.UsageError, match=r"(?s)temporary folder: No space left.*TMPDIR"):
        mil2onnx.load(SAMPLE)


@pytest.mark.parametrize("failing", ["tempfile.mkdtemp", "shutil.copyfileobj"])
def test_a_full_disk_under_a_zip(refused, monkeypatch, failing):
    shutil.make_archive("model", "zip", SAMPLE)
    monkeypatch.setattr(failing, full_disk)
    refused("inspect", "model.zip", match="temporary folder: No space left.*TMPDIR")


def python(*arguments, path=(), **keywords):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, [*path, ROOT]))}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, env=environment, **keywords)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is always full")
def test_a_full_disk_under_the_report():
    with open("/dev/full", "w") as full:
        done = python("-m", "mil2onnx", "inspect", SAMPLE, stdout=full)
    assert done.returncode == 2 and "No space left" in done.stderr
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr


# Presses Ctrl-C as a module is imported. Native modules turn whatever is raised meanwhile into an ImportError.
INTERRUPTER = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
def interrupt(event, arguments):
    if event == "import" and arguments[0] == {module!r}:
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise ImportError("initialization failed") from None
sys.addaudithook(interrupt)
"""
CONSOLE_SCRIPT = "import sys; from mil2onnx.cli import main; sys.exit(main())"


@pytest.mark.parametrize("start", [("-m", "mil2onnx"), ("-c", CONSOLE_SCRIPT)], ids=["module", "script"])
@pytest.mark.parametrize("module", ["numpy", "onnxruntime"])
def test_ctrl_c_during_an_import(tmp_path, start, module):
    (tmp_path / "sitecustomize.py").write_text(INTERRUPTER.format(module=module))
    done = python(*start, "bench", SAMPLE, path=[tmp_path])
    assert (done.returncode, done.stderr) == (130, "error: interrupted; no earlier output was damaged\n")
