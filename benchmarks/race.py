"""Times several models in turn, round after round, so that whatever else the machine does hits them alike."""

import contextlib
import multiprocessing
import statistics
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

THREADS = 2
_TURN = 0.25  # seconds: a quick model runs many times in each turn
_TYPES = {
    "double": np.float64,
    "float": np.float32,
    "float16": np.float16,
    "int32": np.int32,
    "int64": np.int64,
    "bool": np.bool_,
}


@dataclass
class Result:
    load: float
    file_bytes: int
    peak_bytes: int = 0
    outputs: dict = field(default_factory=dict)
    turns: list = field(default_factory=list)

    @property
    def seconds(self):
        return statistics.median(self.turns)


def _serve(pipe, model, given):
    """A process for each model, in plain ONNX Runtime, so that its peak memory is its own."""
    import onnxruntime

    from mil2onnx.api.timing import peak_memory

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    started = time.perf_counter()
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    pipe.send(time.perf_counter() - started)
    feeds = {}
    for port in session.get_inputs():  # what is not given, such as a state, is zeros
        values = given[port.name] if port.name in given else np.zeros(port.shape)
        feeds[port.name] = np.asarray(values, _TYPES[port.type[len("tensor(") : -1]])
    session.run(None, feeds)  # the second run plans its memory from the first
    results = session.run(None, feeds)
    pipe.send(({port.name: value for port, value in zip(session.get_outputs(), results, strict=True)}, peak_memory()))
    while pipe.recv():
        times, end = [], time.perf_counter() + _TURN
        while not times or time.perf_counter() < end:
            started = time.perf_counter()
            session.run(None, feeds)
            times.append(time.perf_counter() - started)
        time.sleep(0.1)  # until its threads stop spinning
        pipe.send(statistics.median(times))


def race(entries, rounds):
    """`entries` maps a label to a model's path and its inputs. Returns a Result for each label."""
    context, results, pipes = multiprocessing.get_context("spawn"), {}, {}
    with contextlib.ExitStack() as cleanup:
        for label, (model, inputs) in entries.items():
            pipes[label], theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, str(model), dict(inputs)))
            files = list(Path(model).parent.glob(f"{Path(model).name}*"))
            for path in files:  # so that no load waits for the disk
                with path.open("rb") as file:
                    while file.read(1 << 24):
                        pass
            process.start()
            theirs.close()
            cleanup.callback(process.join)
            cleanup.callback(process.kill)
            results[label] = Result(pipes[label].recv(), sum(path.stat().st_size for path in files))
            results[label].outputs, results[label].peak_bytes = pipes[label].recv()
        for _ in range(rounds):
            for label, pipe in pipes.items():
                pipe.send(True)
                results[label].turns.append(pipe.recv())
    return results


def ratio(slower, faster):
    """The median, over the rounds, of how many times as long one took as the other."""
    return statistics.median(a / b for a, b in zip(slower.turns, faster.turns, strict=True))
