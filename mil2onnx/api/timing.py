"""`bench`: load time, latency and peak memory, each provider in a process of its own."""

import multiprocessing
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import RunError, UsageError
from ..mil.signature import Signature
from ..mil.types import NUMPY, Array, is_float
from ..options import Request
from ..options.types import Arrays
from ..report.running import BenchReport, Timing
from ..runtime import providers
from ..runtime.feeds import prepare
from ..runtime.providers import Provider
from ..runtime.record import model_files, open_model
from ..runtime.session import Session
from ..sniff import is_onnx
from .examples import examples
from .loading import open_converted
from .outputs import total_bytes
from .planning import convert_all


def bench(request: Request, path: Path, provider_names: Sequence[str]) -> BenchReport:
    """With no names, every installed provider is measured. A source is converted first."""
    to_measure = [providers.find(name, request.provider_options) for name in provider_names or providers.installed()]
    with tempfile.TemporaryDirectory(prefix="mil2onnx-") as folder:
        if is_onnx(path):
            model = path
            proto, record = open_converted(request, model)
        else:
            model = Path(folder, "model.onnx")
            convert_all(replace(request, verify=False), path, model)
            proto, record = open_model(model)
        feeds = _feeds(record.signature, request.inputs)
        timings = []
        for provider in to_measure:
            request.announce(f"measuring on {provider.name}")
            timings.append(_measure_in_new_process(model, provider, feeds, request.runs, request.threads))
        model_bytes = total_bytes(model_files(model, proto))
    shapes = {name: list(array.shape) for name, array in feeds.items()}
    return BenchReport(str(path), model_bytes, shapes, timings)


def _feeds(signature: Signature, inputs: Arrays | None) -> dict[str, Array]:
    """What is not given is drawn. Integers are ones, which are valid as most ids, positions, lengths and masks."""
    random = np.random.default_rng(0)
    ports = signature.inputs + signature.states
    drawn: dict[str, Array] = {}
    for port in ports:
        if port.feature.default_value is not None:
            continue
        if (column := port.feature.column) and (column.categories or port.type.dtype == "string"):
            drawn[port.name] = np.full(port.default_shape, (*column.categories, "")[0])
        elif is_float(port.type.dtype):
            drawn[port.name] = random.random(port.default_shape, np.float32)
        else:
            drawn[port.name] = np.ones(port.default_shape, NUMPY[port.type.dtype])
    first, *others = examples(inputs, signature.inputs)
    if others:
        raise UsageError(f"bench times one set of inputs, and {1 + len(others)} are given", hint="name one picture")
    return prepare(ports, drawn | first.inputs)


def _measure_in_new_process(
    model: Path, provider: Provider, feeds: dict[str, Array], runs: int, threads: int | None
) -> Timing:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _die_quietly_on_ctrl_c) as pool:
        try:
            _hold_ctrl_c(True)  # the new process inherits this, and so cannot be interrupted as it starts
            try:
                measurement = pool.submit(_measure, model, provider, feeds, runs, threads)
            finally:
                _hold_ctrl_c(False)
            return measurement.result()
        except BrokenProcessPool:
            problem = f"the process that ran {provider.name} died"
            raise RunError(problem, hint='it may have run out of memory; try `weights="int8"`') from None


def _hold_ctrl_c(is_held: bool) -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK if is_held else signal.SIG_UNBLOCK, {signal.SIGINT})


def _die_quietly_on_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _hold_ctrl_c(False)


def _measure(model: Path, provider: Provider, feeds: dict[str, Array], runs: int, threads: int | None) -> Timing:
    import onnxruntime  # noqa: F401 - before the clock starts

    provider = providers.find(provider.label, provider.options)  # this registers a plug-in in the new process
    started = time.perf_counter()
    session = Session(model, provider, threads=threads, spins=True)
    load_seconds = time.perf_counter() - started
    first_run_seconds = _time_run(session, feeds)
    seconds = [_time_run(session, feeds) for _ in range(runs)]
    timing = Timing(
        provider.name, load_seconds, first_run_seconds, statistics.median(seconds), min(seconds), peak_memory()
    )
    if provider.name == providers.CPU:
        return timing
    session.close()
    profiled = Session(model, provider, threads=threads, profile=True)
    profiled.run(feeds)
    return replace(timing, placement=profiled.placement())


def _time_run(session: Session, feeds: dict[str, Array]) -> float:
    started = time.perf_counter()
    session.run(feeds)
    return time.perf_counter() - started


def peak_memory() -> int:
    """The most main memory that this process has held, in bytes."""
    if sys.platform == "win32":
        import ctypes

        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS: two 32-bit fields, then the peak working set
        ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return int(counters[1])
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, getrusage also counts the parent's peak from before the exec
        (line,) = (line for line in status.read_text().splitlines() if line.startswith("VmHWM:"))
        _, kibibytes, _ = line.split()
        return 1024 * int(kibibytes)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
