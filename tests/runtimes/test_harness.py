"""The runner notices what it must."""

import re
import sys

import pytest

from tests.runtimes import known, table
from tests.runtimes.__main__ import COMMANDS, PYTHONS, Result, is_as_expected, run
from tests.runtimes.process import Worker
from tests.runtimes.suites import suites
from tests.runtimes.wire import pack, unpack
from tests.support import needs_shared


def test_a_right_answer_passes_and_a_wrong_one_fails():
    worker, prepare = Worker(COMMANDS["oldest"]), suites()["ops"]["tanh"]

    class Wrong:
        def ask(self, *arguments):
            outputs = unpack(worker.ask(*arguments)["outputs"][0])
            return {"outputs": [pack({name: array * 1.01 for name, array in outputs.items()})]}

    assert not run("tanh", prepare, worker, None, False).failure
    assert run("tanh", prepare, Wrong(), None, False).failure.startswith("wrong")
    worker.close()


def test_a_crash_is_a_failure_and_the_worker_starts_again():
    worker = Worker([sys.executable, "-c", """print('reply {"version": "1"}', flush=True); input()"""])
    assert [worker.ask({}, 60) for _ in range(2)] == [{"error": "the process crashed"}] * 2


@pytest.mark.parametrize("runtime", [name for name in (*COMMANDS, *PYTHONS) if name != "cpu"])
def test_a_new_version_clears_the_figures_of_the_old(runtime):
    page = table.with_row(table.PAGE.read_text("utf-8"), runtime, {"version": "99", "corpus": "1 of 2"})
    assert "| 99 | not run | not run | not run | 1 of 2 | not run | not run |" in page


def test_the_manual_lists_the_known_failures():
    assert known.as_table() in table.FAULTS_PAGE.read_text("utf-8"), (
        f"put this in {table.FAULTS_PAGE}:\n{known.as_table()}"
    )


def test_a_known_case_must_fail_and_in_the_known_way():
    fault = known.fault("openvino", "floor_div-inexact")
    known_failure = "wrong: the runtime: 'out0' is wrong in 1 of 2: 10.0, not 9.0, at 0"
    assert is_as_expected(Result("floor_div-inexact", known_failure), fault)
    for failure in (
        "",
        "the process crashed",
        known_failure.replace("10.0", "11.0"),
        f"{known_failure}; 'out1' has shape (1,), not (2,)",
    ):
        assert not is_as_expected(Result("floor_div-inexact", failure), fault), failure
    assert not is_as_expected(Result("tanh", known_failure), known.fault("openvino", "tanh"))


@needs_shared
@pytest.mark.parametrize("runtime", known.KNOWN)
def test_every_known_fault_names_a_case_of_its_own(runtime):
    names = [name for suite in suites().values() for name in suite]
    for fault in known.KNOWN[runtime]:
        cases = [name for name in names if re.fullmatch(fault.cases, name)]
        assert cases and all(known.fault(runtime, name) is fault for name in cases), fault
