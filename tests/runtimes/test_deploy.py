"""The three programs of docs/deploy.md give the interpreter's tokens."""

import os
import re
import shlex
import shutil
import sys

import numpy as np
import pytest

import mil2onnx
from tests.support import ROOT, SAMPLES, printed

PROMPT = ["7", "61", "23"]
needs_web = pytest.mark.skipif("MIL2ONNX_TEST_WEB" not in os.environ, reason="run by `tox -e web`")


def greedy(keep_state):
    model = mil2onnx.load(SAMPLES / "blockwise.mlmodelc", provider="reference")
    state, tokens = model.make_state() if keep_state else None, list(map(int, PROMPT))
    for position in range(len(PROMPT) + 7):
        logits = model.predict({"token": np.int32([[tokens[position]]]), "position": [position]}, state)["logits"]
        if position == len(tokens) - 1:
            tokens.append(int(logits.argmax()))
    return list(map(str, tokens[len(PROMPT) :]))


@pytest.fixture(scope="module")
def wanted():
    tokens = greedy(keep_state=True)
    assert tokens != greedy(keep_state=False)
    return tokens


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A copy of samples/web, with the model that the manual's command makes."""
    folder = tmp_path_factory.mktemp("samples") / "web"
    shutil.copytree(SAMPLES / "web", folder, ignore=shutil.ignore_patterns("node_modules", "model"))
    shutil.copytree(SAMPLES / "blockwise.mlmodelc", folder.parent / "blockwise.mlmodelc")
    if "MIL2ONNX_TEST_WEB" in os.environ:
        (folder / "node_modules").symlink_to(SAMPLES / "web" / "node_modules")
    command = re.search(r"^(mil2onnx convert .*) > model.json$", (ROOT / "docs/deploy.md").read_text("utf-8"), re.M)
    (folder / "model.json").write_text(printed(sys.executable, "-m", *shlex.split(command[1]), cwd=folder), "utf-8")
    assert len(list(folder.glob("model/model.onnx.data*"))) > 1
    return folder


def test_python(site, wanted):
    assert printed(sys.executable, site / "main.py", *PROMPT).split() == wanted


@needs_web
def test_node(site, wanted):
    assert printed("node", site / "main.mjs", *PROMPT).split() == wanted


def shown(site, screenshot):
    return printed("node", ROOT / "tests/runtimes/page.mjs", site, " ".join(PROMPT), screenshot)


@needs_web
def test_page(site, wanted):
    assert shown(site, ROOT / "build" / "web.png").split() == wanted


@needs_web
def test_page_says_that_the_model_is_missing(site, tmp_path):
    shutil.copytree(site, tmp_path / "web", symlinks=True, ignore=shutil.ignore_patterns("model.json"))
    assert "Convert the model first" in shown(tmp_path / "web", tmp_path / "page.png")
