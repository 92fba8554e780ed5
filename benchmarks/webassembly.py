"""Each exact form of 4-bit weights in WebAssembly, over dense ones. It needs Node, and `npm install` in samples/web."""

import contextlib
import statistics

import numpy as np

import mil2onnx
from samples.writer import Writer
from tests.product.test_small_in_memory import ENCODINGS
from tests.runtimes.__main__ import COMMANDS
from tests.runtimes.process import Worker
from tests.runtimes.wire import pack

MODES = {"dense": {"weights": "dense"}, "default": {}, "ort": {"target": "ort"}, "packed": {"weights": "packed"}}
_LAYERS, _WIDTH = 8, 1024


def measure(tokens, folder, rounds):
    w = Writer(dtype="fp32")
    x = w.input("x", (tokens, _WIDTH))
    for _ in range(_LAYERS):
        x = w.tanh(w.linear(x, weight=ENCODINGS["int4 blocks"](w, _WIDTH, _WIDTH)))
    source, feeds = w.save(folder / "source", x), [pack({"x": np.ones((tokens, _WIDTH), np.float32)})]
    for mode, options in MODES.items():
        (folder / mode).mkdir()
        mil2onnx.convert(source, folder / mode / "model.onnx", destination="web", verify=False, **options)

    def seconds(mode):
        request = {"model": str(folder / mode / "model.onnx"), "data": [], "feeds": feeds, "timed_runs": 5}
        return worker.ask(request, 180)["seconds"]

    with contextlib.closing(Worker(COMMANDS["node"])) as worker:
        times = [{mode: seconds(mode) for mode in MODES} for _ in range(rounds)]
    return [
        {"tokens": str(tokens)} | {mode: statistics.median(one["dense"] / one[mode] for one in times) for mode in MODES}
    ]
