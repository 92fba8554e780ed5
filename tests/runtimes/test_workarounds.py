from unittest import mock

import pytest

from mil2onnx.lower import workarounds

from ..ops import CASES
from ..ops.engines import converted
from ..support import ROOT
from .workarounds import PAGE, current


def test_the_table_is_current():
    assert PAGE.read_text("utf-8") == current(), "run: python -m tests.runtimes.workarounds"


@pytest.mark.parametrize("workaround", workarounds.WORKAROUNDS, ids=lambda workaround: workaround.test)
def test_its_test_reaches_it(workaround, tmp_path):
    if workaround.test.startswith("test_"):
        assert any(f"def {workaround.test}(" in path.read_text("utf-8") for path in ROOT.glob("tests/*/test_*.py"))
        return
    (case,) = (case for case in CASES if case.name == workaround.test)
    with mock.patch.object(workarounds, workaround.function, wraps=getattr(workarounds, workaround.function)) as spy:
        converted(case.write(tmp_path))
    assert spy.called
