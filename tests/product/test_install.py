"""The package works away from its checkout."""

import json
import shutil
import subprocess
import sys
import venv

import pytest

from tests.support import ROOT, SAMPLES

pytestmark = pytest.mark.install


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_package_converts_a_sample(tmp_path, origin):
    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    run(scripts / "python", "-m", "pip", "install", "-q", requirement, cwd=tmp_path)
    shutil.copytree(SAMPLES / "neural_engine.mlmodelc", tmp_path / "sample")
    report = run(scripts / "mil2onnx", "convert", "sample", "out.onnx", "--json", cwd=tmp_path)
    assert json.loads(report)["verified"] is True
