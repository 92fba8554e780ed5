"""The command line that Apple's op tests and its PyTorch front-end tests share."""

import argparse
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pytest

from .ledger import Excuse, Ledger
from .plugin import Plugin
from .report import Report

# Apple's switches for the widest grid: fp32 as well as fp16, and each test in every later opset too.
_GRID = {"PYMIL_TEST_TARGETS": "mlprogram", "INCLUDE_MIL_FP32_UNIT_TESTS": "1", "RUN_BACKWARD_COMPATIBILITY": "1"}


def parser(prog: str, description: str, per_test: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(prog=prog, description=description)
    options.add_argument("--all", action="store_true", help="run every point of every parameter grid (hours)")
    options.add_argument("--seed", type=int, default=0, help="which sample of the grids to run")
    options.add_argument("--per-test", type=int, default=per_test, metavar="N", help="sample size for each test")
    options.add_argument("--provider", action="append", help="default: reference and cpu")
    options.add_argument("--save", type=Path, metavar="DIR", help="write each case to DIR/TEST/N/, to replay elsewhere")
    options.add_argument("--save-only", action="store_true", help="with --save: run no engine")
    options.add_argument("--report", type=Path, metavar="FILE", help="also write the report as JSON")
    options.add_argument("-k", metavar="EXPRESSION", help="only the tests that match, as in pytest")
    return options


def parse(options: argparse.ArgumentParser) -> argparse.Namespace:
    """Must come before coremltools' test helpers are imported: they read the environment then."""
    args = options.parse_args()
    if args.save_only and not args.save:
        options.error("--save-only needs --save")
    args.provider = [] if args.save_only else args.provider or ["reference", "cpu"]
    args.save = args.save and args.save.resolve()
    default_size = options.get_default("per_test")
    args.is_whole = not args.k and (args.all or args.per_test >= default_size)
    args.is_default_sample = (args.seed, args.per_test) == (options.get_default("seed"), default_size)
    os.environ.update(_GRID, TQDM_DISABLE="1")
    return args


def run(args: argparse.Namespace, judge, path: Path, excuses: Sequence[Excuse]) -> Report:
    """Runs the tests under `path`. `excuses` holds those that this kind of run needs, and no others."""
    ledger = Ledger(excuses)
    plugin = Plugin(judge, ledger, None if args.all else args.per_test, args.seed)
    flags = [
        "-q",
        "--tb=short",
        "--show-capture=no",
        "--capture=sys",
        "-rN",
        "-W",
        "ignore",
        "-p",
        "no:cacheprovider",
        "-c",
        os.devnull,
    ]
    flags += ["--rootdir", str(path if path.is_dir() else path.parent), *(["-k", args.k] if args.k else [])]
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch  # coremltools keeps a package for each model until the process ends
        status = pytest.main([str(path), *flags], [plugin])
    tempfile.tempdir = None
    if status and not plugin.report.failed:
        plugin.report.problems.append(f"pytest ended with {status!r}")
    if args.provider:
        plugin.report.problems += ledger.needless()
        if args.is_whole and (args.all or args.is_default_sample):
            plugin.report.problems += ledger.unused(whole_grids=args.all)
    return plugin.report


def finish(args: argparse.Namespace, report: Report, fewest: int) -> int:
    if args.is_whole and args.provider and report.passed < fewest:
        report.problems.append(f"only {report.passed:,} cases passed; a whole run has at least {fewest:,}")
    print(report)
    if args.report:
        args.report.write_text(report.json())
    return int(bool(report.failed or report.problems))
