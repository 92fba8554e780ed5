"""An excuse covers no more than it says. These tests need no coremltools."""

import gc
from dataclasses import replace

import numpy as np
import pytest

from .engines import Engines, Mismatch
from .ledger import Excuse, Ledger
from .plugin import Plugin

EXCUSE = Excuse(cases="test_case", difference=0.1, error="^RuntimeError: rank", reason="excused")
EXPECTED = {"y": np.float32([1, 2]), "z": np.float32([3])}


def off_by(y, z=0):
    return Mismatch(AssertionError("differs"), {"y": EXPECTED["y"] + y, "z": EXPECTED["z"] + z}, EXPECTED)


class StandInJudge:
    """Each provider raises the error that it is given, or none."""

    def __init__(self, errors):
        self.errors, self.providers = errors, list(errors)

    def install(self):
        pass

    def seed(self, seed):
        pass

    def begin(self, test, case):
        self.provider, self.engines = self.providers[0], Engines(self.providers)
        self.ops, self.folders, self.predicted_directly = set(), [], False

    def run_on(self, provider):
        self.ops.add("relu")
        if self.errors[provider]:
            raise self.errors[provider]

    def compare(self):
        self.engines.check_each(self.run_on)

    def predict(self):
        self.predicted_directly = True
        self.run_on(self.provider)


@pytest.fixture
def run_case(tmp_path):
    """Runs one case under the plugin, as a test of Apple's. Returns how it was counted, and the ledger."""

    def run(body, errors, excuse=EXCUSE):
        judge, ledger = StandInJudge(dict(zip(("reference", "cpu"), errors, strict=True))), Ledger([excuse])
        plugin = Plugin(judge, ledger, None, 0)

        class Fixtures:
            @pytest.fixture
            def judge(self):
                return judge

        path = tmp_path / f"test_{tmp_path.name}.py"
        path.write_text(f"import pytest\ndef test_case(judge):\n    {body}\n")
        pytest.main([str(path), "-p", "no:cacheprovider", "--import-mode=importlib"], [plugin, Fixtures()])
        gc.unfreeze()
        report = plugin.report
        (outcome,) = ["passed"] * report.passed + ["failed"] * len(report.failed) + list(report.left_out.values())
        return outcome, ledger

    return run


CASES = {
    "within the bound": ([off_by(0.05), off_by(0.05)], "excused"),
    "the message": ([RuntimeError("rank"), RuntimeError("rank")], "excused"),
    "beyond the bound": ([off_by(0.2), off_by(0.2)], "failed"),
    "beyond the bound in a later output": ([off_by(0.05, 1), off_by(0.05, 1)], "failed"),
    "NaN": ([off_by(np.nan), off_by(np.nan)], "failed"),
    "only the first engine": ([off_by(0.05), None], "failed"),
    "only the second engine": ([None, off_by(0.05)], "failed"),
    "the engines differ": ([off_by(0.05), off_by(-0.05)], "failed"),
    "a value and an error": ([off_by(0.05), RuntimeError("rank")], "failed"),
    "another message on the second engine": ([RuntimeError("rank"), RuntimeError("shape")], "failed"),
}


@pytest.mark.parametrize("call", ["compare", "predict"])
@pytest.mark.parametrize("name", CASES)
def test_what_an_excuse_covers(run_case, name, call):
    errors, outcome = CASES[name]
    assert run_case(f"judge.{call}()", errors)[0] == outcome


def test_a_case_cannot_catch_the_failure_of_one_engine(run_case):
    body = "with pytest.raises(RuntimeError): judge.compare()"
    assert run_case(body, [RuntimeError("rank"), None])[0] == "failed"


def test_a_case_that_apple_expects_to_fail_still_runs(run_case):
    assert run_case("pytest.xfail('in Core ML'); judge.compare()", [off_by(1), off_by(1)])[0] == "failed"


@pytest.mark.parametrize("always_fails", [True, False])
def test_an_excuse_for_a_case_that_passes_is_stale(run_case, always_fails):
    outcome, ledger = run_case("judge.compare()", [None, None], replace(EXCUSE, always_fails=always_fails))
    assert outcome == "passed"
    assert bool(ledger.needless()) == always_fails
    assert ledger.unused(whole_grids=False) == ["stale excuse: 'test_case' excused nothing, so remove it"]


def test_an_excuse_in_use_is_not_stale(run_case):
    _, ledger = run_case("judge.compare()", [off_by(0.05), off_by(0.05)])
    assert ledger.needless() == ledger.unused(whole_grids=True) == []


def test_an_excuse_outside_the_default_sample_is_stale_only_on_the_whole_grids():
    ledger = Ledger([replace(EXCUSE, in_default_sample=False)])
    assert ledger.unused(whole_grids=True) and not ledger.unused(whole_grids=False)
