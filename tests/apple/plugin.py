"""The pytest plugin: samples Apple's parameter grids, and accounts for every case."""

import gc
import random
import shutil
import sys
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from ..support import ROOT
from .engines import Mismatch
from .ledger import Ledger
from .report import Report

if TYPE_CHECKING:
    from .judge import Judge

_POOL = 500  # points of a grid that a sample is chosen from
_STRETCH = 3  # how many times its size a sample may grow to show every value
_NO_PREDICTION = "checks coremltools' own inference or errors, and runs no model"
_FAILURES = (Exception, pytest.fail.Exception)


def _test_name(item: pytest.Item) -> str:
    return ".".join([item.path.parent.name, *([item.cls.__name__] if item.cls else []), item.originalname])


def _one_line(error: BaseException) -> str:
    size = f" (off by {error.difference:.3g})" if isinstance(error, Mismatch) else ""
    text = " ".join(f"{type(error).__name__}{size}: {error}".split())
    return f"{text[:400]} {getattr(error, '__notes__', '')}"


class Plugin:
    def __init__(self, judge: "Judge", ledger: Ledger, per_test: int | None, seed: int) -> None:
        self.judge, self.ledger, self.per_test, self.seed = judge, ledger, per_test, seed
        self.report = Report()
        self._patches = pytest.MonkeyPatch()
        self._grids: dict[int, list[object]] = {}
        self._grid_sizes: dict[str, int] = {}
        self._marked: str | None = None  # why Apple expects Core ML to fail the running case

    def pytest_configure(self) -> None:
        self.judge.install()
        # A bug in Core ML is no reason to spare our engines, so marked cases run too.
        self._patches.setattr(pytest, "xfail", lambda reason="": setattr(self, "_marked", reason))
        parametrize = pytest.Metafunc.parametrize

        def sampled(metafunc, argnames, argvalues, *args, **kwargs):
            # Grids are iterators, which a test that is inherited would find empty the second time.
            grid = self._grids.setdefault(id(argvalues), list(argvalues))
            test = metafunc.definition.nodeid
            self._grid_sizes[test] = self._grid_sizes.get(test, 1) * len(grid)
            sample = self._sample(
                grid, f"{test} {argnames}", lambda point: point if isinstance(point, tuple) else [point]
            )
            return parametrize(metafunc, argnames, sample, *args, **kwargs)

        # Sampling before pytest builds its items keeps collection to seconds.
        self._patches.setattr(pytest.Metafunc, "parametrize", sampled)

    def pytest_unconfigure(self) -> None:
        self._patches.undo()

    def _sample(self, population: list, key: str, parameters: Callable) -> list:
        """First the points that show each value of each parameter, since one of them often names the op."""
        if self.per_test is None or len(population) <= self.per_test:
            return population
        pool = random.Random(f"{self.seed} {key}").sample(population, min(len(population), _POOL))
        unseen = [{(place, repr(value)) for place, value in enumerate(parameters(point))} for point in pool]
        chosen = []
        while pool and len(chosen) < _STRETCH * self.per_test and (len(chosen) < self.per_test or any(unseen)):
            best = max(range(len(pool)), key=lambda n: len(unseen[n]))
            chosen.append(pool.pop(best))
            shown = unseen.pop(best)
            unseen = [values - shown for values in unseen]
        return chosen

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        tests = defaultdict(list)
        for item in items:
            for node, mark in list(item.iter_markers_with_node("skipif")):
                if "x86_64" in mark.kwargs.get("reason", ""):  # meant for the old PyTorch of Intel Macs
                    node.own_markers.remove(mark)
            tests[item.nodeid.partition("[")[0]].append(item)
        samples = {
            test: self._sample(cases, test, lambda item: item.callspec.params.values()) for test, cases in tests.items()
        }
        self.report.not_sampled = sum(max(0, self._grid_sizes.get(t, 1) - len(s)) for t, s in samples.items())
        # One case of each test first, so that a broken op shows within the first minute.
        turns = [(turn, item) for sample in samples.values() for turn, item in enumerate(sample)]
        items[:] = [item for _, item in sorted(turns, key=lambda pair: pair[0])]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        # coremltools collects garbage after each conversion, which otherwise takes nine tenths of the run.
        gc.collect()
        gc.freeze()
        self.judge.begin(_test_name(item), item.nodeid)
        mark = item.get_closest_marker("xfail")
        self._marked = mark.kwargs.get("reason", "") if mark else None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item):
        judge, seed = self.judge, zlib.crc32(f"{self.seed} {item.nodeid}".encode())
        judge.seed(seed)
        errors = {}
        try:
            yield
        except _FAILURES as error:
            if not judge.predicted_directly:
                raise
            errors[judge.provider] = error
        if not judge.predicted_directly:
            return
        # The test holds its own check, so each provider gets a run of it.
        for provider in judge.providers[1:]:
            judge.provider = provider
            judge.seed(seed)
            try:
                item.runtest()
            except _FAILURES as error:
                errors[provider] = error
        judge.engines.raise_first(errors)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo):
        outcome = yield
        if call.when == "teardown" or (call.when == "setup" and outcome.passed):
            return outcome
        report, judge, case = self.report, self.judge, item.nodeid
        if judge.engines.disagreement:
            self._fail(case, outcome, judge.engines.disagreement, judge.engines.errors)
        elif call.excinfo is None and judge.ops:
            self._pass(case)
        elif call.excinfo is None:
            report.left_out[case] = _NO_PREDICTION
        elif call.excinfo.errisinstance(pytest.skip.Exception):
            report.left_out[case] = f"skipped: {call.excinfo.value.msg}"
        elif reason := self._excuse(case, call.excinfo):
            report.left_out[case] = reason
            outcome.outcome, outcome.longrepr = "skipped", (str(item.path), 0, reason)
        else:
            self._fail(case, outcome, "no excuse covers this", [call.excinfo.value, *judge.engines.errors])
        # A saved case must be one that a replay can pass.
        if outcome.skipped or (judge.engines.errors and call.excinfo is None):
            for folder in judge.folders:
                shutil.rmtree(folder)
        return outcome

    def _pass(self, case: str) -> None:
        self.report.passed += 1
        self.report.passed_despite_mark += self._marked is not None
        self.report.per_op.update(self.judge.ops - {"const"})
        self.ledger.note_pass(case)

    def _fail(self, case: str, outcome: pytest.TestReport, problem: str, errors: list[BaseException]) -> None:
        self.report.failed.append(case)
        outcome.outcome, outcome.longrepr = "failed", outcome.longrepr or problem
        vars(outcome).pop("wasxfail", None)
        print(f"\nFAILED {case}", problem, *map(_one_line, dict.fromkeys(errors)), sep="\n  ", file=sys.__stderr__)

    def _excuse(self, case: str, excinfo: pytest.ExceptionInfo) -> str | None:
        """Why a failure says nothing about our engines."""
        if self.judge.ops:
            return self.ledger.excuse(case, excinfo.value, self.judge.engines)
        # No engine has run. The suite's least number of passes bounds how many cases can go this way.
        raised_in = Path(excinfo.traceback[-1].path)
        if any(raised_in.is_relative_to(ROOT / package) for package in ("mil2onnx", "tests")):
            return None
        return f"Apple's code fails before there is a model: {' '.join(repr(excinfo.value).split())[:70]}"
