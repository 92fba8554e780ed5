"""Answers each request on stdin by running a model on one provider: python -m tests.runtimes.worker PROVIDER."""

import json
import sys
import time
from pathlib import Path

import onnxruntime

from mil2onnx import Error
from mil2onnx.runtime import providers
from mil2onnx.runtime.session import Session

from .wire import REPLY, pack, unpack


def answer(request, provider):
    elsewhere = provider.name != providers.CPU
    session = Session(Path(request["model"]), provider, threads=1, profile=elsewhere)
    feeds = [unpack(one) for one in request["feeds"]]
    reply = {"outputs": [pack(session.run(one)) for one in feeds]}
    if elsewhere:
        reply["on_cpu"] = session.placement().on_cpu
    # On one thread, processor time is the same as wall time, less what other programs took.
    clock = time.process_time if provider.name in (providers.CPU, "OpenVINOExecutionProvider") else time.perf_counter
    times = []
    for _ in range(request["timed_runs"]):
        started = clock()
        session.run(feeds[-1])
        times.append(clock() - started)
    return reply | {"seconds": min(times, default=0)}


def main(name, *options):
    provider = providers.find(name, dict(option.split("=", 1) for option in options))
    print(REPLY + json.dumps({"version": onnxruntime.__version__}), flush=True)
    for line in sys.stdin:
        try:
            reply = answer(json.loads(line), provider)
        except Error as error:
            reply = {"error": str(error)}
        print("\n" + REPLY + json.dumps(reply), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
