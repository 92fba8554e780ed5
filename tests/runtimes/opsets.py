"""Convert the op cases and the corpus models for older opsets, and run them in an ONNX Runtime of that day."""

import argparse
import functools
import re
import sys

import onnx

import mil2onnx

from . import known, platforms, table
from .__main__ import is_as_expected, run
from .process import Worker
from .suites import suites

NO_CORPUS_REFUSAL_FROM = 17


def checked(prepare, path):
    job = prepare(path)
    onnx.checker.check_model(path, full_check=True)
    return job


def known_fault(name, opset):
    """The faults of the oldest supported release are in its LayerNormalization, which opset 17 brought."""
    return known.fault("opsets", name) or (known.fault("oldest", name) if opset >= 17 else None)


def sweep(suite, opset, worker, only, weights):
    """Prints the counts. Returns how many outcomes were not as expected."""
    every_job = suites(opset=opset, weights=weights)[suite]
    jobs = {name: prepare for name, prepare in every_job.items() if re.match(only, name)}
    if suite == "forms":  # this release has an earlier MatMulNBits, and the manual keeps it to `--target portable`
        jobs = {name: prepare for name, prepare in jobs.items() if not name.endswith((" ort", " opset 23"))}
    results, refused, unexplained = [], 0, 0
    for name, prepare in jobs.items():
        try:
            results.append(run(name, functools.partial(checked, prepare), worker, None, False))
        except (mil2onnx.Error, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            is_by_op = re.search(r"\w+ '.+' at .+ needs opset \d+", str(error)) is not None
            is_allowed = is_by_op and (suite == "ops" or opset < NO_CORPUS_REFUSAL_FROM)
            print(f"{'refused' if is_allowed else 'FAILED'} {name}: {' '.join(str(error).split())}", flush=True)
            refused += is_by_op
            unexplained += not is_allowed
        else:
            unexplained += not is_as_expected(results[-1], known_fault(name, opset))
    print(
        f"{worker.version}, opset {opset}, {suite}: {table.cell(results, 0)}, and {refused} refused by op", flush=True
    )
    return unexplained + (not jobs)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.runtimes.opsets", description=__doc__)
    parser.add_argument("--opsets", nargs="+", type=int, default=[13, 17])
    parser.add_argument("--suites", nargs="+", choices=suites(), default=["ops", "forms", "corpus", "networks"])
    parser.add_argument("--weights", choices=["compact", "packed", "dense"], default="compact")
    parser.add_argument("--only", default="", metavar="REGEX", help="only the names that start with this")
    arguments = parser.parse_args()
    worker = Worker.plain(platforms.release("1.16.3", "numpy<2"))
    runs = [(suite, opset) for opset in arguments.opsets for suite in arguments.suites]
    unexplained = sum(sweep(suite, opset, worker, arguments.only, arguments.weights) for suite, opset in runs)
    worker.close()
    return 1 if unexplained else 0


if __name__ == "__main__":
    sys.exit(main())
