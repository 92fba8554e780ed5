"""Whenever a conversion stops, the output's name holds a whole model with its own data."""

import errno
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mil2onnx
from mil2onnx.cli import main
from mil2onnx.write.data import DataFiles
from mil2onnx.write.staging import staged
from samples.writer import Writer
from tests.support import copies_after_each_change

OPTIONS = {"verify": False, "split_data": 70_000}
FILES = ["m.onnx", "m.onnx.data", "m.onnx.data.1"]
# Converts, and dies as it is about to rename a file for the nth time. Python's own clean-up does not run.
DYING = f"""
import itertools, os, sys, mil2onnx
source, out, last = sys.argv[1:]
renames = itertools.count(1)
def count(event, arguments):
    if event == "os.rename" and os.path.dirname(out) in str(arguments[1]) and next(renames) == int(last):
        os._exit(9)
sys.addaudithook(count)
mil2onnx.convert(source, out, **{OPTIONS})
"""
X = {"x": np.ones((1, 128), np.float32)}


@pytest.fixture
def sources(tmp_path):
    """Two models whose files differ in every way, and what each gives."""
    made = []
    for seed, width in enumerate((128, 96)):
        w = Writer(dtype="fp32", seed=seed)
        hidden = w.linear(w.input("x", (1, 128)), weight=w.normal(width, 128))
        source = w.save(tmp_path / f"source{seed}", w.linear(hidden, weight=w.normal(128, width), name="y"))
        made.append((source, mil2onnx.load(source, provider="reference").predict(X)["y"]))
    return made


def which(out, sources):
    """Which source the model at `out` is. It must be one of them."""
    got = mil2onnx.load(out).predict(X)["y"]
    (index,) = (index for index, (_, want) in enumerate(sources) if np.allclose(got, want, atol=1e-4))
    return index


@pytest.mark.parametrize(("rename", "survivor"), [(2, 0), (5, 1)])
def test_killed(tmp_path, sources, rename, survivor):
    out = tmp_path / "out" / "m.onnx"
    mil2onnx.convert(sources[0][0], out, **OPTIONS)
    assert subprocess.run([sys.executable, "-c", DYING, sources[1][0], out, str(rename)]).returncode == 9
    assert which(out, sources) == survivor
    mil2onnx.convert(sources[0][0], out, **OPTIONS)
    assert sorted(os.listdir(out.parent)) == FILES


@pytest.mark.parametrize("is_first", [False, True], ids=["over an earlier model", "in a new folder"])
def test_what_a_kill_would_leave_at_every_moment(tmp_path, monkeypatch, sources, is_first):
    out = tmp_path / "out" / "m.onnx"
    if not is_first:
        mil2onnx.convert(sources[0][0], out, **OPTIONS)
    with copies_after_each_change(out.parent, monkeypatch) as moments:
        mil2onnx.convert(sources[1][0], out, **OPTIONS)
    models = [folder / "m.onnx" for folder in moments]
    found = [which(model, sources) for model in models if model.exists() or not is_first]
    assert found == sorted(found) and set(found) == ({1} if is_first else {0, 1})
    for model in models:
        mil2onnx.convert(sources[0][0], model, **OPTIONS)
        assert (sorted(os.listdir(model.parent)), which(model, sources)) == (FILES, 0)


def test_two_conversions_to_one_name_do_not_mix(tmp_path, sources):
    out = tmp_path / "out" / "m.onnx"
    code = f"import sys, mil2onnx\nfor _ in range(10): mil2onnx.convert(*sys.argv[1:], **{OPTIONS})"
    running = [subprocess.Popen([sys.executable, "-c", code, source, out]) for source, _ in sources]
    assert [process.wait() for process in running] == [0, 0]
    assert which(out, sources) in (0, 1)
    assert len(os.listdir(out.parent)) == 3


def full_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def ctrl_c(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("stop", "status", "said"), [(full_disk, 2, os.strerror(errno.ENOSPC)), (ctrl_c, 130, "interrupted")]
)
def test_full_disk_and_ctrl_c(tmp_path, sources, monkeypatch, capsys, stop, status, said):
    out = tmp_path / "out" / "m.onnx"
    mil2onnx.convert(sources[0][0], out, **OPTIONS)
    before, store = sorted(os.listdir(out.parent)), DataFiles.store
    monkeypatch.setattr(
        DataFiles, "store", lambda self, *tensor: (stop() if self.names else None) or store(self, *tensor)
    )
    assert main(["convert", str(sources[1][0]), str(out), "--split-data", "70kB"]) == status
    message = capsys.readouterr().err
    assert said in message and "no earlier output was damaged" in message
    assert (sorted(os.listdir(out.parent)), which(out, sources)) == (before, 0)


def test_waiters_for_one_name_go_one_at_a_time_and_leave_no_lock_file(tmp_path):
    inside, most_inside, someone_waited = [], [], threading.Event()

    def take_turns():
        for _ in range(5):
            with staged(tmp_path, "m.onnx.data", someone_waited.set):
                inside.append(None)
                assert someone_waited.wait(60)
                time.sleep(0.01)  # room for another to come in, if it can
                most_inside.append(len(inside))
                inside.pop()

    with ThreadPoolExecutor(4) as pool:
        for turn in [pool.submit(take_turns) for _ in range(4)]:
            turn.result()
    assert most_inside == [1] * 20
    assert os.listdir(tmp_path) == []
