import re

import pytest

from mil2onnx.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def refused(run):
    """Runs a command that must exit with 2 and a message that matches the pattern."""

    def call(*arguments, match):
        status, _, err = run(*arguments)
        assert status == 2 and re.search(match, err, re.DOTALL), (arguments, status, err)

    return call
