"""Run coremltools' MIL op tests with mil2onnx standing in for Core ML."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import pytest

# Apple's switches for the widest grid: fp32 as well as fp16, and each test in every later opset too.
_GRID = {"PYMIL_TEST_TARGETS": "mlprogram", "INCLUDE_MIL_FP32_UNIT_TESTS": "1", "RUN_BACKWARD_COMPATIBILITY": "1"}
_CASES_PER_TEST = 20
_FEWEST_CASES = 3000


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.apple", description=__doc__)
    parser.add_argument("--all", action="store_true", help="run every point of every parameter grid (hours)")
    parser.add_argument("--seed", type=int, default=0, help="which sample of the grids to run")
    parser.add_argument("--per-test", type=int, default=_CASES_PER_TEST, metavar="N", help="sample size for each test")
    parser.add_argument("--provider", action="append", help="default: reference and cpu")
    parser.add_argument("--save", type=Path, metavar="DIR", help="write each case to DIR/TEST/N/, to replay elsewhere")
    parser.add_argument("--save-only", action="store_true", help="with --save: run no engine")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write the report as JSON")
    parser.add_argument("-k", metavar="EXPRESSION", help="only the tests that match, as in pytest")
    args = parser.parse_args()
    if args.save_only and not args.save:
        parser.error("--save-only needs --save")

    os.environ.update(_GRID, TQDM_DISABLE="1")

    from .judge import Judge
    from .plugin import Plugin, tests_folder

    providers = [] if args.save_only else args.provider or ["reference", "cpu"]
    plugin = Plugin(Judge(providers, args.save and args.save.resolve()), None if args.all else args.per_test, args.seed)
    with tempfile.TemporaryDirectory() as scratch:
        tempfile.tempdir = scratch  # coremltools keeps a package for each model until the process ends
        folder = str(tests_folder())
        options = ["-q", "--tb=short", "--show-capture=no", "-W", "ignore", "-p", "no:cacheprovider", "-c", os.devnull]
        status = pytest.main([folder, "--rootdir", folder, *options, *(["-k", args.k] if args.k else [])], [plugin])

    from .coverage import missing_ops

    report = plugin.report
    report.problems += [f"coremltools has {op}, and mil2onnx does not" for op in missing_ops()]
    if not args.k and args.per_test >= _CASES_PER_TEST and report.passed < _FEWEST_CASES:
        report.problems.append(f"only {report.passed:,} cases passed; a whole run has at least {_FEWEST_CASES:,}")
    print(report)
    if args.report:
        args.report.write_text(report.json())
    return int(bool(status or report.problems))


if __name__ == "__main__":
    sys.exit(main())
