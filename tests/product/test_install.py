"""The package works away from its checkout."""

import json
import shutil
import sys
import venv

import pytest

from tests.support import ROOT, SAMPLES, printed

pytestmark = pytest.mark.install


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_package_converts_a_sample(tmp_path, origin):
    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        printed(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    scripts = tmp_path / "env" / ("Scripts" if sys.platform == "win32" else "bin")
    printed(scripts / "python", "-m", "pip", "install", "-q", requirement, cwd=tmp_path)
    shutil.copytree(SAMPLES / "neural_engine.mlmodelc", tmp_path / "sample")
    report = printed(
        scripts / "mil2onnx", "convert", "sample", "out.onnx", "--json", "--report", "out.html", cwd=tmp_path
    )
    assert json.loads(report)["verified"] is True
    assert "Verified" in (tmp_path / "out.html").read_text("utf-8")
