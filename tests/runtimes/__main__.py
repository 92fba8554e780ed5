"""Run the op cases, each encoding of weights, and whole models on one runtime."""

import argparse
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import mil2onnx
from mil2onnx.runtime.record import data_files, open_model

from . import known, platforms, table
from .process import Worker
from .suites import suites
from .wire import pack, unpack

_PYTHON = [sys.executable, "-m", "tests.runtimes.worker"]
_NODE = ["node", str(Path(__file__).with_name("worker.mjs"))]
COMMANDS = {
    "openvino": [*_PYTHON, "openvino", "device_type=CPU", "num_of_threads=1"],
    "node": [*_NODE, "node"],
    "chromium": [*_NODE, "chromium"],
    "chromium-webgpu": [*_NODE, "chromium", "webgpu"],
    "webgpu": [*_PYTHON, "webgpu"],
    "cuda": [*_PYTHON, "cuda", "use_tf32=0"],
    "cpu": [*_PYTHON, "cpu"],
    "oldest": [*_PYTHON, "cpu"],
}
# These are not timed.
PYTHONS = {
    "arm": platforms.arm,
    "windows": platforms.windows,
    "1.22": lambda: platforms.release("1.22.0"),
    "1.19": lambda: platforms.release("1.19.2"),
}
_WEB = ("node", "chromium", "chromium-webgpu")
_UNTIMED = {*PYTHONS, "cpu", "oldest", "chromium-webgpu"}
_OF_A_DESTINATION = re.compile("needs fixed shapes|cannot express this model")
_ROUNDED_TOO_FAR = "accumulated rounding is the cause. Use"  # only a lossy mode says so
_PRODUCTS = re.compile("MatMul|Gemm|Conv")


@dataclass
class Result:
    name: str
    failure: str = ""
    nodes: int = 0
    left: int = 0  # to the CPU provider
    ratio: float = 0  # its time over the CPU provider's


def _live_nodes(graph):
    """How many nodes depend on an input. The others are folded at load."""
    live, count = {info.name for info in graph.input}, 0
    for node in graph.node:
        if live.intersection(node.input) or node.op_type in ("If", "Loop"):
            live.update(node.output)
            count += 1
    return count


def run(name, prepare, worker, cpu, is_large):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        job = prepare(path)
        model, feeds = open_model(path)[0], [pack(one) for one in job.feeds]
        timed_runs = job.timed_runs if cpu else 0
        request = {"model": str(path), "data": data_files(model), "feeds": feeds, "timed_runs": timed_runs}

        def ask(whom):
            reply = whom.ask(request, 1800 if is_large or job.timed_runs else 180)
            if is_large:
                whom.close()
            return reply

        reply = ask(worker)
        if "error" in reply:
            return Result(name, reply["error"])
        try:
            job.judge([unpack(one) for one in reply["outputs"]])
        except AssertionError as error:
            return Result(name, f"wrong: {error}")
        result = Result(name)
        if "on_cpu" in reply:
            result.nodes = _live_nodes(model.graph)
            result.left = min(sum(reply["on_cpu"].values()), result.nodes)
            if is_large and any(map(_PRODUCTS.search, reply["on_cpu"])):
                result.failure = f"left to the CPU provider: {reply['on_cpu']}"
        if timed_runs:
            result.ratio = reply["seconds"] / ask(cpu)["seconds"]
            timing = f"{reply['seconds'] * 1000:.2f} ms, x{result.ratio:.2f}"
            print(f"{name}: {timing}, left to the CPU provider: {reply.get('on_cpu') or 'nothing'}", flush=True)
        return result


def is_as_expected(result, fault):
    """Whether a case passed with no known fault, or failed as its fault says. Prints anything but a plain pass."""
    failure = " ".join(result.failure.split())
    if fault and fault.explains(failure):
        print(f"known {result.name}: {fault.reason}", flush=True)
        return True
    if failure:
        print(f"FAILED {result.name}: {failure}", flush=True)
        return False
    if fault and fault.is_on_every_processor:
        print(f"STALE {result.name}: it passes, so take it out of tests/runtimes/known.py", flush=True)
        return False
    return True


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.runtimes", description=__doc__)
    parser.add_argument("runtime", choices=[*COMMANDS, *PYTHONS])
    parser.add_argument(
        "--suites", nargs="+", choices=[*table.SUITES, "fitting", "classical"], default=table.SUITES[:-1]
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="only the names that start with this")
    parser.add_argument("--built", type=Path, metavar="FOLDER", help="where the programs are already built")
    parser.add_argument("--write", action="store_true", help="update the runtime's row in docs/providers.md")
    parser.add_argument("--for", dest="destination", help="as for `mil2onnx convert`")
    for flag in ("--weights", "--target", "--io"):
        parser.add_argument(flag, help="likewise")
    parser.add_argument("--opset", type=int, help="likewise")
    arguments = parser.parse_args()
    names = ("destination", "weights", "target", "opset", "io")
    options = {name: value for name in names if (value := getattr(arguments, name))}
    if arguments.write and (options or arguments.runtime == "cpu"):
        parser.error("the table is of the default mode, on other runtimes than the CPU provider")
    runtime, unexplained, ran = arguments.runtime, 0, 0
    worker = Worker.plain(PYTHONS[runtime]()) if runtime in PYTHONS else Worker(COMMANDS[runtime])
    cpu = None if runtime in _UNTIMED else Worker([*_PYTHON, "cpu"])
    for suite in arguments.suites:
        sets_optional = runtime not in _WEB or arguments.destination == "web"
        jobs, results = suites(arguments.built, sets_optional, **options)[suite], []
        for name in filter(re.compile(arguments.only).match, jobs):
            try:
                results.append(run(name, jobs[name], worker, cpu, suite == "programs"))
            except mil2onnx.Error as error:
                has_reason = _OF_A_DESTINATION.search(str(error)) or _ROUNDED_TOO_FAR in str(error)
                is_of_the_destination = bool(arguments.destination and has_reason)
                print(f"{'refused' if is_of_the_destination else 'FAILED'} {name}: {' '.join(str(error).split())}")
                unexplained += not is_of_the_destination
                continue
            # Either mends all that is known of those.
            is_widened = suite == "networks" and (arguments.io == "fp32" or arguments.destination)
            unexplained += not is_as_expected(results[-1], None if is_widened else known.fault(runtime, name))
        ran += len(results)
        cell = table.cell(results, len(jobs)) if results else "not run"
        print(f"{runtime}, {suite}: {cell}", flush=True)
        if arguments.write and results:
            page = table.with_row(table.PAGE.read_text("utf-8"), runtime, {"version": worker.version, suite: cell})
            table.PAGE.write_text(page, "utf-8", newline="\n")
    for one in filter(None, (worker, cpu)):
        one.close()
    return 1 if unexplained or not ran else 0


if __name__ == "__main__":
    sys.exit(main())
