"""The table of allowances is true to the tests and the manual."""

from pathlib import Path

import pytest

from mil2onnx.verification.judge.allowances import IN_A_TRIAL, SET_ASIDE

from . import allowances_table

TESTS = "".join(path.read_text("utf-8") for path in Path(__file__).parent.glob("test_*.py"))


@pytest.mark.parametrize("allowance", [*IN_A_TRIAL, *SET_ASIDE.values()], ids=lambda allowance: allowance.name)
def test_each_has_its_planted_fault(allowance):
    assert f"\ndef {allowance.must_catch}(" in TESTS


def test_the_manuals_tables_are_current():
    """Run `python -m tests.verification.allowances_table`."""
    assert allowances_table.PAGE.read_text("utf-8") == allowances_table.current()
