"""The runner notices what it must."""

import sys

import pytest

from tests.runtimes import known, table
from tests.runtimes.__main__ import COMMANDS, run
from tests.runtimes.process import Worker
from tests.runtimes.suites import suites
from tests.runtimes.wire import pack, unpack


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


@pytest.mark.parametrize("runtime", COMMANDS)
def test_a_new_version_clears_the_figures_of_the_old(runtime):
    page = table.with_row(table.PAGE.read_text("utf-8"), runtime, {"version": "99", "corpus": "1 of 2"})
    assert "| 99 | not run | 1 of 2 | not run |" in page


def test_the_manual_lists_the_known_failures():
    assert known.as_table() in table.PAGE.read_text("utf-8"), f"put this in {table.PAGE}:\n{known.as_table()}"


def test_a_known_case_that_fails_another_way_is_not_excused():
    assert known.reason("openvino", "scatter-nothing", "the process crashed")
    assert not known.reason("openvino", "scatter-nothing", "wrong: 1, not 2")
