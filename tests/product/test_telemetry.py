"""ONNX Runtime reads its switch for telemetry as it loads."""

import os
import sys

from tests.support import ROOT, SAMPLES, printed

# Notes the switch at each import of ONNX Runtime, in every Python process that finds this file.
WATCHER = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        with open("seen", "a") as file:
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), file=file)
sys.addaudithook(watch)
"""


def test_telemetry_is_off_before_the_import_and_in_a_child_process(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{ROOT}", prepend=os.pathsep)
    source = SAMPLES / "sparse.mlmodelc"
    printed(sys.executable, "-m", "mil2onnx", "bench", source, "--provider", "cpu", "--runs", 1, cwd=tmp_path)
    assert set((tmp_path / "seen").read_text().split()) == {"1"}


def test_the_users_own_choice_stays(monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    code = "import os, mil2onnx; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    assert printed(sys.executable, "-c", code, cwd=ROOT).strip() == "0"
